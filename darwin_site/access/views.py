"""Signing in, one's own account, and the Admin workspace's pages for people, roles and tokens."""

import time
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET, require_POST

from darwin_site.access import codes, emails, hooks, services, tasks, throttling
from darwin_site.access.code_views import after_password
from darwin_site.access.forms import (
    EmailForm,
    FirstAdminForm,
    InvitationForm,
    NewPasswordForm,
    PeopleFilter,
    PersonForm,
    TokenForm,
)
from darwin_site.access.http import SignedInRequest, refusals_on, role_required, sign_in
from darwin_site.access.models import ApiToken, User
from darwin_site.access.roles import Role
from darwin_site.access.sso import services as sso
from darwin_site.access.sso.provider import OidcProfile, OidcProvider
from darwin_site.audit import log as audit
from darwin_site.core.concurrency import editing, lock, require_as_shown, saving
from darwin_site.errors import Refusal
from darwin_site.lib.addresses import dashboard_url
from darwin_site.lib.responses import page_of
from darwin_site.mcp import clients

SSO_ATTEMPT_LIFE = timedelta(minutes=10)
SSO_LOGIN_LIFE = timedelta(hours=12)  # groups are read only at sign-in
MAX_SSO_ATTEMPTS = 5  # one for each open tab
MAX_NEXT_LENGTH = 2_000
_ATTEMPTS = "sso_attempts"


class LoginView(auth_views.LoginView):
    template_name = "access/login.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(**kwargs, provider=settings.DARWIN_OIDC)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        return after_password(self.request, form.get_user(), self.get_success_url())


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
    services.check_setup_token(token)
    form = FirstAdminForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form, request):
            return after_password(request, services.create_first_admin(token, **form.cleaned_data))
    return render(request, "access/setup.html", {"form": form})


@login_not_required
@never_cache
@sensitive_post_parameters()
def welcome(request: HttpRequest, user_id: str, token: str) -> HttpResponse:
    user = services.owner_of_link(user_id, token)
    form = NewPasswordForm(request.POST or None, person=user)
    if form.is_valid():
        user = services.choose_password(user_id, token, form.cleaned_data["password"])
        return after_password(request, user)
    context = {"form": form, "person": user, "token": token, "provider": settings.DARWIN_OIDC}
    return render(request, "access/welcome.html", context)


@role_required(Role.GUEST)
@never_cache
def account(request: SignedInRequest) -> HttpResponse:
    form, secret = TokenForm(request.POST or None), None
    if form.is_valid():
        with refusals_on(form, request):
            secret = services.create_token(request.user, request.user, **form.cleaned_data)
            form = TokenForm()
    live = request.user.tokens.live(timezone.now())
    context = {
        "form": form,
        "secret": secret,
        "tokens": live,
        "provider": settings.DARWIN_OIDC,
        "mcp_address": (address := dashboard_url(reverse("mcp"))),
        "clients": clients.setups(address, secret),
    }
    return render(request, "access/account.html", context)


@role_required(Role.GUEST)
@require_POST
def revoke_token(request: SignedInRequest, token_id: str) -> HttpResponse:
    services.revoke_token(request.user, get_object_or_404(request.user.tokens, public_id=token_id))
    messages.success(request, "The token is revoked.")
    return redirect("access:account")


@role_required(Role.GUEST)
@sensitive_post_parameters()
def change_password(request: SignedInRequest) -> HttpResponse:
    if request.user.uses_sso:
        raise Refusal("uses_sso", "You use single sign-on, so Darwin keeps no password for you.")
    form = PasswordChangeForm(request.user, request.POST or None)
    if form.is_valid():
        services.set_password(request.user, form.cleaned_data["new_password1"])
        auth.update_session_auth_hash(request, request.user)
        messages.success(request, "Your password is changed.")
        return redirect("access:account")
    return render(request, "access/password.html", {"form": form})


@role_required(Role.GUEST)
@sensitive_post_parameters()
def change_email(request: SignedInRequest) -> HttpResponse:
    user, form = request.user, EmailForm(request, request.POST or None)
    if form.is_valid():
        with refusals_on(form, request):
            emails.ask_to_change(user, form.cleaned_data["email"], now=timezone.now())
            return redirect("access:email")
    job = emails.requests_of(user).first()
    context = {"form": form, "job": job, "blocker": emails.blocker(user)}
    return render(request, "access/email.html", context)


@role_required(Role.GUEST)
@never_cache
def confirm_email(request: SignedInRequest, token: str) -> HttpResponse:
    """It takes a press, since mail scanners open every link."""
    if request.method != "POST":
        emails.check_link(request.user, token)
        return render(request, "access/confirm_email.html")
    emails.confirm(request.user, token)
    messages.success(request, "Your address is changed.")
    return redirect("access:account")


# Single sign-on


@login_not_required
@require_GET
@never_cache
def start_sso(request: HttpRequest) -> HttpResponse:
    after = request.GET.get("next", "")
    is_ours = len(after) <= MAX_NEXT_LENGTH and url_has_allowed_host_and_scheme(after, None)
    return HttpResponseRedirect(_begin_attempt(request, after=after if is_ours else "/"))


@role_required(Role.GUEST)
@require_POST
def connect_sso(request: SignedInRequest) -> HttpResponse:
    address = _begin_attempt(
        request, after=reverse("access:account"), connecting=request.user.public_id
    )
    return _send_to_provider(request, address, request.user)


@login_not_required
@require_POST
@never_cache
def welcome_by_sso(request: HttpRequest, user_id: str, token: str) -> HttpResponse:
    user = services.owner_of_link(user_id, token)
    address = _begin_attempt(request, after="/", connecting=user_id, link_epoch=user.link_epoch)
    return _send_to_provider(
        request, address, user, back=reverse("access:welcome", args=[user_id, token])
    )


@login_not_required
@require_GET
@never_cache
def sso_callback(request: HttpRequest) -> HttpResponse:
    from darwin_site.access.sso import protocol

    provider, attempt = _provider(), _take_attempt(request)
    if not (code := request.GET.get("code")):
        said = request.GET.get("error", "no code")[:80]
        raise Refusal("sso_declined", f"The provider did not sign you in ({said}).")
    try:
        profile = protocol.finish(provider, attempt, code)
    except protocol.NeedsConsent:
        purpose = {name: attempt[name] for name in ("after", "connecting", "link_epoch")}
        return HttpResponseRedirect(_begin_attempt(request, **purpose, reads_groups=True))
    except Refusal as refusal:
        if not isinstance(refusal, protocol.ProviderFailed):  # anybody can bring a wrong code
            sso.record_failure(refusal)
        raise
    sign_in(request, _let_in(request, provider, profile, attempt), by="sso")
    request.session.set_expiry(SSO_LOGIN_LIFE)
    return HttpResponseRedirect(attempt["after"])


def _let_in(
    request: HttpRequest, provider: OidcProvider, profile: OidcProfile, attempt: Any
) -> User:
    if attempt["link_epoch"] is not None:
        return sso.accept_link(provider, profile, attempt["connecting"], attempt["link_epoch"])
    if isinstance(request.user, User) and request.user.public_id == attempt["connecting"]:
        return sso.connect(provider, profile, request.user)
    user = sso.admit(provider, profile)
    if user.last_login is None and user.username != profile.name:
        messages.info(
            request,
            f"You are {user} here, as {profile.name} is taken. If that account is yours, an "
            "admin can help you to keep it.",
        )
    return user


def _send_to_provider(
    request: HttpRequest, address: str, user: User, *, back: str = ""
) -> HttpResponse:
    """A page, since the content security policy lets no form be redirected to another site."""
    context = {"address": address, "provider": _provider(), "person": user, "link": back}
    return render(request, "access/connect.html", context)


def _provider() -> OidcProvider:
    if settings.DARWIN_OIDC is None:
        raise Refusal("sso_off", "Single sign-on is not set up. Sign in with your password.")
    return settings.DARWIN_OIDC


def _begin_attempt(
    request: HttpRequest,
    *,
    after: str,
    connecting: str | None = None,
    link_epoch: int | None = None,
    reads_groups: bool = False,
) -> str:
    """`link_epoch` stands for the one-time link of `connecting`, which no session may hold."""
    provider = _provider()
    from darwin_site.access.sso import protocol  # Authlib is large, and most never need it

    back = dashboard_url(reverse("access:sso_callback"))
    address, attempt = protocol.begin(provider, back, reads_groups=reads_groups)
    remembered = {**attempt, "after": after, "connecting": connecting, "link_epoch": link_epoch}
    request.session[_ATTEMPTS] = [*request.session.get(_ATTEMPTS, []), remembered][
        -MAX_SSO_ATTEMPTS:
    ]
    return address


def _take_attempt(request: HttpRequest) -> Any:
    """Only the browser that began an attempt can end it, and only once."""
    attempts, state = request.session.get(_ATTEMPTS, []), request.GET.get("state")
    attempt = next((one for one in attempts if one["state"] == state), None)
    if attempt:
        request.session[_ATTEMPTS] = [one for one in attempts if one is not attempt]
    if not attempt or time.time() - attempt["started"] > SSO_ATTEMPT_LIFE.total_seconds():
        raise Refusal(
            "sso_expired", "This sign-in was begun too long ago, or elsewhere. Start it again."
        )
    return attempt


# Admin: everybody, every role and every token


@role_required(Role.ADMIN)
def person_list(request: SignedInRequest) -> HttpResponse:
    form, live = PeopleFilter(request.GET), ApiToken.objects.live(timezone.now())
    listed = (
        form.narrow(
            User.objects.select_related("identity", "authenticator").prefetch_related(
                "groups", "targets"
            )
        )
        .annotate(token_count=Count("tokens", filter=Q(tokens__in=live)))
        .order_by("-is_active", "username")
    )
    context = {
        "filters": form,
        "page": page_of(request, listed),
        "locked": throttling.locked_names(),
        "codes_required": codes.are_required(),
        "lacking_codes": codes.lacking(),
    }
    return render(request, "access/people.html", context)


@role_required(Role.ADMIN)
def role_list(request: SignedInRequest) -> HttpResponse:
    provider = settings.DARWIN_OIDC
    rows = [
        (role, count, provider.groups_of(role) if provider else [])
        for role, count in services.count_by_role().items()
    ]
    group_targets = provider.targets.items() if provider else ()
    context = {"rows": rows, "provider": provider, "group_targets": group_targets}
    return render(request, "access/roles.html", context)


@role_required(Role.ADMIN)
def token_list(request: SignedInRequest) -> HttpResponse:
    ended, now = request.GET.get("state") == "ended", timezone.now()
    listed = ApiToken.objects.ended(now) if ended else ApiToken.objects.live(now)
    page = page_of(request, listed.select_related("user").prefetch_related("user__groups"))
    context = {"page": page, "ended": ended}
    return render(request, "access/tokens.html", context)


@role_required(Role.ADMIN)
@require_POST
def revoke_any_token(request: SignedInRequest, token_id: str) -> HttpResponse:
    token = get_object_or_404(ApiToken, public_id=token_id)
    services.revoke_token(request.user, token)
    messages.success(request, f"Revoked “{token}”, a token of {token.user}.")
    return redirect(token.user if request.POST.get("from_person") else "people:tokens")


# Admin: one person


@role_required(Role.ADMIN)
@never_cache
def invite(request: SignedInRequest) -> HttpResponse:
    form = InvitationForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form, request):
            return _show_link(request, *tasks.invite(request.user, **form.cleaned_data))
    return render(request, "access/invite.html", {"form": form, "provider": settings.DARWIN_OIDC})


@role_required(Role.ADMIN)
def person_detail(request: SignedInRequest, user_id: str) -> HttpResponse:
    person = _get_person(user_id)
    if request.method != "POST":
        return _person_page(request, person)
    with saving(request):
        services.take_turn()
        person = lock(person)
        forms = _person_forms(person, request.POST)
        sent = [form for form in forms if form.is_bound]
        if not [form for form in sent if form.errors]:
            with refusals_on((sent or forms)[0], request), audit.atomic():
                for form in reversed(sent):  # last the role, which may be the actor's own
                    form.save(request.user)
                return _done(request, person, f"Saved {person}.")
    return _person_page(request, person, forms=forms)


@role_required(Role.ADMIN)
@require_POST
@never_cache
def give_link(request: SignedInRequest, user_id: str) -> HttpResponse:
    person, by_email = _get_person(user_id), bool(request.POST.get("by_email"))
    link = tasks.give_link(request.user, person, by_email=by_email)
    return _show_link(request, person, link)


@role_required(Role.ADMIN)
@require_POST
def reset(request: SignedInRequest, user_id: str) -> HttpResponse:
    services.reset(request.user, person := _get_person(user_id))
    way_in = "Check that the email address is still theirs, then give them a new link"
    if person.uses_sso:
        way_in = "They can sign in again at the provider"
    return _done(request, person, f"The logins, tokens and password are ended. {way_in}.")


@role_required(Role.ADMIN)
@require_POST
def unlock(request: SignedInRequest, user_id: str) -> HttpResponse:
    throttling.unlock(request.user, person := _get_person(user_id))
    return _done(request, person, f"{person} can try to sign in again.")


@role_required(Role.ADMIN)
@require_POST
def deactivate(request: SignedInRequest, user_id: str) -> HttpResponse:
    services.deactivate(request.user, person := _get_person(user_id))
    return _done(request, person, f"{person} is deactivated. Their logins and tokens have ended.")


@role_required(Role.ADMIN)
@require_POST
def reactivate(request: SignedInRequest, user_id: str) -> HttpResponse:
    with editing(request, _get_person(user_id)) as person:
        if not person.is_active:  # they may have been let in, and shut out again
            require_as_shown(request, f"The access of {person}", person.login_epoch)
        services.reactivate(request.user, person)
    return _done(request, person, f"{person} can sign in again.")


@role_required(Role.ADMIN)
@require_POST
def disconnect(request: SignedInRequest, user_id: str) -> HttpResponse:
    sso.disconnect(request.user, person := _get_person(user_id))
    return _done(request, person, "Their account at the provider can now join another here.")


def _get_person(user_id: str) -> User:
    return get_object_or_404(User.objects.select_related("identity"), public_id=user_id)


def _person_forms(person: User, data: QueryDict | None) -> list[Any]:
    return [PersonForm(person, data), *(kind.form(person, data) for kind in hooks.grants.values())]


def _done(request: SignedInRequest, person: User, message: str) -> HttpResponse:
    messages.success(request, message)
    is_still_admin = _get_person(request.user.public_id).has_role(Role.ADMIN)
    return redirect(person if is_still_admin else "/")


def _show_link(request: SignedInRequest, person: User, link: str | None) -> HttpResponse:
    """A link is shown in this one reply. As a message it would be stored in the session."""
    if link:
        return _person_page(request, person, link=link)
    return _done(request, person, f"Darwin is emailing a link to {person.email}.")


def _person_page(request: SignedInRequest, person: User, **extra: Any) -> HttpResponse:
    context = {
        "person": person,
        "forms": _person_forms(person, None),
        "locked": throttling.locked_names(),
        "is_last_admin": services.is_last_admin(person),
        "link_blocker": services.link_blocker(person),
        "has_public_address": bool(settings.DARWIN_PUBLIC_URL),
        "email_blocker": services.email_blocker(person),
        "job": tasks.email_job(person),
        "tokens": person.tokens.live(timezone.now()),
    }
    return render(request, "access/person.html", context | extra)
