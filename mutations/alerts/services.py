"""Checking a target, raising and ending its alerts, and writing its digest."""

from datetime import UTC, datetime, timedelta

from django.db import transaction

from darwin_site.access.actors import Actor, System, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.lib.hashing import digest
from mutations.alerts import queries
from mutations.alerts.models import Alert, Status, Watch
from mutations.alerts.rules.periods import HISTORY_MS, NEWS_MS
from mutations.alerts.rules.shares import Share
from mutations.frictions import queries as frictions
from mutations.observations import tasks
from mutations.observations.models import Summary
from mutations.observations.queries import attempts, cohorts, reports
from mutations.observations.queries.scope import Scope, scope_of
from mutations.observations.queries.selection import Selection
from mutations.observations.rules.events import to_ms
from mutations.observations.store import summaries
from mutations.targets.models import Target, lock_target

CATCH_UP_EVENTS = 500_000
"""So many new events are summarised here, where a long job cannot hold the check up."""
LAPSES_AFTER = timedelta(days=14)
WEEK_SETTLES = timedelta(hours=1)


def check(target: Target, *, now: datetime) -> None:
    """Only real visitors' events raise an alert or make a digest. Home shows whichever it has."""
    shown, measured = scope_of(target, {}), scope_of(target, {"class": "measured"})
    seen, summary, stamp = None, None, stamp_of(target, now)
    if measured and measured.cohort.evidence_class == "measured":
        if not (summary := _summary(measured, now)):
            return
        _judge(target, summary, measured, now)
        _write_digest(target, summary, measured, now)
    if shown:
        if not (summary := _summary(shown, now)):
            return
        rows = reports.rows_of(summary, shown.selection, now)
        seen = queries.outlook(target, rows, shown.cohort)
        stamp = "" if rows.moment else stamp
    for alert in target.alerts.filter(status=Status.OPEN):
        if now - alert.created_at >= LAPSES_AFTER:
            _end(alert, Status.LAPSED, now)
    with transaction.atomic():
        lock_target(target.pk)
        if not summary or summaries.is_intact(summary):
            fields = {"checked_at": now, "stamp": stamp}
            outlook = {"outlook_data": seen and seen.model_dump(mode="json")}
            Watch.objects.update_or_create(target=target, defaults=fields | outlook)


def is_due(target: Target, now: datetime) -> bool:
    """A target at rest is checked once an hour, and as soon as anything about it changes."""
    last = Watch.objects.filter(target=target).values_list("stamp", flat=True).first()
    return last != stamp_of(target, now) if last is not None else target.study.cohorts.exists()


def stamp_of(target: Target, now: datetime) -> str:
    sizes = list(target.study.cohorts.order_by("pk").values_list("pk", "event_count"))
    states = list(target.frictions.order_by("pk").values_list("state", flat=True))
    return digest([sizes, states, summaries.definitions_of(target.study).key, f"{now:%F %H}"])


def acknowledge(actor: Actor, alert: Alert, *, now: datetime) -> None:
    """It leaves the home page, and stays open until the figures recover."""
    require(actor, Role.OPERATOR, "acknowledge an alert", on=alert.target)
    with audit.atomic():
        unseen = Alert.objects.filter(pk=alert.pk, acknowledged_at=None)
        if unseen.update(acknowledged_at=now, acknowledged_by=person(actor)):
            audit.record(actor, "alert.acknowledged", alert)


def _summary(scope: Scope, now: datetime) -> Summary | None:
    study, source = scope.cohort.study, scope.cohort.source
    definitions = summaries.definitions_of(study)
    last = summaries.stored(study.target, source, definitions)
    if last and cohorts.class_size(study.target, source) - last.events <= CATCH_UP_EVENTS:
        return summaries.current(study.target, source, definitions, now=now)
    return tasks.summary_now(study, source, now=now)[0]


def _judge(target: Target, summary: Summary, scope: Scope, now: datetime) -> None:
    from mutations.alerts.detection import TaskWatch  # NumPy is slow to load

    longest = max((task.window_ms or 0 for task in summary.definitions.tasks), default=0)
    if to_ms(scope.cohort.last_event_at) < to_ms(now) - NEWS_MS - longest:
        return
    rows = reports.rows_of(summary, scope.selection, now)
    evidence = reports.outline(rows, scope.cohort)
    found = frictions.ranked(target, evidence)
    recent = target.alerts.filter(created_at__gt=now - 2 * timedelta(milliseconds=HISTORY_MS))
    for task in evidence.tasks:
        watch = TaskWatch(target, rows, evidence.definition(task.id), found)
        for alert in recent.filter(task=task.id, status=Status.OPEN):
            if recovered := watch.recovery(alert):
                _end(alert, Status.RESOLVED, now, recovered)
        for alert in watch.news(list(recent.all())):
            _raise(alert, watch.recovery(alert), summary, now)


def _raise(alert: Alert, recovered: Share | None, summary: Summary, now: datetime) -> None:
    """One that is already over when it is found goes on record, and disturbs nobody."""
    from mutations import lifecycle

    with audit.atomic():
        lock_target(alert.target_id)
        if not summaries.is_intact(summary):  # It may quote somebody who has just been erased.
            return
        alert.created_at = now
        alert.save()
        audit.record(System.DARWIN, "alert.raised", alert, kind=alert.kind)
        if recovered:
            _end(alert, Status.RESOLVED, now, recovered)
        else:
            lifecycle.after_alert(alert)


def _end(alert: Alert, status: Status, now: datetime, recovered: Share | None = None) -> None:
    with audit.atomic():
        still_open = Alert.objects.select_for_update().filter(pk=alert.pk, status=Status.OPEN)
        if row := still_open.first():
            row.status, row.ended_at = status, now
            row.finding_data["recovered"] = recovered
            row.save()
            action = "alert.resolved" if status == Status.RESOLVED else "alert.lapsed"
            audit.record(System.DARWIN, action, row)


def _write_digest(target: Target, summary: Summary, scope: Scope, now: datetime) -> None:
    """Of the last whole week, Monday to Sunday in UTC, unless it had no live session."""
    from mutations import lifecycle

    today = (now - WEEK_SETTLES).astimezone(UTC).date()
    monday = today - timedelta(today.weekday()) - queries.WEEK
    if target.digests.filter(monday=monday).exists():
        return
    days = Selection(since=monday, until=monday + timedelta(6))
    rows = reports.rows_of(summary, days, now)
    if not (week := attempts.has_live_sessions(rows) and queries.week(target, rows, scope.cohort)):
        return
    with transaction.atomic():
        lock_target(target.pk)
        if summaries.is_intact(summary):
            contents = week.model_dump(mode="json")
            made = target.digests.create(monday=monday, week_data=contents, created_at=now)
            lifecycle.after_digest(made)
