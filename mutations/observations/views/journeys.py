from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from darwin_site.access.http import SignedInRequest
from darwin_site.lib.responses import page_of
from mutations.observations.ingest import recordings
from mutations.observations.journeys import read_journey
from mutations.observations.queries import funnels, journeys, trends
from mutations.observations.queries.journeys import JourneyFilter, Journeys
from mutations.observations.queries.scope import Scope
from mutations.observations.rules.evidence import Evidence, Signal
from mutations.observations.rules.recordings import TOOLS
from mutations.observations.views import exports
from mutations.observations.views.frame import back_to, download, scoped, summarised
from mutations.targets.access import get_target

TIMELINE_SIZE = 500
SIGNAL_CHOICES = 50
OUTCOMES = {
    "success": "Succeeded",
    "abandoned": "Abandoned",
    journeys.LATER: "Finished in a later visit",
    "failed": "Failed",
    "finished": "Finished either way",
    "open": "Still open",
    "unknown": "Outcome unknown",
}
COUNTED = {
    "rated": "Counted in rates",
    "recent": "Too recent for rates",
    "capped": "Beyond a participant's cap",
}


@scoped
def journey_list(request: SignedInRequest, scope: Scope) -> HttpResponse:
    selection, context = JourneyFilter.parse(request.GET), summarised(scope)
    context |= {
        "selection": selection,
        "outcomes": OUTCOMES,
        "outcome": OUTCOMES.get(selection.outcome),
        "counted": COUNTED.get(selection.counted),
    }
    if evidence := context["evidence"]:
        signals = [s for s in evidence.signals if selection.task in ("", s.task)]
        found = Journeys(context["rows"], evidence, selection)
        page = page_of(request, found)  # type: ignore[arg-type]
        context |= {
            "signals": signals[:SIGNAL_CHOICES],
            "chosen": evidence.signal(selection.signal),
            "like": evidence.signal(selection.like),
            "totals": _totals(evidence, selection),
            "page": page,
            "visits": list(page),
            "attempts": found.attempts,
        }
        if selection.stage or selection.furthest:
            labels = funnels.stage_labels(funnels.definition(context["rows"], selection.task))
            named = {str(number): label for number, label in enumerate(labels) if selection.task}
            for name in ("stage", "furthest"):
                context[name] = named.get(getattr(selection, name))
        if selection.path:
            context["path"] = trends.path_named(context["rows"], selection.task, selection.path)
    return render(request, "observations/journeys.html", context)


def _totals(evidence: Evidence, selection: JourneyFilter) -> Evidence | Signal | None:
    """What has counted this list's participants and events, if it is whole or a signal's."""
    if not selection.parameters:
        return evidence
    signal = evidence.signal(selection.signal)
    return (
        signal
        if signal and selection == JourneyFilter(signal.task or "", signal=signal.id)
        else None
    )


@scoped
def journey_export(request: SignedInRequest, scope: Scope) -> HttpResponseBase:
    cohort, context = scope.cohort, summarised(scope)
    if not context["evidence"]:
        return back_to("journeys", request, cohort.study.target.slug)
    found = Journeys(context["rows"], context["evidence"], JourneyFilter.parse(request.GET))
    rows = exports.journey_rows(found, cohort.evidence_class, cohort.app_version)
    return download(scope, "journeys", rows)


def journey_detail(request: SignedInRequest, slug: str, journey_id: str) -> HttpResponse:
    target, whole = get_target(request, slug), bool(request.GET.get("all"))
    if not (journey := read_journey(target, journey_id, now=timezone.now(), whole=whole)):
        raise Http404
    named, selection, story = journey.part, journey.selection, journey.story
    cohort = get_object_or_404(
        target.study.cohorts, source=named.source, app_version=named.app_version
    )
    context = {
        "target": target,
        "scope": Scope(cohort, cohort, [cohort], None, selection.narrowed_by(request.GET)),
        "visit": journey.line,
        "also_under": [
            version for version in selection.versions or () if version != named.app_version
        ],
        "version_inferred": named.version_inferred,
        "replays": recordings.links(target, journey_id),
        "replay_tool": TOOLS.get(target.replay_tool),
        "story": story,
        "whole": whole,
        "events": journey.events,
        "page": page_of(request, story.steps, TIMELINE_SIZE),
    }
    return render(request, "observations/journey.html", context)
