"""Finding the journeys behind a number."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Self

from darwin_site.errors import Refusal
from mutations.observations.queries import trends
from mutations.observations.queries.selection import SelectedRows
from mutations.observations.rules.events import STEM_LENGTH, from_ms
from mutations.observations.rules.evidence import Evidence
from mutations.observations.rules.privacy import MAX_ROUTE
from mutations.observations.rules.timelines import JourneyLine

ELSEWHERE = "elsewhere"
"""Stands for every route that a task's funnel does not list."""
LATER = "later"
"""As an outcome: abandoned, by somebody who then succeeded in a later visit."""
_OF_SESSIONS = {"friction", "active"}


@dataclass(frozen=True)
class JourneyFilter:
    """What one and the same attempt must show for its journey to be listed."""

    task: str = ""
    outcome: str = ""
    signal: str = ""
    without: str = ""
    """A signal that it must not show."""
    like: str = ""
    """A signal whose problem it shows, in any task and by any kindred rule."""
    reached: str = ""
    stopped: str = ""
    path: str = ""
    stage: str = ""
    """The number of a step that it reached. The start is 0."""
    furthest: str = ""
    """The number of a step that it reached, and did not get beyond."""
    visited: str = ""
    """A route that the session was on outside any attempt, as rates count it."""
    counted: str = ""
    """Either "rated", or the reason why a finished attempt counts in no rate."""
    friction: str = ""
    """Any value asks for sessions that met some friction."""
    active: str = ""
    """Any value asks for sessions that are still open."""

    @classmethod
    def parse(cls, query: Mapping[str, Any]) -> Self:
        values = {field.name: query.get(field.name, "") for field in fields(cls)}
        for name, value in values.items():
            if len(value) > MAX_ROUTE or not value.isprintable():
                raise Refusal("invalid_filter", f"“{name}” is too long, or not printable.")
        return cls(**values)

    @property
    def parameters(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value}


class Journeys:
    """Those that pass a filter, the most recently active first. Slices of it are `Visit`s."""

    def __init__(self, rows: SelectedRows, evidence: Evidence, wanted: JourneyFilter) -> None:
        self._rows, self._evidence, self._wanted = rows, evidence, wanted
        conditions = [self._condition(*each) for each in wanted.parameters.items()]
        if wanted.parameters.keys() <= _OF_SESSIONS:
            conditions.append("task = ''")
        self._found = "FROM selected WHERE " + " AND ".join(conditions)

    def __len__(self) -> int:
        return self._counts[0]

    @property
    def attempts(self) -> int | None:
        """None when the filter is not about attempts."""
        wanted = self._wanted
        return self._counts[1] if wanted.task or wanted.outcome or wanted.counted else None

    def __getitem__(self, part: slice) -> list[JourneyLine]:
        start, stop, _ = part.indices(len(self))
        page = f"""
            SELECT session_key {self._found} GROUP BY session_key
            ORDER BY max(last_ms) DESC, session_key LIMIT {max(0, stop - start)} OFFSET {start}
        """
        return list(_visits(self._rows, f"session_key IN ({page})"))

    def __iter__(self) -> Iterator[JourneyLine]:
        return _visits(self._rows, f"session_key IN (SELECT session_key {self._found})")

    @cached_property
    def _counts(self) -> tuple[int, int]:
        counts = f"SELECT count(DISTINCT session_key), count(*) {self._found}"
        sessions, rows = self._rows.rated.one(counts)
        return sessions, rows

    def _condition(self, name: str, text: str) -> str:
        engine = self._rows.rated
        if name in ("signal", "without"):
            signal = self._evidence.signal(text)
            shows = trends.shows(self._rows, signal) if signal else "false"
            return shows if name == "signal" else f"NOT {shows}"
        if name == "like":
            signal = self._evidence.signal(text)
            return trends.shows_like(self._rows, signal) if signal else "false"
        value, stopped = engine.bind(text), "finished AND standing <> 'success'"
        if name == "stopped" and text == ELSEWHERE:
            listed = [f"{t.id} {step.route}" for t in self._evidence.tasks for step in t.funnel]
            return f"{stopped} AND task || ' ' || last_route NOT IN {engine.bind(['', *listed])}"
        outcomes = {
            "finished": "finished",
            LATER: "standing = 'abandoned' AND finished_after_ms IS NOT NULL",
        }
        return {
            "task": f"task = {value}",
            "outcome": outcomes.get(text, f"standing = {value}"),
            "reached": f"finished AND list_contains(routes, {value})",
            "stopped": f"{stopped} AND last_route = {value}",
            "path": f"finished AND {trends.PATH_ID} = {value}",
            "stage": f"task <> '' AND stage >= try_cast({value} AS INTEGER)",
            "furthest": f"task <> '' AND stage = try_cast({value} AS INTEGER)",
            "visited": f"task = '' AND rated AND list_contains(routes, {value})",
            "counted": f"finished AND counted = {value}",
            "friction": "troubled",
            "active": "session_key IN (SELECT session_key FROM timed WHERE task = '' AND is_open)",
        }[name]


def named(rows: SelectedRows, ids: Sequence[str]) -> list[JourneyLine]:
    """Those of the journeys that have not been deleted."""
    stems = rows.rated.bind(["", *(journey[:STEM_LENGTH] for journey in ids)])
    return list(_visits(rows, f"left(journey, {STEM_LENGTH}) IN {stems}"))


def _visits(rows: SelectedRows, condition: str) -> Iterator[JourneyLine]:
    found = rows.rated.stream(
        f"""
        SELECT min(journey), min(person), min(viewport), min(started_ms), max(last_ms), max(events),
            coalesce(bool_or(is_open) FILTER (task = ''), false),
            list((task, standing, finished_after_ms) ORDER BY number) FILTER (task <> '')
        FROM timed WHERE {condition} GROUP BY session_key ORDER BY max(last_ms) DESC, session_key
        """
    )
    for journey, person, viewport, began, ended, events, is_open, attempts in found:
        outcomes = [
            (task, "finished later" if standing == "abandoned" and after else standing)
            for task, standing, after in attempts or ()
        ]
        length = ended - began
        yield JourneyLine(
            journey, person, viewport, from_ms(began), length, events, is_open, outcomes
        )
