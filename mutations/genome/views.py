from collections.abc import Iterable

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from darwin_site.access.http import SignedInRequest
from darwin_site.lib.responses import page_of, streamed_download
from mutations.delivery.models import Execution
from mutations.genome import exports, queries, tasks
from mutations.genome.charts import chart_of
from mutations.genome.forms import PairForm
from mutations.genome.queries import forecast
from mutations.genome.rules.fitness import HORIZON_DAYS, MIN_PARTICIPANTS
from mutations.genome.services import comparisons
from mutations.guards.reports import latest_trials
from mutations.targets.access import get_target
from mutations.targets.models import Target

PAGE_SIZE = 30
LOOKS_SHOWN = 30
FORMATS = {
    "json": (exports.as_json, "application/json"),
    "md": (exports.as_markdown, "text/markdown; charset=utf-8"),
}


def timeline(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(request, slug)
    page = page_of(request, queries.changes(target).once_each(), PAGE_SIZE)
    entries = [queries.TimelineEntry.of(change) for change in page]
    context = {"target": target, "page": page, "entries": entries, "chart": chart_of(entries)}
    return render(request, "genome/timeline.html", context)


def entry(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    target = get_target(request, slug)
    if rollback := target.executions.filter(public_id=execution_id, reverts__isnull=False).first():
        assert rollback.reverts
        return redirect("genome:entry", slug, rollback.reverts.public_id)
    execution = get_object_or_404(queries.changes(target), public_id=execution_id)
    found = queries.TimelineEntry.of(execution)
    context = {
        "target": target,
        "entry": found,
        "execution": execution,
        "outcome": found.outcome,
        "report": found.report(),
        "job": tasks.last_measurement_job(execution) if found.is_retained else None,
        "evidence": target.packs.light().get(pk=execution.manifest.analysis.pack_id),
        "round": execution.rounds.defer("patch").first(),
        "sheets": latest_trials(execution),
        "rollback": execution.rollbacks.live().first(),
        "looks": queries.looks(list(found.measurements()[:LOOKS_SHOWN])),
    }
    return render(request, "genome/entry.html", context)


@require_POST
def measure(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution = get_object_or_404(get_target(request, slug).executions, public_id=execution_id)
    tasks.start_measuring(request.user, execution)
    return redirect("genome:entry", slug, execution_id)


def compare(request: SignedInRequest, slug: str) -> HttpResponse:
    """Anybody may read a comparison of packs that exist. Posting builds them afresh."""
    target = get_target(request, slug)
    form = PairForm(request.POST or request.GET or None, target)
    context: dict[str, object] = {"target": target, "form": form}
    if form.is_valid():
        pair = form.pair()
        if request.method == "POST":
            tasks.start_comparing(request.user, target, pair)
            return redirect(reverse("genome:compare", args=[slug], query=form.cleaned_data))
        job = tasks.last_comparison_job(target, pair)
        now, is_building = timezone.now(), job and job.is_active
        comparison = None if is_building else comparisons.latest_report(target, pair, now=now)
        context |= {"pair": pair, "job": job, "comparison": comparison}
    return render(request, "genome/compare.html", context)


def export_record(request: SignedInRequest, slug: str, extension: str) -> StreamingHttpResponse:
    target = get_target(request, slug)
    changes = queries.changes(target).once_each().iterator(chunk_size=PAGE_SIZE)
    return _download(request, target, changes, f"{slug}-genome", extension)


def export_entry(
    request: SignedInRequest, slug: str, execution_id: str, extension: str
) -> StreamingHttpResponse:
    target = get_target(request, slug)
    change = get_object_or_404(queries.changes(target), public_id=execution_id)
    return _download(request, target, [change], f"{slug}-{execution_id}", extension)


def forecast_card(request: SignedInRequest, slug: str, pack_id: str) -> HttpResponse:
    pack = get_object_or_404(get_target(request, slug).packs.light(), public_id=pack_id)
    context = {
        "pack": pack,
        "forecast": forecast(pack, now=timezone.now()),
        "horizon": HORIZON_DAYS,
        "minimum": MIN_PARTICIPANTS,
    }
    return render(request, "genome/_forecast.html", context)


def _download(
    request: HttpRequest, target: Target, changes: Iterable[Execution], name: str, extension: str
) -> StreamingHttpResponse:
    write, content_type = FORMATS[extension]
    chunks = write(target, map(queries.TimelineEntry.of, changes), request.build_absolute_uri)
    return streamed_download(chunks, f"{name}.{extension}", content_type)
