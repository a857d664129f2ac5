"""One-time codes: a second factor for people with a password, and their recovery codes.

A login is only ever made once it has passed them. So whatever changes who needs them ends the
logins concerned, and no page has to ask.
"""

import re
from datetime import datetime, timedelta
from urllib.parse import urlsplit

import pyotp
from django.db.models import F, QuerySet
from django.utils.crypto import constant_time_compare

from darwin_site.access import services
from darwin_site.access.actors import Actor, System, require
from darwin_site.access.models import Authenticator, SignInPolicy, User
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.lib.addresses import dashboard_url
from darwin_site.lib.encryption import decrypt, encrypt
from darwin_site.lib.hashing import sha256
from darwin_site.lib.wording import count
from darwin_site.records import new_public_id

RECOVERY_CODES = 10
MAX_FAILURES = 5
FIRST_LOCK, LONGEST_LOCK = timedelta(minutes=15), timedelta(days=1)


def are_required() -> bool:
    return SignInPolicy.objects.filter(requires_codes=True).exists()


def lacking() -> list[User]:
    """The active people who sign in with a password alone."""
    without = User.objects.filter(is_active=True, authenticator=None).select_related("identity")
    return [user for user in without if not user.uses_sso]


def set_required(actor: Actor, required: bool) -> None:
    require(actor, Role.ADMIN, "require one-time codes")
    with audit.atomic():
        services.take_turn()
        if required == are_required():
            return
        if required:
            if actor in (people := lacking()):
                raise Refusal(
                    "own_codes_first", "Set up your own codes first, on your account page."
                )
            _end_logins(User.objects.filter(pk__in=[user.pk for user in people]))
        SignInPolicy.objects.update_or_create(pk=1, defaults={"requires_codes": required})
        audit.record(actor, "codes.required", None, required=required)


def new_secret() -> str:
    return pyotp.random_base32()


def setup_address(user: User, secret: str) -> str:
    """What an authenticator app reads from the QR code."""
    name = f"{user}@{urlsplit(dashboard_url()).hostname}"
    return pyotp.TOTP(secret).provisioning_uri(name, issuer_name="Darwin")


def turn_on(user: User, secret: str, code: str, *, now: datetime) -> list[str]:
    """`code` shows that their app holds `secret`. Returns the recovery codes, once."""
    if (step := _step_of(secret, _plain(code), now)) is None:
        raise Refusal("wrong_code", "That code is wrong. Check the device's clock, and try again.")
    recovery, hashes = _recovery_codes()
    with audit.atomic():
        services.take_turn()
        if User.objects.get(pk=user.pk).login_epoch != user.login_epoch:
            raise Refusal("signed_out", "You were signed out meanwhile. Sign in again.")
        _, is_new = Authenticator.objects.get_or_create(
            user=user,
            defaults={
                "encrypted_secret": encrypt(secret),
                "last_step": step,
                "recovery_hashes": hashes,
            },
        )
        if not is_new:
            raise Refusal("codes_on", "One-time codes are already set up for this account.")
        _end_logins(User.objects.filter(pk=user.pk))
        audit.record(user, "codes.turned_on", user)
    user.refresh_from_db(fields=["login_epoch"])
    return recovery


def verify(user: User, code: str, *, now: datetime) -> None:
    """Use up a code of either kind. A refusal comes after the commit, so that it is counted."""
    code = _plain(code)
    with audit.atomic():
        held = Authenticator.objects.select_for_update().filter(user=user).first()
        if held is None:
            raise Refusal("codes_off", "This account has no one-time codes. Sign in again.")
        if held.locked_until and held.locked_until > now:
            raise _locked(held.locked_until - now)
        if is_right := _use(held, code, now):
            held.failures, held.locked_until = 0, None
        else:
            held.failures += 1
            locks, beyond = divmod(held.failures, MAX_FAILURES)
            if not beyond:
                held.locked_until = now + min(FIRST_LOCK * 2 ** min(locks - 1, 10), LONGEST_LOCK)
                audit.record(System.DARWIN, "codes.locked", user)
        held.save()
    if held.locked_until and held.locked_until > now:
        raise _locked(held.locked_until - now)
    if not is_right:
        raise Refusal("wrong_code", "That code is wrong, or has been used. Try the next one.")


def renew_recovery_codes(user: User, code: str, *, now: datetime) -> list[str]:
    verify(user, code, now=now)
    recovery, hashes = _recovery_codes()
    with audit.atomic():
        Authenticator.objects.filter(user=user).update(recovery_hashes=hashes)
        audit.record(user, "codes.renewed", user)
    return recovery


def turn_off(user: User, code: str, *, now: datetime) -> None:
    """Where they are required this signs the person out, to set up a new device."""
    verify(user, code, now=now)
    with audit.atomic():
        services.take_turn()
        _remove(user, user, end_logins=are_required())


def remove(actor: Actor, user: User) -> None:
    """For somebody who has lost both their device and their recovery codes."""
    require(actor, Role.ADMIN, "remove one-time codes")
    if actor == user:
        raise Refusal("own_account", "Turn your own codes off on your account page.")
    with audit.atomic():
        services.take_turn()
        _remove(actor, user, end_logins=True)


def _remove(actor: Actor, user: User, *, end_logins: bool) -> None:
    if Authenticator.objects.filter(user=user).delete()[0]:
        if end_logins:
            _end_logins(User.objects.filter(pk=user.pk))
        audit.record(actor, "codes.removed", user)


def _use(held: Authenticator, code: str, now: datetime) -> bool:
    if sha256(code) in held.recovery_hashes:
        held.recovery_hashes.remove(sha256(code))
        audit.record(held.user, "codes.recovery_used", held.user, left=len(held.recovery_hashes))
        return True
    step = _step_of(decrypt(held.encrypted_secret), code, now)
    if step is None or step <= held.last_step:
        return False
    held.last_step = step
    return True


def _step_of(secret: str, code: str, now: datetime) -> int | None:
    """The half minute that `code` is for. A device's clock may be one out, either way."""
    totp = pyotp.TOTP(secret)
    present = totp.timecode(now)
    steps = (present + 1, present, present - 1)
    return next((n for n in steps if constant_time_compare(totp.generate_otp(n), code)), None)


def _recovery_codes() -> tuple[list[str], list[str]]:
    """Each has 80 random bits, so a plain hash keeps it."""
    codes = [new_public_id() for _ in range(RECOVERY_CODES)]
    return ["-".join(re.findall("....", code)) for code in codes], list(map(sha256, codes))


def _plain(code: str) -> str:
    return re.sub(r"[^0-9a-z]", "", code.lower())


def _end_logins(people: QuerySet[User]) -> None:
    people.update(login_epoch=F("login_epoch") + 1)


def _locked(left: timedelta) -> Refusal:
    minutes = count(-(-left // timedelta(minutes=1)), "minute")
    return Refusal(
        "codes_locked", f"Too many wrong codes. Try again in {minutes}, or ask an admin."
    )
