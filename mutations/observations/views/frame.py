"""What the workspace's pages share: a target, the chosen cohort and filter, and their evidence."""

from collections.abc import Callable, Iterable
from functools import cache, partial, wraps
from typing import Any

from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from darwin_site.access.http import SignedInRequest
from darwin_site.lib.files.tables import Row, as_csv
from darwin_site.lib.responses import streamed_download
from mutations.observations import tasks
from mutations.observations.queries import cohorts, reports
from mutations.observations.queries.scope import Scope, scope_of
from mutations.observations.queries.selection import SelectedRows
from mutations.targets.access import get_target
from mutations.targets.models import Target

View = Callable[..., HttpResponseBase]


def load(request: SignedInRequest, slug: str) -> tuple[Target, Scope | None]:
    target = get_target(request, slug)
    return target, scope_of(target, request.GET)


def scoped(view: View) -> View:
    """Give the view a `Scope` in place of the slug. A target with no events has only one page."""

    @wraps(view)
    def with_scope(request: SignedInRequest, slug: str, **kwargs: str) -> HttpResponseBase:
        _, scope = load(request, slug)
        return view(request, scope, **kwargs) if scope else redirect("observations:overview", slug)

    return with_scope


def context_of(scope: Scope) -> dict[str, Any]:
    return {
        "target": scope.cohort.study.target,
        "scope": scope,
        "build": tasks.last_build(scope.packable),
    }


def summarised(scope: Scope) -> dict[str, Any]:
    """`rows` and `evidence` are None while the job `refresh` makes the first summary."""
    target, source, now = scope.cohort.study.target, scope.cohort.source, timezone.now()
    summary, job = tasks.summary_now(scope.cohort.study, source, now=now)
    rows = reports.rows_of(summary, scope.selection, now) if summary else None
    earlier = rows.before() if rows else None
    return context_of(scope) | {
        "rows": rows,
        "rows_before": earlier,
        # Worked out only for the pages that show it.
        "before": earlier and cache(partial(reports.outline, earlier, scope.cohort)),
        "evidence": reports.outline(rows, scope.cohort) if rows else None,
        "refresh": job,
        "behind": max(0, cohorts.class_size(target, source) - summary.events) if summary else 0,
    }


def rows_now(scope: Scope) -> SelectedRows | None:
    """For a part of a page, which needs no evidence."""
    now = timezone.now()
    summary, _ = tasks.summary_now(scope.cohort.study, scope.cohort.source, now=now)
    return reports.rows_of(summary, scope.selection, now) if summary else None


def download(scope: Scope, name: str, rows: Iterable[Row]) -> StreamingHttpResponse:
    filename = f"{scope.cohort.study.target.slug}-{scope.cohort.evidence_class}-{name}.csv"
    return streamed_download(as_csv(rows), filename, "text/csv; charset=utf-8")


def back_to(page: str, request: SignedInRequest, *arguments: str) -> HttpResponseBase:
    """Go to a page of the workspace, with the same filters."""
    name = page if ":" in page else f"observations:{page}"
    return redirect(reverse(name, args=arguments, query=request.GET))


def missing(request: SignedInRequest, context: dict[str, Any], what: str) -> HttpResponse:
    """A signal or task that these events do not show, or that is still being counted."""
    status = 404 if context["evidence"] else 200
    return render(request, "observations/missing.html", context | {"what": what}, status=status)
