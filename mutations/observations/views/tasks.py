from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render

from darwin_site.access.http import SignedInRequest
from mutations.observations.queries import funnels, trends
from mutations.observations.queries.scope import Scope
from mutations.observations.views import exports
from mutations.observations.views.frame import (
    back_to,
    download,
    missing,
    rows_now,
    scoped,
    summarised,
)

NOTABLY_LATER = 0.1
"""A window is advised once those who finish in a later visit are this share of the successes."""


@scoped
def task_list(request: SignedInRequest, scope: Scope) -> HttpResponse:
    context = summarised(scope)
    if evidence := context["evidence"]:
        context["tasks"] = [(task, evidence.definition(task.id)) for task in evidence.tasks]
    return render(request, "observations/tasks.html", context)


@scoped
def task_detail(request: SignedInRequest, scope: Scope, task_id: str) -> HttpResponse:
    context = summarised(scope)
    evidence = context["evidence"]
    task = evidence and next((task for task in evidence.tasks if task.id == task_id), None)
    if not task:
        return missing(request, context, "Task")
    rows, breakdown, definition = context["rows"], scope.breakdown, evidence.definition(task_id)
    paths = trends.paths(rows, task_id, breakdown)
    context |= {
        "task": task,
        "definition": definition,
        "paths": paths,
        "on_paths": sum(path.attempts for path in paths),
        "trend": trends.of_task(rows, task_id, breakdown),
        "needs_a_window": task.finished_later > NOTABLY_LATER * task.successes,
    }
    if breakdown and (definition.steps or definition.window_ms or task.value):
        context["groups"] = funnels.funnel(rows, task_id, breakdown.by, limit=breakdown.limit)
    return render(request, "observations/task.html", context)


@scoped
def task_export(request: SignedInRequest, scope: Scope) -> HttpResponseBase:
    if evidence := summarised(scope)["evidence"]:
        return download(scope, "tasks", exports.task_rows(evidence))
    return back_to("tasks", request, scope.cohort.study.target.slug)


@scoped
def funnel_export(request: SignedInRequest, scope: Scope, task_id: str) -> HttpResponseBase:
    if not (rows := rows_now(scope)):
        return back_to("task", request, scope.cohort.study.target.slug, task_id)
    by = scope.breakdown.by if scope.breakdown else ""
    groups = funnels.funnel(rows, task_id, by)
    lines = exports.funnel_rows(funnels.definition(rows, task_id), by, groups, scope.cohort)
    return download(scope, "funnel", lines)
