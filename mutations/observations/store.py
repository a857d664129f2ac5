"""The one writer of events. It uses raw SQL, as building model instances would triple its time."""

import hmac
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Model
from pydantic_core import to_json

from mutations.observations.events import Arrival, Origin, to_ms
from mutations.observations.models import Cohort, Event, Session
from mutations.targets.models import Study, Target

T = TypeVar("T")

ROWS_PER_STATEMENT = 500
_SESSION_COLUMNS = "cohort_id, journey, event_count, last_ms, received_ms, imported"
_EVENT_COLUMNS = (
    "target_id, session_id, received_ms, version_inferred, details, sequence, occurred_ms, "
    "event_id, type, route, control, task, attempt, participant, viewport"
)


@lru_cache(maxsize=8_192)
def pseudonym(target_slug: str, user: str) -> str:
    """Stands for a person within one target. Without the key it cannot be traced to them."""
    key = settings.DARWIN_KEYS["participant"].encode()
    return "u" + hmac.digest(key, f"{target_slug} {user}".encode(), "sha256").hex()[:24]


@transaction.atomic
def store(study: Study, arrivals: Sequence[Arrival], *, now: datetime, imported: bool) -> int:
    """Add the events that are new, and say how many were.

    Their sessions' counts rise in the same transaction, which is what marks summaries stale.
    """
    # One writer for each target at a time, so that counts are exact and batches cannot deadlock.
    Target.objects.select_for_update(no_key=True).values("pk").get(pk=study.target_id)
    origins = dict.fromkeys(arrival.origin for arrival in arrivals)
    cohorts = {
        (source, version): Cohort.objects.get_or_create(
            study=study, source=source, app_version=version
        )[0]
        for source, version in {(origin.source, origin.app_version) for origin in origins}
    }
    cohort_of = {origin: cohorts[origin.source, origin.app_version] for origin in origins}
    session_of, created = _sessions(cohort_of)
    added = _add_events(study.target_id, arrivals, session_of, to_ms(now))
    _count_in_sessions(added, to_ms(now), imported)

    for origin, cohort in cohort_of.items():
        if times := added.get(session_of[origin]):
            cohort.event_count += len(times)
            cohort.session_count += session_of[origin] in created
            cohort.last_ms = max(cohort.last_ms, max(times))
    # A repeated event id may come under a new session or version, which then holds nothing.
    for unused in in_chunks(list(created - added.keys())):
        Session.objects.filter(pk__in=unused).delete()
    for cohort in cohorts.values():
        if cohort.event_count:
            cohort.save()
        else:
            cohort.delete()
    return sum(map(len, added.values()))


def in_chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    for start in range(0, len(items), ROWS_PER_STATEMENT):
        yield items[start : start + ROWS_PER_STATEMENT]


def _sessions(cohort_of: dict[Origin, Cohort]) -> tuple[dict[Origin, int], set[int]]:
    """The key of each origin's session, and the keys of those that had to be made."""
    known: dict[tuple[Any, ...], int] = {}
    for journeys in in_chunks([origin.journey for origin in cohort_of]):
        rows = Session.objects.filter(journey__in=journeys).values_list("cohort", "journey", "pk")
        known.update(((cohort, journey), pk) for cohort, journey, pk in rows)
    wanted = {origin: (cohort.pk, origin.journey) for origin, cohort in cohort_of.items()}
    missing = [(*key, 0, 0, 0, False) for key in wanted.values() if key not in known]
    created = set()
    for cohort, journey, pk in _insert(
        Session, _SESSION_COLUMNS, missing, "cohort_id, journey, id"
    ):
        known[cohort, journey] = pk
        created.add(pk)
    return {origin: known[key] for origin, key in wanted.items()}, created


def _add_events(
    target_id: int, arrivals: Sequence[Arrival], session_of: dict[Origin, int], received_ms: int
) -> dict[int, list[int]]:
    """The times of the events that were new, by session."""
    rows = [
        (
            target_id,
            session_of[origin],
            received_ms,
            inferred,
            to_json(event.details).decode() if event.details else "",
            *event[:-1],
        )
        for origin, event, inferred in arrivals
    ]
    added: dict[int, list[int]] = {}
    for session, occurred in _insert(Event, _EVENT_COLUMNS, rows, "session_id, occurred_ms"):
        added.setdefault(session, []).append(occurred)
    return added


def _count_in_sessions(added: dict[int, list[int]], received_ms: int, imported: bool) -> None:
    latest = "MAX" if connection.vendor == "sqlite" else "GREATEST"
    with connection.cursor() as cursor:
        cursor.executemany(
            f"UPDATE {Session._meta.db_table} SET event_count = event_count + %s, "
            f"last_ms = {latest}(last_ms, %s), received_ms = %s, imported = imported OR %s "
            "WHERE id = %s",
            [(len(times), max(times), received_ms, imported, pk) for pk, times in added.items()],
        )


def _insert(
    model: type[Model], columns: str, rows: Sequence[tuple[Any, ...]], returning: str
) -> list[tuple[Any, ...]]:
    inserted = []
    with connection.cursor() as cursor:
        for chunk in in_chunks(rows):
            values = ", ".join([f"({', '.join(['%s'] * len(chunk[0]))})"] * len(chunk))
            cursor.execute(
                f"INSERT INTO {model._meta.db_table} ({columns}) VALUES {values} "
                f"ON CONFLICT DO NOTHING RETURNING {returning}",
                list(chain.from_iterable(chunk)),
            )
            inserted += cursor.fetchall()
    return inserted
