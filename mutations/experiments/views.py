from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from darwin_site.access.http import SignedInRequest
from darwin_site.errors import Refusal
from darwin_site.lib.responses import page_of
from mutations.experiments.forms import ComparisonForm
from mutations.observations.queries import funnels, reports
from mutations.observations.tasks import summary_now
from mutations.targets.access import get_target
from mutations.targets.models import Target


def experiment_list(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(request, slug)
    context = {"target": target, "page": page_of(request, target.experiments.all())}
    return render(request, "experiments/list.html", context)


def detail(request: SignedInRequest, slug: str, experiment_id: str) -> HttpResponse:
    target = get_target(request, slug)
    experiment = get_object_or_404(target.experiments, public_id=experiment_id)
    return render(request, "experiments/detail.html", {"target": target, "experiment": experiment})


def compare(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(request, slug)
    form = ComparisonForm(request.GET or None)
    context = {"target": target, "form": form}
    if form.is_valid():
        try:
            context |= _compared(target, **form.cleaned_data)
        except Refusal as refusal:
            form.add_error(None, refusal.message)
    return render(request, "experiments/compare.html", context)


def _compared(target: Target, *, since: Any, until: Any, **asked: Any) -> dict[str, Any]:
    from mutations.experiments import analysis  # NumPy is slow to load

    now, selection = timezone.now(), funnels.selection_asked(target, since=since, until=until)
    summary, job = summary_now(target.study, selection.source, now=now)
    rows = summary and reports.rows_of(summary, selection, now)
    return {"job": job, "result": rows and analysis.compare(target, rows, **asked)}
