"""The pages of one-time codes. Between a password and its code, nobody is signed in."""

import time
from datetime import timedelta
from typing import Any

from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from darwin_site.access import codes
from darwin_site.access.forms import CodeForm, FirstCodeForm, OwnFirstCodeForm
from darwin_site.access.http import SignedInRequest, refusals_on, role_required, sign_in
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.errors import Refusal
from darwin_site.lib.encryption import decrypt, encrypt

WAIT_FOR_CODE = timedelta(minutes=15)
FEW_RECOVERY_CODES = 3
_WAITING, _SECRET = "awaits_code", "code_secret"


def after_password(request: HttpRequest, user: User, after: str = "/") -> HttpResponse:
    """Every page that takes a password ends here."""
    if not (user.has_codes or codes.are_required()):
        sign_in(request, user)
        return HttpResponseRedirect(after)
    auth.logout(request)  # which also begins a new session
    request.session[_WAITING] = {
        "user": user.public_id,
        "login": user.get_session_auth_hash(),
        "since": time.time(),
        "after": after,
    }
    return redirect("access:code")


@login_not_required
@never_cache
@sensitive_post_parameters()
def second_step(request: HttpRequest) -> HttpResponse:
    if not (user := _waiting_person(request)):
        return redirect("access:login")
    after = request.session[_WAITING]["after"]
    if not user.has_codes:
        return _set_up(request, user, FirstCodeForm(request.POST or None), after=after)
    form = CodeForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form, request):
            codes.verify(user, form.cleaned_data["code"], now=timezone.now())
            _let_in(request, user)
            user.authenticator.refresh_from_db()
            if (left := len(user.authenticator.recovery_hashes)) <= FEW_RECOVERY_CODES:
                messages.warning(request, f"Recovery codes left: {left}. Make more under Account.")
            return HttpResponseRedirect(after)
    return render(request, "access/code.html", {"form": form, "person": user})


@role_required(Role.GUEST)
@never_cache
@sensitive_post_parameters()
def own_codes(request: SignedInRequest) -> HttpResponse:
    user, now = request.user, timezone.now()
    if user.uses_sso:
        raise Refusal("uses_sso", "You use single sign-on, so your provider asks for any code.")
    if not user.has_codes:
        return _set_up(request, user, OwnFirstCodeForm(request, request.POST or None))
    form = CodeForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form, request):
            if "off" not in request.POST:
                recovery = codes.renew_recovery_codes(user, form.cleaned_data["code"], now=now)
                return render(request, "access/recovery_codes.html", {"codes": recovery})
            codes.turn_off(user, form.cleaned_data["code"], now=now)
            if not codes.are_required():
                messages.success(request, "One-time codes are off.")
            return redirect("access:account")
    return render(request, "access/codes.html", {"form": form, "required": codes.are_required()})


@role_required(Role.ADMIN)
@require_POST
def require_codes(request: SignedInRequest) -> HttpResponse:
    required = request.POST.get("required") == "yes"
    codes.set_required(request.user, required)
    messages.success(request, f"One-time codes are {'required' if required else 'optional'}.")
    return redirect("people:list")


@role_required(Role.ADMIN)
@require_POST
def remove_codes(request: SignedInRequest, user_id: str) -> HttpResponse:
    codes.remove(request.user, person := get_object_or_404(User, public_id=user_id))
    messages.success(request, f"{person} is signed out, and can set up a new device.")
    return redirect(person)


def _set_up(request: HttpRequest, user: User, form: FirstCodeForm, after: str = "") -> HttpResponse:
    """`after` is given for somebody who is still signing in."""
    import segno

    if _SECRET not in request.session:
        request.session[_SECRET] = encrypt(codes.new_secret())
    secret = decrypt(request.session[_SECRET])
    if form.is_valid():
        with refusals_on(form, request):
            recovery = codes.turn_on(user, secret, form.cleaned_data["code"], now=timezone.now())
            del request.session[_SECRET]
            if after:
                _let_in(request, user)
            else:
                auth.update_session_auth_hash(request, user)
            shown = {"codes": recovery, "after": after}
            return render(request, "access/recovery_codes.html", shown)
    picture = segno.make(codes.setup_address(user, secret), error="m")
    context: dict[str, Any] = {
        "form": form,
        "picture": picture.svg_data_uri(scale=4, light="#fff"),
        "secret": secret,
        "is_signing_in": bool(after),
    }
    return render(request, "access/set_up_codes.html", context)


def _waiting_person(request: HttpRequest) -> User | None:
    """What would end a login, such as a new password or a reset, ends the wait too."""
    waiting = request.session.get(_WAITING)
    if not waiting or time.time() - waiting["since"] > WAIT_FOR_CODE.total_seconds():
        return None
    user = User.objects.filter(public_id=waiting["user"], is_active=True).first()
    is_same = user and constant_time_compare(user.get_session_auth_hash(), waiting["login"])
    return user if is_same else None


def _let_in(request: HttpRequest, user: User) -> None:
    del request.session[_WAITING]
    sign_in(request, user, by="code")
