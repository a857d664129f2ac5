"""Adding people, changing what they may do, and the links that let them choose a password."""

from datetime import timedelta

from django.contrib.auth.models import Group
from django.contrib.auth.tokens import default_token_generator
from django.core import signing
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.urls import reverse

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.addresses import dashboard_url
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal

SETUP_LINK_LIFE = timedelta(days=1)
_SETUP_SALT = "darwin.first-admin"


def find_user(username: str) -> User:
    try:
        return User.objects.get(username=username)
    except User.DoesNotExist:
        raise Refusal(
            "unknown_user", f"Nobody is called {username!r}. Add them with `darwin user add`."
        ) from None


def add_user(
    actor: Actor, username: str, role: Role, *, email: str = "", password: str | None = None
) -> User:
    require(actor, Role.ADMIN, "add people")
    user = User(username=username, email=email)
    user.set_password(password)
    try:
        user.full_clean()
    except ValidationError as error:
        raise Refusal("invalid_user", f"Cannot add {username!r}. {error.messages[0]}") from None
    with audit.atomic():
        user.save()
        user.groups.add(_group(role))
        audit.record(actor, "user.added", user, role=role.value)
    return user


def change_user(actor: Actor, user: User, *, role: Role, active: bool, email: str) -> None:
    require(actor, Role.ADMIN, "change people")
    with audit.atomic():
        _lock_admins()
        if not (active and role is Role.ADMIN) and is_last_admin(user):
            raise Refusal("last_admin", "Darwin needs one active admin. Appoint another first.")
        User.objects.filter(pk=user.pk).update(is_active=active, email=email)
        user.groups.set([_group(role)])
        audit.record(actor, "user.changed", user, role=role.value, active=active)


def is_last_admin(user: User) -> bool:
    return list(_admins().filter(is_active=True)[:2]) == [user]


def set_password(user: User, password: str) -> None:
    user.set_password(password)
    with audit.atomic():
        user.save(update_fields=["password"])
        audit.record(user, "user.password_set", user)


def password_link(actor: Actor, user: User) -> str:
    """A link that lets `user` choose a password. It ends when used, or after three days."""
    require(actor, Role.ADMIN, "make a sign-in link")
    with audit.atomic():
        audit.record(actor, "user.link_made", user)
    token = default_token_generator.make_token(user)
    return dashboard_url(reverse("access:welcome", args=[user.public_id, token]))


def first_admin_link() -> str | None:
    if _admins().exists():
        return None
    return dashboard_url(reverse("access:setup", args=[signing.dumps("", salt=_SETUP_SALT)]))


def check_setup_token(token: str) -> None:
    if _admins().exists():
        raise Refusal("link_used", "This link has been used: Darwin has its admin. Sign in.")
    try:
        signing.loads(token, salt=_SETUP_SALT, max_age=SETUP_LINK_LIFE)
    except signing.BadSignature:
        raise Refusal(
            "link_invalid", "This link is not valid any more. Start Darwin again for a new one."
        ) from None


def create_first_admin(token: str, username: str, password: str) -> User:
    with audit.atomic():
        _lock_admins()
        check_setup_token(token)
        return add_user(System.DARWIN, username, Role.ADMIN, password=password)


def _group(role: Role) -> Group:
    return Group.objects.get_or_create(name=role.value)[0]


def _admins() -> QuerySet[User]:
    return User.objects.filter(groups__name=Role.ADMIN)


def _lock_admins() -> None:
    Group.objects.select_for_update().get(pk=_group(Role.ADMIN).pk)
