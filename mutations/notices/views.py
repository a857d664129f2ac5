from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.safestring import SafeString
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from darwin_site.access.http import SignedInRequest, refusals_on, role_required
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.core.concurrency import editing
from mutations.notices import services
from mutations.notices.forms import EmailsForm, WebhookForm
from mutations.notices.models import Delivery, NoticeStatus
from mutations.targets.access import get_target
from mutations.targets.models import Target

DELIVERIES_SHOWN = 20
REGRESSIONS_SHOWN = 3
_TEST_QUEUED = "The test is on its way. Recent deliveries shows how it went."


def notice_settings(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(request, slug)
    if request.htmx:
        return render(request, "notices/_deliveries.html", _deliveries(request, target))
    if request.method != "POST":
        return _page(request, target)
    with editing(request, request.user) as user:
        form = EmailsForm(request.POST, initial=_chosen(user, target))
        if form.is_valid():
            with refusals_on(form, request):
                services.choose_emails(user, target, **form.cleaned_data)
                messages.success(request, "Your emails are saved.")
                return redirect("notices:settings", slug)
    return _page(request, target, emails_form=form)


@require_POST
def test_email(request: SignedInRequest, slug: str) -> HttpResponse:
    services.send_test_email(request.user, get_target(request, slug), now=timezone.now())
    messages.success(request, _TEST_QUEUED)
    return redirect("notices:settings", slug)


@role_required(Role.ADMIN)
@require_POST
@sensitive_post_parameters("webhook-url")
def add_webhook(request: SignedInRequest, slug: str) -> HttpResponse:
    target, form = get_target(request, slug), WebhookForm(request.POST)
    if form.is_valid():
        with refusals_on(form, request):
            services.add_webhook(request.user, target, **form.cleaned_data)
            messages.success(request, "The webhook is added. Send it a test.")
            return redirect("notices:settings", slug)
    return _page(request, target, webhook_form=form)


@require_POST
def test_webhook(request: SignedInRequest, slug: str, webhook_id: str) -> HttpResponse:
    webhook = get_object_or_404(get_target(request, slug).webhooks, public_id=webhook_id)
    services.send_test_message(request.user, webhook, now=timezone.now())
    messages.success(request, _TEST_QUEUED)
    return redirect("notices:settings", slug)


@require_POST
def remove_webhook(request: SignedInRequest, slug: str, webhook_id: str) -> HttpResponse:
    webhook = get_object_or_404(get_target(request, slug).webhooks, public_id=webhook_id)
    services.remove_webhook(request.user, webhook)
    messages.success(request, "The webhook is removed.")
    return redirect("notices:settings", slug)


@require_POST
def keep(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution = get_object_or_404(get_target(request, slug).executions, public_id=execution_id)
    services.keep(request.user, execution)
    messages.success(request, "The change is kept. You can still roll it back.")
    return redirect("genome:entry", slug, execution_id)


def regression_banner(request: SignedInRequest, target: Target | None) -> SafeString:
    outcomes = list(services.undecided(request.user, target)[:REGRESSIONS_SHOWN])
    if not outcomes:
        return SafeString()
    context = {"outcomes": outcomes, "names_target": target is None}
    return render_to_string("notices/_regressions.html", context, request)


def _page(request: SignedInRequest, target: Target, **forms: Any) -> HttpResponse:
    user = request.user
    context = {
        "emails_form": EmailsForm(initial=_chosen(user, target)),
        "webhook_form": WebhookForm(),
        "webhooks": target.webhooks.defer("encrypted_url"),
        "sends_email": settings.DARWIN_SENDS_EMAIL,
        "email_blocker": services.email_blocker(user),
    }
    return render(request, "notices/settings.html", context | _deliveries(request, target) | forms)


def _chosen(user: User, target: Target) -> dict[str, Any]:
    return {"kinds": services.kinds_of(user, target)}


def _deliveries(request: SignedInRequest, target: Target) -> dict[str, Any]:
    """A mail server's answer may quote an address, so only admins see other people's."""
    deliveries = Delivery.objects.filter(notice__target=target)
    if not request.user.has_role(Role.ADMIN):
        deliveries = deliveries.filter(user=request.user)
    shown = list(deliveries.select_related("notice", "user", "webhook")[:DELIVERIES_SHOWN])
    in_flight = any(one.status == NoticeStatus.WAITING and not one.problem for one in shown)
    return {"target": target, "deliveries": shown, "in_flight": in_flight}
