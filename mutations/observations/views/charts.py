"""Where the marks go in the charts of trends, funnels and signals' costs."""

from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta
from math import ceil
from typing import NamedTuple

from darwin_site.lib.charts import Bar, Scale, round_up
from mutations.observations.queries.deployments import Arrival
from mutations.observations.queries.funnels import stage_labels
from mutations.observations.queries.trends import Point
from mutations.observations.rules import catalogue
from mutations.observations.rules.evidence import Signal
from mutations.targets.rules.study import StudyTask, TaskMatch

MAX_CAPTIONS = 8
MAX_DATES = 4
_TOP, _BASE = 12, 88
_WIDEST_BAR = 8


class Column(NamedTuple):
    point: Point
    x: Bar
    middle: str
    total: Bar
    part: Bar
    dated: bool


class Mark(NamedTuple):
    """The deployments within one bar, drawn where the first came."""

    x: str
    arrivals: list[Arrival]


class TrendChart(NamedTuple):
    columns: list[Column]
    grid: list[tuple[str, float]]
    captioned: bool


class Range(NamedTuple):
    low: str
    estimate: str
    high: str


class Spark(NamedTuple):
    point: Point
    x: Bar
    y: Bar


class FunnelBar(NamedTuple):
    number: int
    match: TaskMatch | None
    """None in a task that the application marks."""
    label: str
    reached: int
    before: int
    """How many reached the stage before it."""
    left: int
    """How many got no further. A success leaves nobody."""

    @property
    def went_on(self) -> int:
        return self.reached - self.left


def percent(value: float, of: float) -> str:
    return Scale(0, of)(value)


def trend(points: Sequence[Point]) -> TrendChart:
    x = Scale(0, len(points))
    y = Scale(0, 2 * round_up(max(point.total for point in points) / 2), _BASE, _TOP)
    width = min(0.6, _WIDEST_BAR * len(points) / 100)
    is_roomy = len(points) <= MAX_CAPTIONS
    every = 1 if is_roomy else ceil(len(points) / MAX_DATES)
    columns = [
        Column(
            *(point, x.column(n, width), x(n + 0.5)),
            *(y.bar(0, point.total), y.bar(0, point.part), n % every == every // 2),
        )
        for n, point in enumerate(points)
    ]
    return TrendChart(columns, y.ticks(2), is_roomy)


def marks(points: Sequence[Point], arrivals: Sequence[Arrival]) -> list[Mark]:
    x, found = Scale(0, len(points)), []
    for n, point in enumerate(points):
        if within := [one for one in arrivals if point.since <= one.at.date() <= point.until]:
            into = within[0].at - datetime.combine(point.since, time(), UTC)
            found.append(Mark(x(n + into / (point.until - point.since + timedelta(1))), within))
    return found


def sparks(points: Sequence[Point]) -> list[Spark]:
    """Each point's share, from none to all, so that the rows of a table can be compared."""
    x, y = Scale(0, len(points)), Scale(0, 1, 100, 0)
    width = min(0.75, _WIDEST_BAR * len(points) / 100)
    return [
        Spark(point, x.column(n, width), y.bar(0, point.part / point.total))
        for n, point in enumerate(points)
        if point.total
    ]


def stages(reached: Sequence[int], task: StudyTask) -> list[FunnelBar]:
    matches: Sequence[TaskMatch | None] = task.stages or (None, None)
    before, after = (*reached[:1], *reached), (*reached[1:], *reached[-1:])
    return [
        FunnelBar(n, matches[n], stage_labels(task)[n], count, before[n], count - after[n])
        for n, count in enumerate(reached)
    ]


def ranges(signals: Sequence[Signal]) -> list[tuple[Signal, Range | None]]:
    """The costly signals' intervals, on one scale that starts at zero."""
    costly = {s.id: s.interval for s in signals if s.interval and catalogue.is_costly(s)}
    x = Scale(0, max((high for _, high in costly.values()), default=1), 3, 97)

    def drawn(signal: Signal) -> Range:
        low, high = costly[signal.id]
        return Range(x(low), x(signal.lost_completions or 0), x(high))

    return [(signal, drawn(signal) if signal.id in costly else None) for signal in signals]
