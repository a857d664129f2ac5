from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from darwin_site.access.http import SignedInRequest
from mutations.genome import record, tasks
from mutations.targets.views import get_target

PAGE_SIZE = 30
HISTORY_SHOWN = 20


def timeline(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(slug)
    page = Paginator(record.changes(target), PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"target": target, "page": page, "entries": [record.Entry.of(c) for c in page]}
    return render(request, "genome/timeline.html", context)


def entry(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    target = get_target(slug)
    if rollback := target.executions.filter(public_id=execution_id, reverts__isnull=False).first():
        assert rollback.reverts
        return redirect("genome:entry", slug, rollback.reverts.public_id)
    execution = get_object_or_404(record.changes(target), public_id=execution_id)
    packs = target.packs.light()
    found = record.Entry.of(execution)
    outcome = found.outcome
    context = {
        "target": target,
        "entry": found,
        "execution": execution,
        "outcome": outcome,
        "job": tasks.last_job(execution) if found.is_retained else None,
        "evidence": packs.filter(hash=execution.manifest.contents.evidence_hash).first(),
        "baseline_pack": outcome and packs.filter(pk=outcome.baseline_pack_id or 0).first(),
        "evolved_pack": outcome and packs.filter(pk=outcome.evolved_pack_id or 0).first(),
        "round": execution.rounds.defer("patch").first(),
        "rollback": execution.rollbacks.live().first(),
        "history": execution.outcomes.shown()[:HISTORY_SHOWN],
    }
    return render(request, "genome/entry.html", context)


@require_POST
def measure(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution = get_object_or_404(get_target(slug).executions, public_id=execution_id)
    tasks.start_measuring(request.user, execution)
    return redirect("genome:entry", slug, execution_id)
