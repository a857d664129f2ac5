from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST
from django_htmx.http import HTMX_STOP_POLLING

from darwin_site.access.http import SignedInRequest
from darwin_site.lib.addresses import ingest_url
from mutations.observations import services
from mutations.observations.ingest import refusals, telemetry
from mutations.observations.queries import cohorts, events, trends
from mutations.observations.queries.cohorts import PageCohort
from mutations.observations.queries.deployments import arrivals
from mutations.observations.queries.scope import Scope
from mutations.observations.views.frame import load, rows_now, scoped, summarised
from mutations.targets.access import get_target


def overview(request: SignedInRequest, slug: str) -> HttpResponse:
    _, scope = load(request, slug)
    if scope is None:
        return snippet(request, slug)
    context = summarised(scope) | _news(scope, seen=scope.cohort.event_count)
    if evidence := context["evidence"]:
        context["trend"] = trends.of_sessions(context["rows"], scope.breakdown)
        context["needs_a_task"] = evidence.sessions and not evidence.tasks
        if scope.spans_versions:
            rows, first = context["rows"], evidence.first_event_at.date()
            context["arrivals"] = arrivals(context["target"], rows, rows.since or first, rows.until)
    context["deployment"] = deployment = cohorts.deployment_of(scope.packable)
    context["boundary"] = cohorts.bounds_of(scope.packable, deployment)
    return render(request, "observations/overview.html", context)


def live(request: SignedInRequest, slug: str) -> HttpResponse:
    """What has arrived since the page was drawn."""
    target, scope = load(request, slug)
    if "seen" not in request.GET or scope is None:
        context = {
            "target": target,
            "scope": scope,
            "refused": refusals.recent(target, timezone.now()),
        }
        status = HTMX_STOP_POLLING if scope else 200
        return render(request, "observations/_first_event.html", context, status=status)
    seen = request.GET["seen"][:18]
    news = _news(scope, seen=int(seen) if seen.isdecimal() else 0)
    return render(request, "observations/_live.html", {"target": target, **news})


@scoped
def filter_menu(request: SignedInRequest, scope: Scope) -> HttpResponse:
    """Its counts are worked out only once somebody opens it. Its links keep the page's path."""
    context = {
        "target": scope.cohort.study.target,
        "rows": rows_now(scope),
        "counting": request.GET.get("counting", ""),
    }
    return render(request, "observations/_properties.html", context)


def snippet(request: SignedInRequest, slug: str) -> HttpResponse:
    target, scope = load(request, slug)
    context = {
        "target": target,
        "scope": scope,
        "has_no_events": scope is None,
        "refused": refusals.recent(target, timezone.now()),
        "snippet": telemetry.snippet(target),
        "origin": ingest_url(),
        "is_private": not settings.DARWIN_PUBLIC_URL,
    }
    return render(request, "observations/snippet_page.html", context)


def _news(scope: Scope, *, seen: int) -> dict[str, Any]:
    now, target = timezone.now(), scope.cohort.study.target

    def active(cohort: PageCohort | None) -> int:
        return events.active_sessions(target, cohorts.selection_of(cohort), now) if cohort else 0

    return {
        "scope": scope,
        "seen": seen,
        "refused": refusals.recent(target, now),
        "new_events": max(0, scope.cohort.event_count - seen),
        "active": active(scope.cohort),
        "active_elsewhere": active(scope.measured_elsewhere),
    }


@require_POST
def open_cycle(request: SignedInRequest, slug: str) -> HttpResponse:
    cycle = services.open_by_hand(
        request.user, get_target(request, slug), seen=request.POST.get("seen", "")
    )
    messages.success(request, f"The current cycle now begins with version {cycle.deployment}.")
    return redirect("targets:detail", slug)
