from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from darwin_site.access.http import SignedInRequest, role_required
from darwin_site.access.roles import Role
from darwin_site.errors import Refusal
from harness.pages.editor import Editor
from mutations.guards.drafts import contracts
from mutations.guards.drafts.paths import paths_of
from mutations.observations.views.frame import load, summarised


@role_required(Role.OPERATOR)
def paths(request: SignedInRequest, slug: str, task_id: str) -> HttpResponse:
    return render(request, "guards/paths.html", _read(request, slug, task_id))


@role_required(Role.OPERATOR)
def draft(request: SignedInRequest, slug: str, task_id: str, path_id: str) -> HttpResponse:
    """Nothing is stored until the operator saves it, through the harness's own editor."""
    context = _read(request, slug, task_id)
    offered = context["paths"].commonest if "paths" in context else []
    if not (path := next((each for each in offered if each.walk.id == path_id), None)):
        raise Refusal("path_gone", "That path is no longer among the commonest. Choose again.")
    site = context["target"].production_url
    document = contracts.draft(path.walk, path.controls, target=slug, task=task_id, site=site)
    context |= {"path": path, "editor": Editor(document=document)}
    return render(request, "guards/draft.html", context)


def _read(request: SignedInRequest, slug: str, task_id: str) -> dict[str, Any]:
    target, scope = load(request, slug)
    context = summarised(scope) if scope else {}
    overview = context.get("overview")
    if scope and overview and any(task.id == task_id for task in overview.evidence.tasks):
        context["paths"] = paths_of(scope, overview, task_id)
    return context | {"target": target, "task_id": task_id}
