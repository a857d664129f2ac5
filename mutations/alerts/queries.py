"""Some days of a target in a few figures, for the home page and the weekly digest."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta

from django.db.models import Q, QuerySet

from mutations.alerts.models import Alert
from mutations.alerts.rules.reports import NamedFriction, Outlook, TaskRates, Week
from mutations.alerts.rules.shares import Share
from mutations.frictions import queries as frictions
from mutations.frictions.models import State
from mutations.frictions.queries import Found
from mutations.observations.labels.services import Labels
from mutations.observations.queries import reports, trends
from mutations.observations.queries.cohorts import PageCohort
from mutations.observations.queries.deployments import arrivals
from mutations.observations.queries.selection import SelectedRows
from mutations.observations.rules import catalogue
from mutations.observations.rules.evidence import TaskSummary
from mutations.targets.models import Target

WEEK = timedelta(days=7)
FRICTIONS_KEPT = 10
"""More than a page shows, since some may be closed before the next check."""


def named(found: Found, labels: Labels) -> NamedFriction:
    lead = found.lead
    sentence = catalogue.behaviour(lead, labels.on(lead.route, lead.target or ""))
    return NamedFriction(id=found.id, sentence=sentence, cost=catalogue.cost(lead))


def outlook(target: Target, rows: SelectedRows, cohort: PageCohort) -> Outlook | None:
    """None if those days have no session."""
    evidence, earlier = reports.outline(rows, cohort), rows.before()
    if not (evidence.sessions and rows.since):
        return None
    before = {t.id: t for t in reports.outline(earlier, cohort).tasks} if earlier else {}
    tasks = [
        TaskRates(
            id=task.id,
            now=_share(task),
            before=_share(before[task.id]) if task.id in before else None,
            days=list(trends.of_task(rows, task.id).points),
        )
        for task in sorted(evidence.tasks, key=lambda task: -task.rated.attempts)
        if task.rated.attempts
    ]
    costliest = frictions.open_first(frictions.ranked(target, evidence), FRICTIONS_KEPT)
    return Outlook(
        evidence_class=evidence.evidence_class,
        since=rows.since,
        until=rows.until,
        sessions=evidence.sessions,
        tasks=tasks,
        frictions=_named(target, costliest),
    )


def week(target: Target, rows: SelectedRows, cohort: PageCohort) -> Week | None:
    """`rows` are of one week."""
    if not (seen := outlook(target, rows, cohort)):
        return None
    new, earlier = [], rows.before()
    if earlier and (before := reports.outline(earlier, cohort)).sessions:
        known = {signal.id for signal in before.signals}
        new = [
            found
            for found in frictions.ranked(target, reports.outline(rows, cohort))
            if found.is_costly and known.isdisjoint(signal.id for signal in found.problem.own)
        ]
    stored = target.frictions.filter(evidence_class=seen.evidence_class)
    days = _moments(seen.since)
    fixed = stored.filter(state=State.FIXED, closed_at__range=days)
    returned = stored.filter(returned_at__range=days).exclude(key__in=[one.id for one in new])
    return Week(
        **dict(seen),
        fixed=_named(target, [frictions.remembered(row) for row in fixed]),
        returned=_named(target, [frictions.remembered(row) for row in returned]),
        new=_named(target, new),
        deployments=len(arrivals(target, rows, seen.since, seen.until)),
    )


def alerts_of_week(target: Target, monday: date) -> QuerySet[Alert]:
    days = _moments(monday)
    return target.alerts.filter(Q(created_at__range=days) | Q(ended_at__range=days))


def _moments(monday: date) -> tuple[datetime, datetime]:
    start = datetime.combine(monday, time(), UTC)
    return start, start + WEEK


def _named(target: Target, some: Sequence[Found]) -> list[NamedFriction]:
    labels = Labels(target)
    return [named(found, labels) for found in some[:FRICTIONS_KEPT]]


def _share(task: TaskSummary) -> Share:
    return Share(task.rated.successes, task.rated.attempts)
