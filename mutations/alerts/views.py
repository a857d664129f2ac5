from typing import NamedTuple

from django.contrib import messages
from django.db.models import Exists, OuterRef
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.utils import timezone
from django.views.decorators.http import require_POST

from darwin_site.access.http import SignedInRequest
from darwin_site.core.reports import HOME_ROWS
from darwin_site.lib.responses import page_of
from mutations.alerts import queries, services
from mutations.alerts.models import Alert, Digest, Status, Watch
from mutations.alerts.rules.reports import NamedFriction, Outlook, TaskRates
from mutations.frictions.models import Friction, State
from mutations.observations.queries.trends import Point
from mutations.observations.views import charts
from mutations.targets.access import get_target, restrict
from mutations.targets.models import Target

DIGESTS_LISTED = 12
TARGETS_AT_HOME = 6
TASKS_AT_HOME = 10
FRICTIONS_AT_HOME = 3


class Card(NamedTuple):
    """One target on the home page."""

    target: Target
    outlook: Outlook
    tasks: list[tuple[TaskRates, list[charts.Spark]]]
    frictions: list[NamedFriction]
    digest: Digest | None


def alert_list(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(request, slug)
    context = {
        "target": target,
        "page": page_of(request, target.alerts.all()),
        "digests": target.digests.all()[:DIGESTS_LISTED],
        "watch": Watch.objects.filter(target=target).first(),
        "has_no_events": not target.study.cohorts.exists(),
    }
    return render(request, "alerts/list.html", context)


def alert_detail(request: SignedInRequest, slug: str, alert_id: str) -> HttpResponse:
    alert = _alert(request, slug, alert_id)
    return render(request, "alerts/alert.html", {"target": alert.target, "alert": alert})


@require_POST
def acknowledge(request: SignedInRequest, slug: str, alert_id: str) -> HttpResponse:
    alert = _alert(request, slug, alert_id)
    services.acknowledge(request.user, alert, now=timezone.now())
    messages.success(request, "The alert has left Home. It stays open until the figures recover.")
    return redirect("home") if "home" in request.POST else redirect(alert)


def digest(request: SignedInRequest, slug: str, digest_id: str) -> HttpResponse:
    target = get_target(request, slug)
    found = get_object_or_404(target.digests, public_id=digest_id)
    context = {
        "target": target,
        "digest": found,
        "outlook": found.week,
        "tasks": _drawn(found.week.tasks),
        "alerts": queries.alerts_of_week(target, found.monday),
    }
    return render(request, "alerts/digest.html", context)


def home_alerts(request: SignedInRequest) -> str:
    waiting = Alert.objects.filter(status=Status.OPEN, acknowledged_at=None)
    alerts = restrict(waiting, request.user).select_related("target")[:HOME_ROWS]
    return render_to_string("alerts/_home_alerts.html", {"alerts": alerts}, request)


def home_targets(request: SignedInRequest) -> str:
    """From what the last check stored, so that the page reads no event."""
    checked = restrict(Watch.objects.filter(outlook_data__isnull=False), request.user)
    busiest = checked.select_related("target").order_by("-outlook_data__until", "target__name")
    watches = list(busiest[: TARGETS_AT_HOME + 1])
    if not watches:
        return ""
    targets = [watch.target_id for watch in watches]
    taken_up = Friction.objects.filter(target__in=targets).exclude(state=State.OPEN)
    closed = set(taken_up.values_list("target", "evidence_class", "key"))
    later = Digest.objects.filter(target=OuterRef("target"), monday__gt=OuterRef("monday"))
    newest = Digest.objects.filter(~Exists(later), target__in=targets).select_related("target")
    digests = {one.target_id: one for one in newest.defer("week_data")}
    cards = [
        Card(
            *(watch.target, seen, _drawn(seen.tasks[:TASKS_AT_HOME])),
            [
                one
                for one in seen.frictions
                if (watch.target_id, seen.evidence_class, one.id) not in closed
            ][:FRICTIONS_AT_HOME],
            digests.get(watch.target_id),
        )
        for watch in watches[:TARGETS_AT_HOME]
        if (seen := watch.outlook)
    ]
    context = {"cards": cards, "has_more": len(watches) > TARGETS_AT_HOME}
    return render_to_string("alerts/_home_targets.html", context, request)


def _drawn(tasks: list[TaskRates]) -> list[tuple[TaskRates, list[charts.Spark]]]:
    return [(task, charts.sparks([Point(*day) for day in task.days])) for task in tasks]


def _alert(request: SignedInRequest, slug: str, alert_id: str) -> Alert:
    return get_object_or_404(get_target(request, slug).alerts, public_id=alert_id)
