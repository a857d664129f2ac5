"""Letting in somebody whom the provider vouches for, with the role that their groups give."""

from itertools import count

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from darwin_site.access import services
from darwin_site.access.actors import Actor, System, require
from darwin_site.access.models import Authenticator, Identity, User
from darwin_site.access.roles import Role
from darwin_site.access.sso.provider import OidcProfile, OidcProvider
from darwin_site.audit import log as audit
from darwin_site.errors import Forbidden, Refusal

GROUPS_SHOWN = 20


def admit(provider: OidcProvider, profile: OidcProfile) -> User:
    """A refusal is raised after the commit, because what it takes away must stay taken."""
    role = provider.role_for(profile.groups or [])
    with audit.atomic():
        services.take_turn()
        user = _known(provider, profile)
        refusal = _obstacle(provider, profile, role, user)
        if refusal:
            audit.record(System.DARWIN, "sso.refused", user, code=refusal.code)
            if user:
                services.cut_off(System.DARWIN, user)
                if not services.is_last_admin(user):
                    services.change_user(System.DARWIN, user, role=role, email=user.email)
        elif user:
            services.change_user(System.DARWIN, user, role=role, email=_email(profile))
        else:
            assert role
            user = services.add_user(
                System.DARWIN, _free(profile.name), role, email=_email(profile)
            )
            _attach(provider, profile, user)
        if user:
            _limit(provider, profile, user)
    if refusal:
        raise refusal
    assert user
    return User.objects.get(pk=user.pk)


def connect(provider: OidcProvider, profile: OidcProfile, user: User) -> User:
    """Move a person from their password to the provider. They have just proved both."""
    role = provider.role_for(profile.groups or [])
    with audit.atomic():
        services.take_turn()
        if other := _known(provider, profile):
            raise Refusal(
                "sso_taken",
                f"That account at the provider already signs in here as {other}. If that is a "
                f"second account of yours, ask an admin to deactivate and disconnect {other}.",
            )
        if refusal := _obstacle(provider, profile, role, user):
            raise refusal
        Identity.objects.filter(user=user).delete()
        _attach(provider, profile, user)
        Authenticator.objects.filter(user=user).delete()  # the provider asks for any code now
        user.set_unusable_password()
        user.save(update_fields=["password"])
        services.end_links(user)
        services.change_user(System.DARWIN, user, role=role, email=_email(profile))
        _limit(provider, profile, user)
    return User.objects.get(pk=user.pk)


def accept_link(
    provider: OidcProvider, profile: OidcProfile, user_id: str, link_epoch: int
) -> User:
    """Use up a one-time link by signing in at the provider, in place of choosing a password."""
    with audit.atomic():
        services.take_turn()
        user = User.objects.filter(public_id=user_id, link_epoch=link_epoch).first()
        if user is None:
            raise services.invalid_link()
        if user.has_codes:  # or a link and any account at the provider would get round them
            raise Refusal(
                "codes_on",
                "This account has one-time codes. Choose a password at your link, sign in with "
                "a code, and then press Use single sign-on.",
            )
        # Whoever held the account before must not share in the role that these groups give it.
        services.cut_off(System.DARWIN, user)
        return connect(provider, profile, user)


def disconnect(actor: Actor, user: User) -> None:
    """Free a deactivated person's account at the provider, so that it can join another here."""
    require(actor, Role.ADMIN, "disconnect people")
    with audit.atomic():
        services.take_turn()
        if User.objects.get(pk=user.pk).is_active:
            raise Refusal("still_active", f"Deactivate {user} first, as they have no other way in.")
        if Identity.objects.filter(user=user).delete()[0]:
            audit.record(actor, "sso.disconnected", user)


def record_failure(refusal: Refusal) -> None:
    """For an answer that named nobody whom Darwin could believe."""
    with audit.atomic():
        audit.record(System.DARWIN, "sso.refused", None, code=refusal.code)


def _known(provider: OidcProvider, profile: OidcProfile) -> User | None:
    same = {"identity__issuer": provider.issuer, "identity__subject": profile.subject}
    return User.objects.filter(**same).first()


def _obstacle(
    provider: OidcProvider, profile: OidcProfile, role: Role | None, user: User | None
) -> Forbidden | None:
    if user and not user.is_active:
        return Forbidden("inactive_user", "Your account is deactivated. Ask an admin.")
    if role is None:
        return Forbidden("sso_no_role", f"{_why_no_role(provider, profile)}. Ask an admin.")
    if user and role is not Role.ADMIN and services.is_last_admin(user):
        return Forbidden(
            "last_admin",
            "You are Darwin's only admin, but your groups do not make you one. Have the group "
            "given to you, or appoint another with `darwin user add NAME --role admin`.",
        )
    return None


def _why_no_role(provider: OidcProvider, profile: OidcProfile) -> str:
    """It names the groups, since that is how an admin learns the way the provider spells them."""
    if provider.is_google:
        known_as = " or ".join(name[:254] for name in profile.groups or [])
        return f"No role in Darwin is given to {known_as or 'an account of no Google Workspace'}"
    if not profile.groups:
        return f"The provider named no groups for you in its {provider.groups_claim} claim"
    shown = ", ".join(group[:100] for group in profile.groups[:GROUPS_SHOWN])
    more = ", and others" if len(profile.groups) > GROUPS_SHOWN else ""
    return f"None of your groups at the provider gives a role in Darwin. It named: {shown}{more}"


def _attach(provider: OidcProvider, profile: OidcProfile, user: User) -> None:
    identity = Identity.objects.create(user=user, issuer=provider.issuer, subject=profile.subject)
    audit.record(user, "sso.connected", user, identity=identity.public_id)


def _limit(provider: OidcProvider, profile: OidcProfile, user: User) -> None:
    """Once the role is set. Groups that give no target, or one that is gone, leave none."""
    if not provider.targets:
        return
    is_admin = services.admins().contains(user)
    slugs = None if is_admin else provider.targets_for(profile.groups or [])
    if slugs is not None:
        slugs &= set(services.all_targets().values_list("slug", flat=True))
    services.limit_targets(System.DARWIN, user, slugs)


def _free(name: str) -> str:
    """A name that is taken belongs to somebody else, however alike they look."""
    candidates = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(one for one in candidates if not User.objects.filter(username__iexact=one).exists())


def _email(profile: OidcProfile) -> str:
    try:
        validate_email(profile.email)
    except ValidationError:
        return ""
    return profile.email if len(profile.email) <= 254 else ""
