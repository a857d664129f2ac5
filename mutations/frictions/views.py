from collections import Counter
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from darwin_site.access.http import SignedInRequest, role_required
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.core.concurrency import require_as_shown, saving
from darwin_site.errors import Refusal
from darwin_site.jobs.models import Job
from darwin_site.lib.responses import page_of
from mutations.frictions import descriptions, queries, recurrence, services
from mutations.frictions.models import MAX_TEXT, Entry, Friction, State
from mutations.frictions.queries import Found
from mutations.observations.labels.services import Labels
from mutations.observations.queries import journeys, trends
from mutations.observations.queries.scope import Scope
from mutations.observations.queries.selection import SelectedRows, Selection
from mutations.observations.views.frame import (
    View,
    back_to,
    download,
    missing,
    scoped,
    summarised,
)
from mutations.targets.access import get_target

ALL = "all"
NOBODY = "(none)"


@scoped
def friction_list(request: SignedInRequest, scope: Scope) -> HttpResponse:
    context = summarised(scope)
    if evidence := context["evidence"]:
        every = queries.listed(context["target"], evidence)
        owned, state = _of_owner(request, every), _state_in(request)
        counts = Counter(found.row.state for found in owned)
        context |= {
            "page": page_of(request, _in_state(state, owned)),
            "has_any": bool(every),
            "state": state,
            "states": [(*each, counts[each[0]]) for each in State.choices]
            + [(ALL, "All", len(owned))],
            "owner": request.GET.get("owner", ""),
            "owners": sorted({str(found.row.owner) for found in every if found.row.owner}),
            "nobody": NOBODY,
        }
    return render(request, "frictions/list.html", context)


@scoped
def friction_export(request: SignedInRequest, scope: Scope) -> HttpResponseBase:
    context = summarised(scope)
    target, evidence = context["target"], context["evidence"]
    if not evidence:
        return back_to("frictions:list", request, target.slug)
    chosen = _in_state(_state_in(request), _of_owner(request, queries.listed(target, evidence)))
    reach = queries.reach_of(context["rows"], chosen)
    return download(scope, "frictions", descriptions.rows(chosen, reach, Labels(target)))


@scoped
def friction_detail(request: SignedInRequest, scope: Scope, friction_id: str) -> HttpResponse:
    """At a signal's id, it shows that signal's figures in place of the costliest's."""
    context = summarised(scope)
    target, rows, evidence = context["target"], context["rows"], context["evidence"]
    if not (found := evidence and queries.find(target, evidence, friction_id)):
        return missing(request, context, "Friction")
    signal = next((one for one in found.signals if one.id == friction_id), found.lead)
    if found.is_seen:
        context |= {
            "signal": signal,
            "reach": queries.reach_of(rows, [found])[found.id],
            "trend": trends.of_signal(rows, signal, scope.breakdown),
            "visits": journeys.named(rows, signal.examples),
        }
    labels, whole = Labels(target), Selection(scope.selection.source)
    every_row = SelectedRows(rows.folder, rows.definitions, whole, rows.now_ms, rows.first_rows)
    context |= {
        "found": found,
        "friction": found.row,
        "course": recurrence.course(every_row, found.row),
        "title": descriptions.title(found.lead, labels),
        "markdown": descriptions.as_markdown(found, labels),
        "owners": queries.possible_owners(target),
        "webhooks": target.webhooks.defer("encrypted_url"),
        "filing_blocker": services.filing_blocker(target),
        "max_text": MAX_TEXT,
    }
    return render(request, "frictions/detail.html", context | _history(found.row))


def _press(view: Callable[[SignedInRequest, Found], None]) -> View:
    """Give the view its friction, and then go back to that friction's page."""

    @role_required(Role.OPERATOR)
    @require_POST
    @wraps(view)
    def pressed(request: SignedInRequest, slug: str, friction_id: str) -> HttpResponseBase:
        target = get_target(request, slug)
        found = queries.get_friction(target, friction_id, now=timezone.now(), query=request.GET)
        view(request, found)
        return back_to("frictions:detail", request, slug, found.id)

    return pressed


@_press
def set_state(request: SignedInRequest, found: Found) -> None:
    if (state := request.POST.get("state")) not in State.values:
        raise Refusal("unknown_state", f"The state is one of: {', '.join(State.values)}.")
    with saving(request):
        require_as_shown(request, "The friction's state", services.locked(found).state)
        reason = request.POST.get("reason", "")
        services.set_state(request.user, found, State(state), reason=reason, now=timezone.now())


@_press
def assign(request: SignedInRequest, found: Found) -> None:
    people: dict[str, User | None] = {"": None}
    people |= {user.public_id: user for user in queries.possible_owners(found.row.target)}
    if (chosen := request.POST.get("owner", "")) not in people:
        raise Refusal("cannot_own", "That person cannot see this target. Choose somebody else.")
    with saving(request):
        require_as_shown(request, "The friction's owner", services.locked(found).owner_id)
        services.assign(request.user, found, people[chosen])


@_press
def comment(request: SignedInRequest, found: Found) -> None:
    services.comment(request.user, found, request.POST.get("text", "").replace("\r\n", "\n"))


@_press
def file_issue(request: SignedInRequest, found: Found) -> None:
    if not services.request_issue(request.user, found, now=timezone.now()):
        messages.info(request, "It has an issue already, so no other was filed.")


@_press
def send(request: SignedInRequest, found: Found) -> None:
    services.send(request.user, found, request.POST.get("webhook", ""), now=timezone.now())
    messages.success(request, "It is on its way. The history says so if it fails.")


@role_required(Role.OPERATOR)
@require_POST
def delete_comment(request: SignedInRequest, slug: str, comment_id: str) -> HttpResponse:
    entries = Entry.objects.filter(friction__target=get_target(request, slug))
    entry = get_object_or_404(entries, public_id=comment_id)
    services.delete_comment(request.user, entry)
    return redirect(entry.friction)


def _history(row: Friction) -> dict[str, Any]:
    if not row.pk:
        return {}
    entries = list(row.history.select_related("author", "change__manifest", "change__target"))
    jobs = {job.key: job for job in Job.objects.filter(key__in={one.job_key for one in entries})}
    return {
        "history": [(entry, jobs.get(entry.job_key)) for entry in entries],
        "filing": None if row.issue_url else Job.objects.newest(services.filing_key(row)),
    }


def _state_in(request: SignedInRequest) -> str:
    known = (*State.values, ALL)
    if (state := request.GET.get("state") or State.OPEN.value) not in known:
        raise Refusal("invalid_filter", f"The state is one of: {', '.join(known)}.")
    return state


def _in_state(state: str, frictions: list[Found]) -> list[Found]:
    return [found for found in frictions if state in (ALL, found.state)]


def _of_owner(request: SignedInRequest, frictions: list[Found]) -> list[Found]:
    owner = request.GET.get("owner", "")
    return [found for found in frictions if owner in ("", str(found.row.owner or NOBODY))]
