from typing import Any

from django.conf import settings
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST
from django_htmx.http import HTMX_STOP_POLLING

from darwin_site.access.http import SignedInRequest
from mutations.observations import cohorts, packs, summaries, tasks, telemetry, timelines, workspace
from mutations.observations.evidence import Evidence
from mutations.observations.models import EvidencePack, Session
from mutations.observations.quality import judge_quality
from mutations.observations.rules import leading
from mutations.observations.workspace import Scope
from mutations.targets.models import Target
from mutations.targets.views import get_target

PAGE_SIZE = 50
TIMELINE_SIZE = 500


def overview(request: SignedInRequest, slug: str) -> HttpResponse:
    target, scope = _scope(request, slug)
    if scope is None:
        return snippet(request, slug)
    context = _summarised(target, scope)
    if evidence := context["evidence"]:
        context["leading"] = leading(evidence.signals)
    context |= _arrivals(scope, seen=scope.cohort.event_count)
    context["deployment"] = cohorts.deployment_of(scope.cohort)
    return render(request, "observations/overview.html", context)


def live(request: SignedInRequest, slug: str) -> HttpResponse:
    """What has arrived since the page was drawn."""
    target, scope = _scope(request, slug)
    if "seen" not in request.GET or scope is None:
        context = {"target": target, "scope": scope}
        status = HTMX_STOP_POLLING if scope else 200
        return render(request, "observations/_first_event.html", context, status=status)
    seen = request.GET["seen"][:18]
    arrivals = _arrivals(scope, seen=int(seen) if seen.isdecimal() else 0)
    return render(request, "observations/_live.html", {"target": target, **arrivals})


def snippet(request: SignedInRequest, slug: str) -> HttpResponse:
    target, scope = _scope(request, slug)
    context = {
        "target": target,
        "scope": scope,
        "snippet": telemetry.snippet(target),
        "is_private": not settings.DARWIN_PUBLIC_URL,
    }
    return render(request, "observations/snippet_page.html", context)


def signal_list(request: SignedInRequest, slug: str) -> HttpResponse:
    target, scope = _scope(request, slug)
    if scope is None:
        return redirect("observations:overview", slug)
    context = _summarised(target, scope)
    signals = context["evidence"].signals if context["evidence"] else ()
    context["page"] = Paginator(signals, PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "observations/signals.html", context)


def signal_detail(request: SignedInRequest, slug: str, signal_id: str) -> HttpResponse:
    target, scope = _scope(request, slug)
    if scope is None:
        raise Http404
    evidence = _summarised(target, scope)["evidence"]
    if evidence is None:
        return redirect(reverse("observations:signals", args=[slug]) + scope.query)
    return _signal_page(request, target, evidence, signal_id)


def journey_list(request: SignedInRequest, slug: str) -> HttpResponse:
    target, scope = _scope(request, slug)
    if scope is None:
        return redirect("observations:overview", slug)
    cohort, now = scope.cohort, timezone.now()
    page = Paginator(range(cohort.session_count), PAGE_SIZE).get_page(request.GET.get("page"))
    newest = cohort.sessions.order_by("-last_ms", "-pk")[page.start_index() - 1 : page.end_index()]
    visits = [timelines.visit(s, now) for s in summaries.summaries(newest, cohort.study.tasks)]
    context = {**_frame(target, scope), "page": page, "visits": visits}
    return render(request, "observations/journeys.html", context)


def journey_detail(request: SignedInRequest, slug: str, journey_id: str) -> HttpResponse:
    target = get_target(slug)
    sessions = Session.objects.filter(cohort__study__target=target, journey=journey_id)
    cohort = get_object_or_404(sessions.select_related("cohort__study")).cohort
    [(summary, events)] = summaries.with_events(sessions, cohort.study.tasks)
    entries = Paginator(timelines.timeline(events), TIMELINE_SIZE)
    context = {
        "target": target,
        "cohort": cohort,
        "visit": timelines.visit(summary, timezone.now()),
        "page": entries.get_page(request.GET.get("page")),
    }
    return render(request, "observations/journey.html", context)


@require_POST
def build(request: SignedInRequest, slug: str) -> HttpResponse:
    version, source = request.POST.get("app_version"), request.POST.get("source")
    cohort = tasks.start_build(request.user, get_target(slug), version, source)
    request.session["awaits_pack"] = True
    return redirect(reverse("observations:packs", args=[slug]) + workspace.query_for(cohort))


def pack_list(request: SignedInRequest, slug: str) -> HttpResponse:
    target, scope = _scope(request, slug)
    if scope is None:
        return redirect("observations:overview", slug)
    context = _frame(target, scope)
    if request.session.pop("awaits_pack", False) and (job := context["build"]) and job.result_url:
        return redirect(job.result_url)  # It finished before its progress could be shown.
    context["page"] = Paginator(target.packs.light(), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "observations/packs.html", context)


def pack_detail(request: SignedInRequest, slug: str, pack_id: str) -> HttpResponse:
    pack, now = _pack(slug, pack_id), timezone.now()
    context = {
        "target": pack.target,
        "pack": pack,
        "evidence": pack.outline,
        "leading": leading(pack.outline.signals),
        "quality": judge_quality(pack.outline, now),
        "has_grown": packs.has_grown(pack, now=now),
    }
    return render(request, "observations/pack.html", context)


def pack_signal(request: SignedInRequest, slug: str, pack_id: str, signal_id: str) -> HttpResponse:
    """A signal as the pack recorded it, for whatever cites it."""
    pack = _pack(slug, pack_id)
    return _signal_page(request, pack.target, pack.outline, signal_id, pack)


def pack_document(request: SignedInRequest, slug: str, pack_id: str) -> HttpResponse:
    """The exact bytes that were hashed."""
    pack = _pack(slug, pack_id)
    disposition = {"Content-Disposition": f'attachment; filename="evidence-{pack.hash[:12]}.json"'}
    return HttpResponse(pack.canonical, content_type="application/json", headers=disposition)


def _scope(request: SignedInRequest, slug: str) -> tuple[Target, Scope | None]:
    target = get_target(slug)
    wanted = request.GET.get("class", ""), request.GET.get("version", "")
    return target, workspace.scope_of(target, *wanted)


def _pack(slug: str, pack_id: str) -> EvidencePack:
    return get_object_or_404(get_target(slug).packs.defer("canonical"), public_id=pack_id)


def _frame(target: Target, scope: Scope) -> dict[str, Any]:
    return {"target": target, "scope": scope, "build": tasks.last_build(scope.cohort)}


def _summarised(target: Target, scope: Scope) -> dict[str, Any]:
    summary, job = tasks.overview_now(scope.cohort, now=timezone.now())
    evidence = summary.evidence if summary else None
    behind = scope.cohort.event_count - evidence.events if evidence else 0
    return {**_frame(target, scope), "evidence": evidence, "refresh": job, "behind": behind}


def _arrivals(scope: Scope, *, seen: int) -> dict[str, Any]:
    now = timezone.now()
    return {
        "scope": scope,
        "seen": seen,
        "new_events": max(0, scope.cohort.event_count - seen),
        "active": workspace.active_sessions(scope.cohort, now),
        "active_elsewhere": workspace.active_sessions(scope.measured_elsewhere, now),
    }


def _signal_page(
    request: SignedInRequest,
    target: Target,
    evidence: Evidence,
    signal_id: str,
    pack: EvidencePack | None = None,
) -> HttpResponse:
    signal = evidence.signal(signal_id)
    if signal is None:
        raise Http404
    examples = Session.objects.filter(cohort__study__target=target, journey__in=signal.examples)
    sessions = summaries.with_events(examples, evidence.task_definitions)
    visits = [timelines.visit(summary, timezone.now()) for summary, _ in sessions]
    context = {
        "target": target,
        "pack": pack,
        "evidence": evidence,
        "signal": signal,
        "visits": visits,
    }
    return render(request, "observations/signal.html", context)
