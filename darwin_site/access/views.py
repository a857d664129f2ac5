from django.contrib import auth, messages
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.contrib.auth.tokens import default_token_generator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from darwin_site.access import people, tokens
from darwin_site.access.forms import FirstAdminForm, NewPasswordForm, TokenForm
from darwin_site.access.http import SignedInRequest, role_required
from darwin_site.access.models import User
from darwin_site.access.refusals import refusals_on
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal


def _sign_in(request: HttpRequest, user: User) -> None:
    with audit.atomic():
        auth.login(request, user)
        audit.record(user, "user.signed_in", user)


class LoginView(auth_views.LoginView):
    template_name = "access/login.html"

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        _sign_in(self.request, form.get_user())
        return redirect(self.get_success_url())


logout = login_not_required(auth_views.LogoutView.as_view())


@login_not_required
@never_cache
@sensitive_post_parameters()
def setup(request: HttpRequest, token: str) -> HttpResponse:
    people.check_setup_token(token)
    form = FirstAdminForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form, request):
            _sign_in(request, people.create_first_admin(token, **form.cleaned_data))
            return redirect("/")
    return render(request, "access/setup.html", {"form": form})


@login_not_required
@never_cache
@sensitive_post_parameters()
def welcome(request: HttpRequest, user_id: str, token: str) -> HttpResponse:
    user = User.objects.filter(public_id=user_id, is_active=True).first()
    if user is None or not default_token_generator.check_token(user, token):
        raise Refusal("link_invalid", "This link is used or too old. Ask an admin for a new one.")
    form = NewPasswordForm(request.POST or None)
    if form.is_valid():
        people.set_password(user, form.cleaned_data["password"])
        _sign_in(request, user)
        return redirect("/")
    return render(request, "access/welcome.html", {"form": form, "person": user})


@role_required(Role.GUEST)
@never_cache
def account(request: SignedInRequest) -> HttpResponse:
    form, secret = TokenForm(request.POST or None), None
    if form.is_valid():
        with refusals_on(form, request):
            secret = tokens.create_token(request.user, request.user, form.cleaned_data["label"])
            form = TokenForm()
    live = request.user.tokens.filter(revoked_at=None)
    return render(request, "access/account.html", {"form": form, "secret": secret, "tokens": live})


@role_required(Role.GUEST)
@require_POST
def revoke_token(request: SignedInRequest, token_id: str) -> HttpResponse:
    tokens.revoke_token(request.user, get_object_or_404(request.user.tokens, public_id=token_id))
    messages.success(request, "The token is revoked.")
    return redirect("access:account")


@role_required(Role.GUEST)
@sensitive_post_parameters()
def change_password(request: SignedInRequest) -> HttpResponse:
    form = PasswordChangeForm(request.user, request.POST or None)
    if form.is_valid():
        people.set_password(request.user, form.cleaned_data["new_password1"])
        auth.update_session_auth_hash(request, request.user)
        messages.success(request, "Your password is changed.")
        return redirect("access:account")
    return render(request, "access/password.html", {"form": form})
