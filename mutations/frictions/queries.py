"""Frictions as people see them: the problems in some evidence, with what was done about each."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from darwin_site.errors import NotFound
from mutations.frictions import rules
from mutations.frictions.models import Friction, State
from mutations.frictions.rules import Problem
from mutations.observations import tasks
from mutations.observations.queries import reports
from mutations.observations.queries.scope import scope_of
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
    return [
        Found(problem, rows.get(problem.id) or Friction(**own, key=problem.id))
        for problem in rules.group(evidence.signals)
    ]


def find(target: Target, evidence: Evidence, name: str) -> Found | None:
    """By its id or a signal's. One that was acted on is found even when it is no longer seen."""
    seen = [found for found in ranked(target, evidence) if found.problem.answers_to(name)]
    if exact := next((found for found in seen if found.id == name), None):
        return exact
    stored = target.frictions.filter(evidence_class=evidence.evidence_class)
    if not seen and name.startswith("EV-"):
        row = next((row for row in stored if name in (one.id for one in row.signals)), None)
    else:
        row = stored.filter(key=name).first()
    return remembered(row) if row else next(iter(seen), None)


def remembered(row: Friction) -> Found:
    return Found(Problem(row.key, row.signals), row, is_seen=False)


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


def open_first(frictions: list[Found], limit: int = 5) -> list[Found]:
    """Of the open ones, the costly. If none is, the most widespread, and then the symptoms."""
    by_lead = {found.lead.id: found for found in frictions if found.state == State.OPEN}
    return [by_lead[lead.id] for lead in leading([one.lead for one in by_lead.values()], limit)]


def evidence_of(target: Target, query: Mapping[str, Any], now: datetime) -> Evidence | None:
    """None before the first event, and while the first summary is being made."""
    if not (scope := scope_of(target, query)):
        return None
    summary, _ = tasks.summary_now(target.study, scope.cohort.source, now=now)
    rows = reports.rows_of(summary, scope.selection, now) if summary else None
    return reports.outline(rows, scope.cohort) if rows else None
