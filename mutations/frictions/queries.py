"""Frictions as people see them: the problems in some evidence, with what was done about each."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from darwin_site.access.actors import sees
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.errors import NotFound
from mutations.frictions import rules
from mutations.frictions.models import Friction, State
from mutations.frictions.rules import Problem
from mutations.observations import tasks
from mutations.observations.queries import prevalence, reports
from mutations.observations.queries.prevalence import Reach
from mutations.observations.queries.scope import scope_of
from mutations.observations.queries.selection import SelectedRows
from mutations.observations.rules.catalogue import is_costly, leading
from mutations.observations.rules.evidence import Evidence, Signal
from mutations.targets.models import Target


@dataclass(frozen=True)
class Found:
    """One friction in one class of evidence."""

    problem: Problem
    row: Friction
    """Unsaved, and open, if nobody has touched it."""
    is_seen: bool = True
    """False when the evidence no longer shows it. Its signals are then those last stored."""
    days: str = ""
    """Those that its figures cover, in words."""
    explained_by: "Found | None" = None
    """For one that is not seen by itself, the friction among whose signals it now is."""

    @property
    def id(self) -> str:
        return self.problem.id

    @property
    def lead(self) -> Signal:
        return self.problem.lead

    @property
    def signals(self) -> tuple[Signal, ...]:
        return self.problem.signals

    @property
    def state(self) -> State:
        return State(self.row.state)

    @property
    def is_costly(self) -> bool:
        return self.is_seen and is_costly(self.lead)

    def get_absolute_url(self) -> str:
        return self.row.get_absolute_url()


def ranked(target: Target, evidence: Evidence) -> list[Found]:
    """All that a page's or a pack's evidence shows, in every state, the costliest first."""
    own = {"target": target, "evidence_class": evidence.evidence_class}
    rows = {row.key: row for row in target.frictions.filter(**own).select_related("owner")}
    ends = evidence.first_event_at, evidence.last_event_at
    days = " to ".join(dict.fromkeys(f"{end.day} {end:%b %Y}" for end in ends))
    return [
        Found(problem, rows.get(problem.id) or Friction(**own, key=problem.id), days=days)
        for problem in rules.group(evidence.signals)
    ]


def listed(target: Target, evidence: Evidence) -> list[Found]:
    """Those that it shows, and then those that were acted on and are not seen in it."""
    seen = ranked(target, evidence)
    rest = target.frictions.filter(evidence_class=evidence.evidence_class).select_related("owner")
    ids = {found.id for found in seen}
    causes = {rules.friction_id(one): found for found in seen for one in found.problem.explained}
    unseen = (row for row in rest.order_by("-pk") if row.key not in ids)
    return seen + [remembered(row, causes.get(row.key)) for row in unseen]


def in_task(frictions: list[Found], task: str) -> list[Found]:
    """Those that its attempts meet, each with that task's cost."""
    return sorted(
        (
            replace(found, problem=replace(found.problem, own=own))
            for found in frictions
            if (own := tuple(signal for signal in found.problem.own if signal.task == task))
        ),
        key=lambda found: -(found.lead.interval or (0,))[0],
    )


def find(target: Target, evidence: Evidence, name: str) -> Found | None:
    """By its id or a signal's. One that was acted on is found even when it is no longer seen."""
    stored = target.frictions.filter(evidence_class=evidence.evidence_class)
    name = stored.filter(public_id=name).values_list("key", flat=True).first() or name
    seen = [found for found in ranked(target, evidence) if found.problem.answers_to(name)]
    if exact := next((found for found in seen if found.id == name), None):
        return exact
    if not seen and name.startswith("EV-"):
        row = next((row for row in stored if name in (one.id for one in row.signals)), None)
    else:
        row = stored.filter(key=name).first()
    cause = next(iter(seen), None)
    return remembered(row, cause) if row else cause


def remembered(row: Friction, explained_by: Found | None = None) -> Found:
    return Found(Problem(row.key, row.signals), row, is_seen=False, explained_by=explained_by)


def get_friction(
    target: Target, name: str, *, now: datetime, query: Mapping[str, Any] | None = None
) -> Found:
    """`query` has an address's parameters, such as `class`. Without it, as Observations opens."""
    evidence = evidence_of(target, query or {}, now)
    if evidence and (found := find(target, evidence, name)):
        return found
    raise NotFound("unknown_friction", f"These events of {target} show no such friction.")


def costliest_open(
    target: Target, *, now: datetime, limit: int = 5, query: Mapping[str, Any] | None = None
) -> list[Found]:
    evidence = evidence_of(target, query or {}, now)
    return open_first(ranked(target, evidence), limit) if evidence else []


def open_first(
    frictions: list[Found], limit: int = 5, states: Collection[State] = (State.OPEN,)
) -> list[Found]:
    """Of the open ones, the costly. If none is, the most widespread, and then the symptoms."""
    by_lead = {found.lead.id: found for found in frictions if found.state in states}
    return [by_lead[lead.id] for lead in leading([one.lead for one in by_lead.values()], limit)]


def evidence_of(target: Target, query: Mapping[str, Any], now: datetime) -> Evidence | None:
    """None before the first event, and while the first summary is being made."""
    if not (scope := scope_of(target, query)):
        return None
    summary, _ = tasks.summary_now(target.study, scope.cohort.source, now=now)
    rows = reports.rows_of(summary, scope.selection, now) if summary else None
    return reports.outline(rows, scope.cohort) if rows else None


def reach_of(rows: SelectedRows, frictions: Sequence[Found]) -> dict[str, Reach]:
    """By id, how many met each. Somebody who showed several of its signals counts once."""
    seen = [found for found in frictions if found.is_seen]
    several = [found.lead for found in seen if len(found.problem.own) > 1]
    counted = dict(zip((lead.id for lead in several), prevalence.reach(rows, several), strict=True))
    return {
        found.id: counted.get(found.lead.id) or Reach(found.lead.participants, found.lead.sessions)
        for found in seen
    }


def may_own(user: User, target: Target) -> bool:
    return user.is_active and user.has_role(Role.VIEWER) and sees(user, target)


def possible_owners(target: Target) -> list[User]:
    people = User.objects.order_by("username").prefetch_related("groups")
    return [user for user in people if may_own(user, target)]
