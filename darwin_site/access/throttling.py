"""Wrong passwords. django-axes counts them; this says who is locked, and lets them in again."""

import ipaddress
from datetime import datetime
from typing import Any

from axes.handlers.database import AxesDatabaseHandler
from axes.models import AccessAttempt
from django.conf import settings
from django.db.models import Sum
from django.http import HttpRequest
from django.utils import timezone

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.models import Authenticator, User
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit

MAX_FAILURES_OF_AN_ADDRESS = 50


class Handler(AxesDatabaseHandler):
    """Adds a limit across names, or one address could try a common password on everybody."""

    def is_locked(self, request: HttpRequest, credentials: dict[str, Any] | None = None) -> bool:
        recent = _recent_attempts().filter(ip_address=client_of(request))
        failures = recent.aggregate(all=Sum("failures_since_start", default=0))["all"]
        return bool(
            failures >= MAX_FAILURES_OF_AN_ADDRESS or super().is_locked(request, credentials)
        )


def client_of(request: HttpRequest) -> str | None:
    """An IPv6 client is given a whole /64, so that is what counts as one address."""
    try:
        address = ipaddress.ip_address(request.META.get("REMOTE_ADDR", ""))
    except ValueError:
        return None
    if isinstance(address, ipaddress.IPv6Address):
        network = ipaddress.IPv6Network((int(address), 64), strict=False)
        return str(address.ipv4_mapped or network.network_address)
    return str(address)


def locked_names() -> set[str]:
    counted = (
        _recent_attempts()
        .values("username", "ip_address")
        .annotate(failures=Sum("failures_since_start"))
    )
    locked = counted.filter(failures__gte=settings.AXES_FAILURE_LIMIT)
    by_codes = Authenticator.objects.filter(locked_until__gt=timezone.now())
    names = by_codes.values_list("user__username", flat=True)
    return {*names, *(row["username"] for row in locked if row["username"])}


def record_lock(username: str, *, at: datetime) -> None:
    """A name that is nobody's is not logged: it may be a password in the wrong box."""
    # An attempt that meets a standing lock is not counted, so only the locking one is found.
    is_new = AccessAttempt.objects.filter(username=username, attempt_time=at).exists()
    if is_new and (user := User.objects.filter(username=username).first()):
        with audit.atomic():
            audit.record(System.DARWIN, "user.locked", user)


def unlock(actor: Actor, user: User) -> None:
    require(actor, Role.ADMIN, "unlock people")
    with audit.atomic():
        wrong_codes = Authenticator.objects.filter(user=user, failures__gt=0)
        forgiven = wrong_codes.exists() and wrong_codes.update(failures=0, locked_until=None)
        if AccessAttempt.objects.filter(username=user.username).delete()[0] or forgiven:
            audit.record(actor, "user.unlocked", user)


def forget_old_failures() -> None:
    AccessAttempt.objects.filter(attempt_time__lt=_forgiven_before()).delete()


def _recent_attempts() -> Any:
    return AccessAttempt.objects.filter(attempt_time__gte=_forgiven_before())


def _forgiven_before() -> datetime:
    return timezone.now() - settings.AXES_COOLOFF_TIME
