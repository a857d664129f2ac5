from datetime import datetime
from functools import cached_property
from typing import Self

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import Group
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models
from django.db.models.functions import Lower
from django.urls import reverse
from django.utils.crypto import salted_hmac

from darwin_site.access.roles import Role
from darwin_site.records import Record


class User(Record, AbstractBaseUser):
    """A person. People are deactivated and never deleted, because the audit log names them."""

    username = models.CharField(
        max_length=150, unique=True, validators=[UnicodeUsernameValidator()]
    )
    email = models.EmailField(blank=True)
    pending_email = models.EmailField(
        blank=True, editable=False, help_text="The address that they have still to confirm."
    )
    is_active = models.BooleanField("active", default=True)
    groups = models.ManyToManyField(Group, related_name="users", blank=True)
    is_limited = models.BooleanField(
        "limited",
        default=False,
        help_text="To the targets below. It stays when the last of them is deleted.",
    )
    targets = models.ManyToManyField("targets.Target", related_name="+", blank=True)
    login_epoch = models.PositiveIntegerField(
        default=0, editable=False, help_text="Raising it ends every login."
    )
    link_epoch = models.PositiveIntegerField(
        default=0, editable=False, help_text="Raising it ends every one-time link."
    )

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

    def get_absolute_url(self) -> str:
        return reverse("people:person", args=[self.public_id])

    def get_session_auth_hash(self) -> str:
        state = f"{super().get_session_auth_hash()}:{self.login_epoch}"
        return salted_hmac("darwin.login", state, algorithm="sha256").hexdigest()

    @property
    def uses_sso(self) -> bool:
        """The provider then decides their role, and they have no password."""
        provider = settings.DARWIN_OIDC
        return bool(
            provider and hasattr(self, "identity") and self.identity.issuer == provider.issuer
        )

    @property
    def has_codes(self) -> bool:
        return hasattr(self, "authenticator")

    @property
    def has_targets_from_sso(self) -> bool:
        provider = settings.DARWIN_OIDC
        return bool(provider and provider.targets and self.uses_sso)

    @cached_property
    def role(self) -> Role | None:
        roles = [Role(group.name) for group in self.groups.all() if group.name in Role.values]
        return max(roles, key=lambda role: role.rank, default=None)

    def has_role(self, role: Role) -> bool:
        return self.is_active and self.role is not None and self.role.rank >= role.rank

    @property
    def sees_all_targets(self) -> bool:
        """A provider can make a limited person an admin. The limit then waits for their return."""
        return not self.is_limited or self.has_role(Role.ADMIN)

    @property
    def target_limit(self) -> list[str] | None:
        """The slugs of their targets, or None for no limit."""
        return sorted(target.slug for target in self.targets.all()) if self.is_limited else None

    # Django's admin asks these three. The role is the only answer, so the two cannot disagree.

    @property
    def is_staff(self) -> bool:
        return self.has_role(Role.ADMIN)

    def has_perm(self, perm: str, obj: object = None) -> bool:
        return self.is_staff

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_staff


class Identity(Record):
    """Who a person is at an OpenID provider. Unlike a name, a subject is never reassigned."""

    user = models.OneToOneField(User, on_delete=models.PROTECT, related_name="identity")
    issuer = models.CharField(max_length=500)
    subject = models.CharField(max_length=255)

    class Meta:
        verbose_name_plural = "identities"
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], name="one_person_per_subject")
        ]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class Authenticator(Record):
    """What a person's device makes one-time codes from, and what stands in for it."""

    user = models.OneToOneField(User, on_delete=models.PROTECT, related_name="authenticator")
    encrypted_secret = models.TextField(editable=False)
    last_step = models.PositiveBigIntegerField(help_text="No code up to this one works again.")
    recovery_hashes = models.JSONField(default=list, editable=False)
    failures = models.PositiveIntegerField(default=0, help_text="Since the last right code.")
    locked_until = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"One-time codes of {self.user}"


class SignInPolicy(Record):
    """The installation's. Until an admin changes it, it has no row."""

    requires_codes = models.BooleanField(default=False)

    class Meta:
        verbose_name = "sign-in policy"
        verbose_name_plural = "sign-in policy"
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_sign_in_policy")]

    def __str__(self) -> str:
        return "Sign-in policy"


class ApiTokenQuerySet(models.QuerySet["ApiToken"]):
    def live(self, now: datetime) -> Self:
        return self.filter(revoked_at=None).exclude(expires_at__lte=now)

    def ended(self, now: datetime) -> Self:
        return self.exclude(pk__in=self.live(now))


class ApiToken(Record):
    user = models.ForeignKey(User, on_delete=models.PROTECT, related_name="tokens")
    label = models.CharField(max_length=80)
    secret_hash = models.CharField(max_length=64, unique=True, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)
    expires_at = models.DateTimeField(null=True, editable=False)
    revoked_at = models.DateTimeField(null=True, editable=False)

    objects = ApiTokenQuerySet.as_manager()

    class Meta:
        verbose_name = "API token"
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return self.label
