"""What the workspace shows beyond the evidence: trends, paths, and who is behind each number.

A *member* is one attempt, or a session's events outside any attempt. A *facet* lists the members
that have something in common, so a list of journeys is the intersection of a few facets.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from pydantic import BaseModel

from darwin_site.hashing import sha256
from mutations.observations.attempts import Attempt, Counted
from mutations.observations.events import DAY_MS, date_of
from mutations.observations.evidence import Evidence, Outcome
from mutations.observations.rules import signal_id
from mutations.observations.sessions import Summary
from mutations.targets.study import DEFAULT_OPTIMAL_INTERACTIONS, Task

MAX_BARS = 60
MAX_PATHS = 8
SUCCESSFUL_PATHS = 3
MAX_PATH_LENGTH = 12
OUTCOMES = ("success", "failed", "abandoned", "open")
_ATTEMPT_BITS = 24

_signal_id = lru_cache(maxsize=8_192)(signal_id)


class Path(NamedTuple):
    id: str
    routes: tuple[str, ...]
    """In the order first reached. One more than `MAX_PATH_LENGTH` means that it went on."""
    attempts: int
    successes: int


class Point(NamedTuple):
    since: date
    until: date
    total: int
    part: int


class Breakdown(BaseModel):
    first_day: date
    last_day: date
    days_per_bar: int
    series: dict[str, list[int]]
    """A count for each bar, by what is counted."""
    paths: dict[str, list[Path]]
    """Each task's most travelled."""

    def path(self, path_id: str) -> Path | None:
        return next((p for paths in self.paths.values() for p in paths if p.id == path_id), None)

    def trend(self, total: str, part: str) -> list[Point]:
        nothing = [0] * len(self.series["sessions"])
        counts = zip(self.series.get(total, nothing), self.series.get(part, nothing), strict=True)
        step = timedelta(self.days_per_bar)
        starts = (self.first_day + n * step for n in range(len(nothing)))
        return [
            Point(since, min(since + step - timedelta(1), self.last_day), *pair)
            for since, pair in zip(starts, counts, strict=True)
        ]


def sessions_among(members: Iterable[int]) -> list[int]:
    return list({member >> _ATTEMPT_BITS: None for member in members})


def unpack(members: bytes) -> Sequence[int]:
    return array("q", members)


class Survey:
    """Takes notes on sessions as they pass on their way into the evidence."""

    def __init__(self, tasks: Sequence[Task], now_ms: int) -> None:
        self._optimal = {task.id: task.optimal for task in tasks}
        self._now_ms = now_ms
        self._facets: dict[str, array[int]] = defaultdict(lambda: array("q"))
        self._daily: dict[str, Counter[int]] = defaultdict(Counter)
        self._paths: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
        self._successes: Counter[tuple[str, tuple[str, ...]]] = Counter()

    def watch(self, sessions: Iterable[tuple[int, Summary]]) -> Iterator[tuple[int, Summary]]:
        for key, session in sessions:
            self._add(key << _ATTEMPT_BITS, session)
            yield key, session

    def breakdown(self, evidence: Evidence) -> Breakdown:
        days = self._daily["sessions"] or {0}
        first, span = min(days), max(days) - min(days) + 1
        step = 1 if span <= MAX_BARS else 7 * ceil(span / (7 * MAX_BARS))

        def bars(name: str) -> list[int]:
            counts = [0] * ceil(span / step)
            for day, count in self._daily[name].items():
                counts[(day - first) // step] += count
            return counts

        names = ["sessions", "friction", *(signal.id for signal in evidence.signals)]
        names += (
            f"{kind} {t.id}" for t in evidence.tasks for kind in ("attempts", "finished", "success")
        )
        return Breakdown(
            first_day=date_of(first),
            last_day=date_of(max(days)),
            days_per_bar=step,
            series={name: bars(name) for name in names},
            paths={task.id: self._busiest_paths(task.id) for task in evidence.tasks},
        )

    def facets(self, evidence: Evidence, breakdown: Breakdown) -> dict[str, bytes]:
        """Only those that some number on a page leads to."""
        routes = {step.route for task in evidence.tasks for step in task.funnel}
        routes |= {signal.route for signal in evidence.signals}
        names = {
            *("sessions", "friction"),
            *(f"outcome {outcome}" for outcome in (*OUTCOMES, "finished")),
            *(f"task {task.id}" for task in evidence.tasks),
            *(f"signal {signal.id}" for signal in evidence.signals),
            *(f"{kind} {route}" for route in routes for kind in ("reached", "stopped")),
            *(f"path {path.id}" for paths in breakdown.paths.values() for path in paths),
        }
        return {name: self._facets[name].tobytes() for name in names & self._facets.keys()}

    def _add(self, member: int, session: Summary) -> None:
        day = session.started_at // DAY_MS
        troubled = session.findings or any(attempt.findings for attempt in session.attempts)
        for name in ("sessions", "friction") if troubled else ("sessions",):
            self._daily[name][day] += 1
            self._facets[name].extend(range(member, member + len(session.attempts) + 1))
        self._add_signals(member, day, "", session.findings)
        unfinished = session.unfinished(self._now_ms)
        for number, attempt in enumerate(session.attempts, 1):
            self._add_attempt(member + number, day, attempt, attempt.outcome or unfinished)

    def _add_attempt(
        self, member: int, day: int, attempt: Attempt, outcome: Outcome | None
    ) -> None:
        task = attempt.task
        optimal = self._optimal.get(task, DEFAULT_OPTIMAL_INTERACTIONS)
        self._add_signals(member, day, task, attempt.shown(outcome, optimal))
        self._daily[f"attempts {task}"][day] += 1
        names = [f"task {task}", f"outcome {outcome or 'open'}"]
        if outcome:
            path = tuple(attempt.routes[: MAX_PATH_LENGTH + 1])
            self._paths[task][path] += 1
            self._daily[f"finished {task}"][day] += 1
            names += ("outcome finished", f"path {_path_id(path)}")
            names += (f"reached {route}" for route in attempt.routes)
            if outcome == "success":
                self._successes[task, path] += 1
                self._daily[f"success {task}"][day] += 1
            else:
                names.append(f"stopped {attempt.last_route}")
        for name in names:
            self._facets[name].append(member)

    def _add_signals(self, member: int, day: int, task: str, found: list[Counted]) -> None:
        for rule, route, control, _ in found:
            signal = _signal_id(rule, task, route, control)
            self._facets[f"signal {signal}"].append(member)
            self._daily[signal][day] += 1

    def _busiest_paths(self, task: str) -> list[Path]:
        """Successes take more varied paths than quitting does, so some places are theirs."""
        ranked = sorted(self._paths[task].items(), key=lambda item: (-item[1], item[0]))
        successful = [item for item in ranked if self._successes[task, item[0]]][:SUCCESSFUL_PATHS]
        others = [item for item in ranked[:MAX_PATHS] if item not in successful]
        busiest = sorted((successful + others)[:MAX_PATHS], key=ranked.index)
        return [
            Path(_path_id(routes), routes, attempts, self._successes[task, routes])
            for routes, attempts in busiest
        ]


@lru_cache(maxsize=8_192)
def _path_id(routes: tuple[str, ...]) -> str:
    return sha256(" ".join(routes))[:12]
