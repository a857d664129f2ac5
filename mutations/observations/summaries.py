"""Reading sessions: from the cache of summaries where it is fresh, else from their events."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from django.db.models import Case, F, QuerySet, TextField, When
from django.db.models.functions import Cast
from pydantic_core import from_json

from mutations.observations import models
from mutations.observations.assembly import Subject, assemble
from mutations.observations.events import Event
from mutations.observations.evidence import Boundary, Evidence
from mutations.observations.sessions import Summary, summarise, summary_key
from mutations.observations.store import in_chunks
from mutations.targets.study import Task

Progress = Callable[[int, int], None]
"""Told how many sessions have been read, and of how many."""


class _Stored(NamedTuple):
    pk: int
    journey: str
    imported: bool
    fresh: str | None


def evidence_of(
    cohort: models.Cohort,
    tasks: Sequence[Task],
    boundary: Boundary,
    *,
    now: datetime,
    progress: Progress | None = None,
) -> Evidence:
    def sessions() -> Iterator[Summary]:
        keys = list(cohort.sessions.order_by("pk").values_list("pk", flat=True))
        done = 0
        for chunk in in_chunks(keys):
            if progress:
                progress(done, len(keys))
            yield from summaries(models.Session.objects.filter(pk__in=chunk), tasks)
            done += len(chunk)

    def load(journeys: list[str]) -> list[tuple[Summary, list[Event]]]:
        return with_events(cohort.sessions.filter(journey__in=journeys), tasks)

    study = cohort.study
    subject = Subject(
        study.target.slug, study.slug, cohort.evidence_class, cohort.app_version, tasks, boundary
    )
    return assemble(subject, sessions(), load, now=now)


def summaries(sessions: QuerySet[models.Session], tasks: Sequence[Task]) -> list[Summary]:
    """A few hundred sessions at a time, in the queryset's order.

    A summary records how many events it saw, so one that raced with a late event is simply stale.
    """
    key = summary_key(tasks)
    is_fresh = When(summary__key=key, summary__event_count=F("event_count"), then="summary__data")
    rows = sessions.values_list("pk", "journey", "imported", Case(is_fresh))
    stored = list(map(_Stored._make, rows))
    stale = {session.pk: session.journey for session in stored if session.fresh is None}
    rebuilt = {pk: summarise(stale[pk], events, tasks) for pk, events in _events(list(stale))}
    models.SessionSummary.objects.bulk_create(
        [
            models.SessionSummary(pk=pk, key=key, event_count=summary.events, data=summary.dumps())
            for pk, summary in rebuilt.items()
        ],
        update_conflicts=True,
        unique_fields=["session"],
        update_fields=["key", "event_count", "data"],
    )
    return [
        _ended_if(imported, Summary.loads(fresh) if fresh else rebuilt[pk])
        for pk, _, imported, fresh in stored
    ]


def with_events(
    sessions: QuerySet[models.Session], tasks: Sequence[Task]
) -> list[tuple[Summary, list[Event]]]:
    found = {session.pk: session for session in sessions}
    return [
        (_ended_if(found[pk].imported, summarise(found[pk].journey, events, tasks)), events)
        for pk, events in _events(list(found))
    ]


def _ended_if(imported: bool, summary: Summary) -> Summary:
    return summary._replace(ended=True) if imported and not summary.ended else summary


def _events(sessions: list[int]) -> Iterator[tuple[int, list[Event]]]:
    rows = (
        models.Event.objects.filter(session__in=sessions)
        .order_by("session_id")
        .values_list(
            *("sequence", "occurred_ms", Cast("event_id", TextField()), "type", "route"),
            *("control", "task", "attempt", "participant", "viewport", "details", "session_id"),
        )
    )
    for session, group in groupby(rows.iterator(), key=itemgetter(-1)):
        yield session, [Event._make((*row[:-2], from_json(row[-2] or "{}"))) for row in group]
