from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from darwin_site.access import links, people, throttling, tokens
from darwin_site.access.forms import FirstAdminForm, NewPasswordForm, TokenForm
from darwin_site.access.http import SignedInRequest, role_required, sign_in
from darwin_site.access.refusals import refusals_on
from darwin_site.access.roles import Role
from darwin_site.errors import Refusal


class LoginView(auth_views.LoginView):
    template_name = "access/login.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(**kwargs, provider=settings.DARWIN_OIDC)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        sign_in(self.request, form.get_user())
        return redirect(self.get_success_url())


def locked_out(request: Any, response: HttpResponse, credentials: Any) -> HttpResponse:
    """django-axes answers with this in place of the sign-in page."""
    throttling.record_lock(credentials["username"], at=request.axes_attempt_time)
    seconds = int(settings.AXES_COOLOFF_TIME.total_seconds())
    message = (
        f"Too many wrong passwords. Try again in {seconds // 60} minutes, or ask an admin for help."
    )
    refused = render(request, "refused.html", {"message": message, "code": "locked"}, status=429)
    refused["Retry-After"] = seconds
    return refused


logout = login_not_required(auth_views.LogoutView.as_view())


@login_not_required
@never_cache
@sensitive_post_parameters()
def setup(request: HttpRequest, token: str) -> HttpResponse:
    links.check_setup_token(token)
    form = FirstAdminForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form, request):
            sign_in(request, links.create_first_admin(token, **form.cleaned_data))
            return redirect("/")
    return render(request, "access/setup.html", {"form": form})


@login_not_required
@never_cache
@sensitive_post_parameters()
def welcome(request: HttpRequest, user_id: str, token: str) -> HttpResponse:
    user = links.owner_of(user_id, token)
    form = NewPasswordForm(request.POST or None, person=user)
    if form.is_valid():
        sign_in(request, links.choose_password(user_id, token, form.cleaned_data["password"]))
        return redirect("/")
    context = {"form": form, "person": user, "token": token, "provider": settings.DARWIN_OIDC}
    return render(request, "access/welcome.html", context)


@role_required(Role.GUEST)
@never_cache
def account(request: SignedInRequest) -> HttpResponse:
    form, secret = TokenForm(request.POST or None), None
    if form.is_valid():
        with refusals_on(form, request):
            secret = tokens.create_token(request.user, request.user, **form.cleaned_data)
            form = TokenForm()
    live = request.user.tokens.live(timezone.now())
    context = {"form": form, "secret": secret, "tokens": live, "provider": settings.DARWIN_OIDC}
    return render(request, "access/account.html", context)


@role_required(Role.GUEST)
@require_POST
def revoke_token(request: SignedInRequest, token_id: str) -> HttpResponse:
    tokens.revoke_token(request.user, get_object_or_404(request.user.tokens, public_id=token_id))
    messages.success(request, "The token is revoked.")
    return redirect("access:account")


@role_required(Role.GUEST)
@sensitive_post_parameters()
def change_password(request: SignedInRequest) -> HttpResponse:
    if request.user.uses_sso:
        raise Refusal("uses_sso", "You use single sign-on, so Darwin keeps no password for you.")
    form = PasswordChangeForm(request.user, request.POST or None)
    if form.is_valid():
        people.set_password(request.user, form.cleaned_data["new_password1"])
        auth.update_session_auth_hash(request, request.user)
        messages.success(request, "Your password is changed.")
        return redirect("access:account")
    return render(request, "access/password.html", {"form": form})
