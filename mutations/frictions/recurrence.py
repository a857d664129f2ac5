"""Watching the frictions that are fixed or dismissed, and reopening those that come back."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from darwin_site.access.actors import System
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.lib.wording import count
from mutations.frictions import descriptions, rules, services
from mutations.frictions.models import CLOSED, Friction, Happening, State
from mutations.observations.labels.services import Labels
from mutations.observations.queries import prevalence, reports
from mutations.observations.queries.selection import SelectedRows, Selection
from mutations.observations.rules.events import DAY_MS, to_ms
from mutations.observations.rules.evidence import SOURCE_OF_CLASS
from mutations.observations.rules.prevalence import Prevalence
from mutations.observations.store import summaries
from mutations.targets.models import Target

BEFORE_MS = 14 * DAY_MS
RECENT = (timedelta(days=7), timedelta(days=1))
"""Besides all the time since. Months without it must not hide the day on which it returns."""


class Course(NamedTuple):
    before: Prevalence
    since: Prevalence


def course(rows: SelectedRows, row: Friction) -> Course | None:
    """None if it is not closed. `rows` are all those of its class."""
    if row.closed_at:
        with suppress(Refusal):  # Its segment's property is no longer kept.
            return Course(_before(rows, row, row.closed_at), _since(rows, row, row.closed_at))
    return None


def look(target: Target, now: datetime) -> None:
    closed = list(target.frictions.filter(state__in=CLOSED))
    definitions = summaries.definitions_of(target.study)
    for source in {SOURCE_OF_CLASS[row.evidence_class] for row in closed}:
        summary = summaries.current(target, source, definitions, now=now)
        rows = reports.rows_of(summary, Selection(source), now)
        for row in closed:
            if SOURCE_OF_CLASS[row.evidence_class] == source:
                _look_at(rows, row, now)


def _look_at(rows: SelectedRows, row: Friction, now: datetime) -> None:
    if not (row.closed_at and (seen := course(rows, row))):
        return
    if row.before_data is None and seen.before.people:  # It must outlast those events.
        Friction.objects.filter(pk=row.pk, closed_at=row.closed_at).update(before_data=seen.before)
    if seen.since.affected < rules.MIN_PEOPLE:
        return
    is_back = rules.has_returned if row.state == State.FIXED else rules.has_grown
    lately = [_since(rows, row, now - span) for span in RECENT if now - span > row.closed_at]
    if after := next((one for one in (seen.since, *lately) if is_back(seen.before, one)), None):
        _reopen(row, seen.before, after, now)


def _before(rows: SelectedRows, row: Friction, closed_at: datetime) -> Prevalence:
    """Up to when it was last met, which may be long before somebody closed it."""
    if row.before_data:
        return Prevalence(*row.before_data)
    last = prevalence.last_met_ms(rows, row.signals[0], before_ms=to_ms(closed_at))
    return (
        prevalence.between(rows, row.signals[0], last - BEFORE_MS, last) if last else Prevalence()
    )


def _since(rows: SelectedRows, row: Friction, start: datetime) -> Prevalence:
    stale = _unfixed_versions(row)
    return prevalence.between(rows, row.signals[0], to_ms(start), rows.now_ms, stale)


def _unfixed_versions(row: Friction) -> set[str]:
    """A cache may serve one for days. If production goes back to it, it counts again."""
    if not row.change_id:
        return set()
    versions = row.target.deployments.values_list("app_version", flat=True)
    return {*versions.filter(verified_at__lt=row.closed_at)} - {
        *versions.filter(verified_at__gte=row.closed_at)
    }


def _reopen(row: Friction, before: Prevalence, after: Prevalence, now: datetime) -> None:
    from mutations import lifecycle

    figures = (
        f"{after.affected:,} of {count(after.people, 'person', 'people')} have met it after it was "
        f"{row.state}, in {after.share:.1%} of their visits against {before.share:.1%} before."
    )
    title = descriptions.title(row.signals[0], Labels(row.target))
    with audit.atomic():
        same = Friction.objects.filter(pk=row.pk, state=row.state, closed_at=row.closed_at)
        if held := same.select_for_update(no_key=True).first():
            services.move(held, State.OPEN, None, returned_at=now)
            services.note(System.DARWIN, held, Happening.RETURNED, figures, created_at=now)
            lifecycle.after_return(held, title, figures)
