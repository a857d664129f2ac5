"""People and what they may do, their one-time links, and their API tokens."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from smtplib import SMTPException
from typing import Any

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import Group
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.core import signing
from django.core.exceptions import ValidationError
from django.core.mail import send_mail
from django.db.models import Count, F, QuerySet
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from darwin_site.access import hooks
from darwin_site.access.actors import Actor, System, require
from darwin_site.access.models import ApiToken, Identity, User
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.lib.addresses import dashboard_url
from darwin_site.lib.hashing import sha256

SETUP_LINK_LIFE = timedelta(days=1)
_SETUP_SALT = "darwin.first-admin"

MAX_TOKENS = 50
USUAL_TOKEN_DAYS, MAX_TOKEN_DAYS = 90, 3_650
_USE_PRECISION = timedelta(minutes=1)  # so that busy scripts do not write on every request


def find_user(username: str) -> User:
    try:
        return User.objects.get(username=username)
    except User.DoesNotExist:
        raise Refusal(
            "unknown_user", f"Nobody is called {username!r}. Add them with `darwin user add`."
        ) from None


def add_user(
    actor: Actor,
    username: str,
    role: Role,
    *,
    email: str = "",
    password: str | None = None,
    domains: Sequence[str] = (),
    targets: Collection[str] | None = None,
) -> User:
    require(actor, Role.ADMIN, "add people")
    user = User(username=username, email=email)
    user.set_password(password)
    with audit.atomic():
        take_turn()
        try:
            user.full_clean(validate_unique=False)  # the constraint on names says it better
        except ValidationError as error:
            raise Refusal("invalid_user", f"Cannot add {username!r}. {error.messages[0]}") from None
        user.save()
        user.groups.add(_group(role))
        audit.record(actor, "user.added", user, role=role.value)
        limit_targets(actor, user, targets)
        hooks.grants["domains"].grant(actor, user, domains)
    user.refresh_from_db(fields=["is_limited"])
    return user


def change_user(actor: Actor, user: User, *, role: Role | None, email: str) -> None:
    """With no role they can do nothing. Only a provider's answer leaves somebody so."""
    require(actor, Role.ADMIN, "change people")
    with audit.atomic():
        take_turn()
        user = User.objects.get(pk=user.pk)
        if (role, email) == (user.role, user.email):
            return
        if user.uses_sso and isinstance(actor, User):
            raise Refusal("uses_sso", f"{user} uses single sign-on. Change them at the provider.")
        if actor == user and email != user.email and settings.DARWIN_SENDS_EMAIL:
            message = "Change your own address on your account page, which confirms it."
            raise Refusal("needs_confirming", message)
        if role is not Role.ADMIN:
            _keep_an_admin(user)
        elif not user.sees_all_targets and actor is not System.DARWIN:
            raise _admins_see_all()
        User.objects.filter(pk=user.pk).update(email=email)
        if email != user.email:
            end_links(user)  # one may have gone to the old address
        user.groups.set([_group(role)] if role else [])
        audit.record(
            actor,
            "user.changed",
            user,
            role=role and role.value,
            was=user.role and user.role.value,
            new_email=email != user.email,
        )


def limit_targets(actor: Actor, user: User, slugs: Collection[str] | None) -> None:
    """Only the targets of `slugs` exist for `user`. None lifts the limit; no slugs leave none."""
    require(actor, Role.ADMIN, "limit people to targets")
    wanted = None if slugs is None else sorted(set(slugs))
    with audit.atomic():
        take_turn()
        user = User.objects.get(pk=user.pk)
        if wanted == user.target_limit:
            return
        if user.has_targets_from_sso and isinstance(actor, User):
            raise Refusal("uses_sso", f"The groups of {user} at the provider set their targets.")
        if wanted is not None and user.role is Role.ADMIN:
            raise _admins_see_all()
        found = all_targets().filter(slug__in=wanted or []).in_bulk(field_name="slug")
        if unknown := [slug for slug in wanted or [] if slug not in found]:
            known = ", ".join(all_targets().values_list("slug", flat=True)[:20]) or "none"
            raise Refusal(
                "unknown_target", f"There is no target called {unknown[0]!r}. Known: {known}."
            )
        User.objects.filter(pk=user.pk).update(is_limited=wanted is not None)
        user.targets.set(found.values())
        audit.record(actor, "user.limited", user, targets=wanted)


def all_targets() -> QuerySet[Any]:
    """Through the relation, as this package imports none of the apps."""
    return User.targets.rel.model._default_manager.all()


def deactivate(actor: Actor, user: User) -> None:
    """Their logins, links and tokens end for good: reactivating brings none of them back."""
    require(actor, Role.ADMIN, "deactivate people")
    with audit.atomic():
        take_turn()
        _keep_an_admin(user)
        if User.objects.filter(pk=user.pk, is_active=True).update(is_active=False):
            audit.record(actor, "user.deactivated", user)
            cut_off(actor, user)


def reactivate(actor: Actor, user: User) -> None:
    require(actor, Role.ADMIN, "reactivate people")
    with audit.atomic():
        if User.objects.filter(pk=user.pk, is_active=False).update(is_active=True):
            audit.record(actor, "user.reactivated", user)


def reset(actor: Actor, user: User) -> None:
    """For an account that may be in other hands: nothing that opened it before does so again."""
    require(actor, Role.ADMIN, "reset people")
    if actor == user:
        raise Refusal("own_account", "Change your own password on your account page.")
    with audit.atomic():
        user.set_unusable_password()
        user.save(update_fields=["password"])
        audit.record(actor, "user.reset", user)
        cut_off(actor, user)


def set_password(user: User, password: str) -> None:
    user.set_password(password)
    with audit.atomic():
        user.save(update_fields=["password"])
        end_links(user)
        audit.record(user, "user.password_set", user)


def cut_off(actor: Actor, user: User) -> None:
    """End every login, link and token, inside the caller's transaction."""
    User.objects.filter(pk=user.pk).update(login_epoch=F("login_epoch") + 1)
    end_links(user)
    revoke_tokens_of(actor, user)


def end_links(user: User) -> None:
    User.objects.filter(pk=user.pk).update(link_epoch=F("link_epoch") + 1, pending_email="")
    user.refresh_from_db(fields=["link_epoch", "pending_email"])


def admins() -> QuerySet[User]:
    return User.objects.filter(groups__name=Role.ADMIN)


def count_by_role() -> dict[Role, int]:
    """Of active people."""
    active = User.objects.filter(is_active=True).order_by()
    counts = dict(active.values_list("groups__name").annotate(Count("pk")))
    return {role: counts.get(role, 0) for role in Role}


def is_last_admin(user: User) -> bool:
    return list(admins().filter(is_active=True)[:2]) == [user]


def take_turn() -> None:
    """Changes to people go one at a time, or two admins could each remove the other."""
    Group.objects.select_for_update().get(pk=_group(Role.ADMIN).pk)


def _keep_an_admin(user: User) -> None:
    if is_last_admin(user):
        raise Refusal("last_admin", "Darwin needs one active admin. Appoint another first.")


def _admins_see_all() -> Refusal:
    return Refusal(
        "admin_not_limited",
        "An admin manages every target, so cannot be limited. Choose a lower role, or all targets.",
    )


def _group(role: Role) -> Group:
    return Group.objects.get_or_create(name=role.value)[0]


# One-time links: the one that creates the first admin, and those that choose a password


class _LinkTokens(PasswordResetTokenGenerator):
    def _make_hash_value(self, user: AbstractBaseUser, timestamp: int) -> str:
        assert isinstance(user, User)
        return f"{super()._make_hash_value(user, timestamp)}:{user.link_epoch}"


def password_link(actor: Actor, user: User) -> str:
    """A link that lets `user` choose a password. It ends when used or replaced, or in 3 days."""
    require(actor, Role.ADMIN, "make a sign-in link")
    if problem := link_blocker(user):
        raise Refusal("no_link", problem)
    with audit.atomic():
        end_links(user)
        Identity.objects.filter(user=user).delete()  # at a provider that is no longer in use
        audit.record(actor, "user.link_made", user)
    return _current_link(user)


def link_blocker(user: User) -> str:
    if not user.is_active:
        return f"{user} is deactivated. Reactivate them first."
    return f"{user} uses single sign-on, so has no password." if user.uses_sso else ""


def email_blocker(user: User) -> str:
    if not settings.DARWIN_SENDS_EMAIL:
        return "Needs EMAIL_URL."
    return "" if user.email else f"{user} has no email address."


def send_link(actor: Actor, user: User) -> None:
    """The link is made here, so that no row ever holds it."""
    context = {"person": user, "sender": actor, "link": _current_link(user)}
    send(user.email, "Choose your password for Darwin", "access/link_email.txt", context)


def send(address: str, subject: str, template: str, context: Mapping[str, Any]) -> None:
    try:
        send_mail(subject, render_to_string(template, context), None, [address])
    except (SMTPException, OSError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise Refusal(
            "email_failed", f"The mail server did not take it ({cause}). Check EMAIL_URL."
        ) from error


def _current_link(user: User) -> str:
    token = _LinkTokens().make_token(user)
    return dashboard_url(reverse("access:welcome", args=[user.public_id, token]))


def owner_of_link(user_id: str, token: str) -> User:
    user = User.objects.filter(public_id=user_id, is_active=True).first()
    if user is None or not _LinkTokens().check_token(user, token):
        raise invalid_link()
    return user


def invalid_link() -> Refusal:
    return Refusal("link_invalid", "This link is used or too old. Ask an admin for a new one.")


def choose_password(user_id: str, token: str, password: str) -> User:
    with audit.atomic():
        take_turn()
        user = owner_of_link(user_id, token)
        set_password(user, password)
    return user


def first_admin_link() -> str | None:
    if admins().exists():
        return None
    return dashboard_url(reverse("access:setup", args=[signing.dumps("", salt=_SETUP_SALT)]))


def check_setup_token(token: str) -> None:
    if admins().exists():
        raise Refusal("link_used", "This link has been used: Darwin has its admin. Sign in.")
    try:
        signing.loads(token, salt=_SETUP_SALT, max_age=SETUP_LINK_LIFE)
    except signing.BadSignature:
        raise Refusal(
            "link_invalid", "This link is not valid any more. Start Darwin again for a new one."
        ) from None


def create_first_admin(token: str, username: str, password: str) -> User:
    with audit.atomic():
        take_turn()
        check_setup_token(token)
        return add_user(System.DARWIN, username, Role.ADMIN, password=password)


# API tokens: shown once, stored hashed, and as able as their owner is at the time of use


def create_token(actor: Actor, user: User, label: str, *, days: int | None = None) -> str:
    """With no `days`, it lasts until it is revoked."""
    if actor != user:
        require(actor, Role.ADMIN, "make a token for somebody else")
    if days is not None and not 1 <= days <= MAX_TOKEN_DAYS:
        raise Refusal("invalid_days", f"A token lasts from 1 to {MAX_TOKEN_DAYS:,} days.")
    now = timezone.now()
    secret = f"dwn_{secrets.token_urlsafe(32)}"
    with audit.atomic():
        # Locked, so that a deactivation either refuses this token or finds it to revoke.
        if not User.objects.select_for_update(no_key=True).get(pk=user.pk).is_active:
            raise Refusal("inactive_user", f"{user} is deactivated, so cannot have a token.")
        if user.tokens.live(now).count() >= MAX_TOKENS:
            raise Refusal("too_many_tokens", f"A person may have {MAX_TOKENS} tokens. Revoke one.")
        token = ApiToken.objects.create(
            user=user,
            label=label,
            secret_hash=sha256(secret),
            expires_at=now + timedelta(days=days) if days else None,
        )
        until = token.expires_at.isoformat() if token.expires_at else None
        audit.record(actor, "token.created", token, owner=user.public_id, until=until)
    return secret


def revoke_token(actor: Actor, token: ApiToken) -> None:
    if actor != token.user:
        require(actor, Role.ADMIN, "revoke somebody else's token")
    with audit.atomic():
        if ApiToken.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
            audit.record(actor, "token.revoked", token)


def revoke_tokens_of(actor: Actor, user: User) -> None:
    for token in user.tokens.filter(revoked_at=None):
        revoke_token(actor, token)


def authenticate_token(secret: str) -> User | None:
    now = timezone.now()
    usable = ApiToken.objects.live(now).filter(user__is_active=True)
    token = usable.select_related("user").filter(secret_hash=sha256(secret)).first()
    if token is None:
        return None
    if token.last_used_at is None or now - token.last_used_at > _USE_PRECISION:
        ApiToken.objects.filter(pk=token.pk).update(last_used_at=now)
    return token.user
