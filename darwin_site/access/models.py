from functools import cached_property

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import Group
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models
from django.db.models.functions import Lower

from darwin_site.access.roles import Role
from darwin_site.records import Record


class User(Record, AbstractBaseUser):
    """A person. People are deactivated and never deleted, because the audit log names them."""

    username = models.CharField(
        max_length=150, unique=True, validators=[UnicodeUsernameValidator()]
    )
    email = models.EmailField(blank=True)
    is_active = models.BooleanField("active", default=True)
    groups = models.ManyToManyField(Group, related_name="users", blank=True)

    objects = BaseUserManager["User"]()

    USERNAME_FIELD = "username"

    class Meta:
        verbose_name = "person"
        verbose_name_plural = "people"
        ordering = ["username"]
        constraints = [
            models.UniqueConstraint(
                Lower("username"),
                name="username_unique_in_any_case",
                violation_error_message="Somebody already has that name.",
            )
        ]

    @cached_property
    def role(self) -> Role | None:
        roles = [Role(group.name) for group in self.groups.all() if group.name in Role.values]
        return max(roles, key=lambda role: role.rank, default=None)

    def has_role(self, role: Role) -> bool:
        return self.is_active and self.role is not None and self.role.rank >= role.rank

    # Django's admin asks these three. The role is the only answer, so the two cannot disagree.

    @property
    def is_staff(self) -> bool:
        return self.has_role(Role.ADMIN)

    def has_perm(self, perm: str, obj: object = None) -> bool:
        return self.is_staff

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_staff


class ApiToken(Record):
    user = models.ForeignKey(User, on_delete=models.PROTECT, related_name="tokens")
    label = models.CharField(max_length=80)
    secret_hash = models.CharField(max_length=64, unique=True, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)
    revoked_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = "API token"
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return self.label
