"""Letting in somebody whom the provider vouches for, with the role that their groups give."""

from itertools import count

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from darwin_site.access import people
from darwin_site.access.actors import System
from darwin_site.access.models import Identity, User
from darwin_site.access.roles import Role
from darwin_site.access.sso.claims import Profile
from darwin_site.access.sso.configuration import Provider
from darwin_site.audit import log as audit
from darwin_site.errors import Forbidden, Refusal


def admit(provider: Provider, profile: Profile) -> User:
    """A refusal is raised after the commit, because what it takes away must stay taken."""
    role = provider.role_for(profile.groups or [])
    with audit.atomic():
        people.take_turn()
        user = _known(provider, profile)
        refusal = _obstacle(provider, profile, role, user)
        if refusal:
            audit.record(System.DARWIN, "sso.refused", user, code=refusal.code)
            if user:
                people.cut_off(System.DARWIN, user)
                if not people.is_last_admin(user):
                    people.change_user(System.DARWIN, user, role=role, email=user.email)
        elif user:
            people.change_user(System.DARWIN, user, role=role, email=_email(profile))
        else:
            assert role
            user = people.add_user(System.DARWIN, _free(profile.name), role, email=_email(profile))
            _attach(provider, profile, user)
    if refusal:
        raise refusal
    assert user
    return User.objects.get(pk=user.pk)


def connect(provider: Provider, profile: Profile, user: User) -> User:
    """Move a person from their password to the provider. They have just proved both."""
    role = provider.role_for(profile.groups or [])
    with audit.atomic():
        people.take_turn()
        if _known(provider, profile):
            raise Refusal("sso_taken", "That account at the provider is already somebody's here.")
        if refusal := _obstacle(provider, profile, role, user):
            raise refusal
        Identity.objects.filter(user=user).delete()
        _attach(provider, profile, user)
        user.set_unusable_password()
        user.save(update_fields=["password"])
        people.change_user(System.DARWIN, user, role=role, email=_email(profile))
    return User.objects.get(pk=user.pk)


def record_failure(refusal: Refusal) -> None:
    """For an answer that named nobody whom Darwin could believe."""
    with audit.atomic():
        audit.record(System.DARWIN, "sso.refused", None, code=refusal.code)


def _known(provider: Provider, profile: Profile) -> User | None:
    same = {"identity__issuer": provider.issuer, "identity__subject": profile.subject}
    return User.objects.filter(**same).first()


def _obstacle(
    provider: Provider, profile: Profile, role: Role | None, user: User | None
) -> Forbidden | None:
    if user and not user.is_active:
        return Forbidden("inactive_user", "Your account is deactivated. Ask an admin.")
    if role is None:
        cause = "None of your groups at the provider gives a role in Darwin"
        if profile.groups is None:
            cause = f"The provider named no groups for you in its {provider.groups_claim} claim"
        return Forbidden("sso_no_role", f"{cause}. Ask an admin.")
    if user and role is not Role.ADMIN and people.is_last_admin(user):
        return Forbidden(
            "last_admin",
            "You are Darwin's only admin, but your groups do not make you one. Have the group "
            "given to you, or appoint another with `darwin user add NAME --role admin`.",
        )
    return None


def _attach(provider: Provider, profile: Profile, user: User) -> None:
    identity = Identity.objects.create(user=user, issuer=provider.issuer, subject=profile.subject)
    audit.record(user, "sso.connected", user, identity=identity.public_id)


def _free(name: str) -> str:
    """A name that is taken belongs to somebody else, however alike they look."""
    candidates = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(one for one in candidates if not User.objects.filter(username__iexact=one).exists())


def _email(profile: Profile) -> str:
    try:
        validate_email(profile.email)
    except ValidationError:
        return ""
    return profile.email if len(profile.email) <= 254 else ""
