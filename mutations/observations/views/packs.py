from typing import Any

from django.http import FileResponse, Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from darwin_site.access.http import SignedInRequest
from darwin_site.lib import responses
from darwin_site.lib.responses import page_of
from mutations.observations import packs, tasks
from mutations.observations.models import EvidencePack
from mutations.observations.queries import journeys, reports, scope
from mutations.observations.queries.selection import Selection
from mutations.observations.rules.evidence import SOURCE_OF_CLASS, FiguresFile
from mutations.observations.rules.quality import judge_quality
from mutations.observations.store import figures
from mutations.observations.views.frame import context_of, load
from mutations.targets.access import get_target


@require_POST
def build(request: SignedInRequest, slug: str) -> HttpResponse:
    version, source = request.POST.get("app_version"), request.POST.get("source")
    cohort = tasks.start_build(request.user, get_target(request, slug), version, source)
    request.session["awaits_pack"] = True
    return redirect(reverse("observations:packs", args=[slug]) + scope.query_for(cohort))


def pack_list(request: SignedInRequest, slug: str) -> HttpResponse:
    """Packs outlive their events, so this page needs none."""
    target, scope = load(request, slug)
    context: dict[str, Any] = context_of(scope) if scope else {"target": target}
    job = context.get("build")
    if request.session.pop("awaits_pack", False) and job and job.result_url:
        return redirect(job.result_url)  # It finished before its progress could be shown.
    context["page"] = page_of(request, target.packs.light())
    return render(request, "observations/packs.html", context)


def pack_detail(request: SignedInRequest, slug: str, pack_id: str) -> HttpResponse:
    pack, now = _pack(request, slug, pack_id), timezone.now()
    context = {
        "target": pack.target,
        "pack": pack,
        "evidence": pack.outline,
        "quality": judge_quality(pack.outline, now),
        "has_grown": packs.has_grown(pack, now=now),
        "is_outdated": packs.is_outdated(pack, now=now),
    }
    return render(request, "observations/pack.html", context)


def pack_signal(request: SignedInRequest, slug: str, pack_id: str, signal_id: str) -> HttpResponse:
    """A signal as the pack recorded it, for whatever cites it."""
    pack = _pack(request, slug, pack_id)
    if not (signal := pack.outline.signal(signal_id)):
        raise Http404
    now, source = timezone.now(), SOURCE_OF_CLASS[pack.evidence_class]
    summary, _ = tasks.summary_now(pack.target.study, source, now=now)
    selection = Selection(source, tuple(sorted(pack.outline.versions)))
    rows = reports.rows_of(summary, selection, now) if summary else None
    context = {
        "target": pack.target,
        "pack": pack,
        "evidence": pack.outline,
        "signal": signal,
        "is_outdated": packs.is_outdated(pack, now=now),
        "visits": journeys.named(rows, signal.examples) if rows else [],
    }
    return render(request, "observations/signal.html", context)


def pack_document(request: SignedInRequest, slug: str, pack_id: str) -> HttpResponse:
    """The exact bytes that were hashed, unless the pack has been redacted since."""
    pack = _pack(request, slug, pack_id)
    return responses.download(pack.canonical, f"evidence-{pack.hash[:12]}.json", "application/json")


def pack_figures(request: SignedInRequest, slug: str, pack_id: str) -> FileResponse:
    pack = _pack(request, slug, pack_id)
    if not isinstance(named := pack.outline.figures, FiguresFile):
        raise Http404
    file = figures.verified(figures.folder_of(pack.target), named)
    name = f"figures-{named.hash[:12]}{figures.SUFFIX}"
    return FileResponse(file, as_attachment=True, filename=name)


def _pack(request: SignedInRequest, slug: str, pack_id: str) -> EvidencePack:
    return get_object_or_404(get_target(request, slug).packs.defer("canonical"), public_id=pack_id)
