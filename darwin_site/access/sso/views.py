import time
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from darwin_site.access.http import SignedInRequest, role_required, sign_in
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.access.sso import admission
from darwin_site.access.sso.configuration import Provider
from darwin_site.addresses import dashboard_url
from darwin_site.errors import Refusal

ATTEMPT_LIFE = timedelta(minutes=10)
LOGIN_LIFE = timedelta(hours=12)  # groups are read only at sign-in
MAX_ATTEMPTS = 5  # one for each open tab
MAX_NEXT_LENGTH = 2_000
_ATTEMPTS = "sso_attempts"


@login_not_required
@require_GET
@never_cache
def start(request: HttpRequest) -> HttpResponse:
    after = request.GET.get("next", "")
    is_ours = len(after) <= MAX_NEXT_LENGTH and url_has_allowed_host_and_scheme(after, None)
    return HttpResponseRedirect(_begin(request, after=after if is_ours else "/", connecting=None))


@role_required(Role.GUEST)
@require_POST
def connect(request: SignedInRequest) -> HttpResponse:
    address = _begin(request, after=reverse("access:account"), connecting=request.user.public_id)
    # A page, since the content security policy lets no form be redirected to another site.
    return render(request, "access/connect.html", {"address": address, "provider": _provider()})


@login_not_required
@require_GET
@never_cache
def callback(request: HttpRequest) -> HttpResponse:
    from darwin_site.access.sso import protocol

    provider, attempt = _provider(), _take_attempt(request)
    if not (code := request.GET.get("code")):
        said = request.GET.get("error", "no code")[:80]
        raise Refusal("sso_declined", f"The provider did not sign you in ({said}).")
    try:
        profile = protocol.finish(provider, attempt, code)
    except Refusal as refusal:
        if not isinstance(refusal, protocol.ProviderFailed):  # anybody can bring a wrong code
            admission.record_failure(refusal)
        raise
    if isinstance(request.user, User) and request.user.public_id == attempt["connecting"]:
        user = admission.connect(provider, profile, request.user)
    else:
        user = admission.admit(provider, profile)
    sign_in(request, user, by="sso")
    request.session.set_expiry(LOGIN_LIFE)
    return HttpResponseRedirect(attempt["after"])


def _provider() -> Provider:
    if settings.DARWIN_OIDC is None:
        raise Refusal("sso_off", "Single sign-on is not set up. Sign in with your password.")
    return settings.DARWIN_OIDC


def _begin(request: HttpRequest, *, after: str, connecting: str | None) -> str:
    provider = _provider()
    from darwin_site.access.sso import protocol  # Authlib is large, and most never need it

    address, attempt = protocol.begin(provider, dashboard_url(reverse("access:sso_callback")))
    remembered = {**attempt, "after": after, "connecting": connecting}
    request.session[_ATTEMPTS] = [*request.session.get(_ATTEMPTS, []), remembered][-MAX_ATTEMPTS:]
    return address


def _take_attempt(request: HttpRequest) -> Any:
    """Only the browser that began an attempt can end it, and only once."""
    attempts, state = request.session.get(_ATTEMPTS, []), request.GET.get("state")
    attempt = next((one for one in attempts if one["state"] == state), None)
    if attempt:
        request.session[_ATTEMPTS] = [one for one in attempts if one is not attempt]
    if not attempt or time.time() - attempt["started"] > ATTEMPT_LIFE.total_seconds():
        raise Refusal(
            "sso_expired", "This sign-in was begun too long ago, or elsewhere. Start it again."
        )
    return attempt
