"""Where the marks of a chart go. Percentages let SVG fit any width without stretching its text."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from mutations.observations import rules
from mutations.observations.breakdown import Point
from mutations.observations.evidence import Signal

MAX_CAPTIONS = 8
MAX_DATES = 4
_TOP, _BASE = 12, 88
_WIDEST_BAR = 8


class Column(NamedTuple):
    point: Point
    x: str
    width: str
    middle: str
    total: tuple[str, str]
    part: tuple[str, str]
    """The top and the height of each bar."""
    dated: bool


class Trend(NamedTuple):
    columns: list[Column]
    grid: list[tuple[str, int]]
    captioned: bool


class Range(NamedTuple):
    low: str
    estimate: str
    high: str


def percent(value: float, of: float = 100) -> str:
    return f"{100 * value / of if of else 0:.2f}%"


def trend(points: Sequence[Point]) -> Trend:
    half = _round_up(max(point.total for point in points) / 2)
    slot = 100 / len(points)
    width = min(0.6 * slot, _WIDEST_BAR)
    every = ceil(len(points) / MAX_DATES)

    def bar(count: int) -> tuple[str, str]:
        height = (_BASE - _TOP) * count / (2 * half)
        return percent(_BASE - height), percent(height)

    columns = [
        Column(
            point,
            percent(slot * (n + 0.5) - width / 2),
            percent(width),
            percent(slot * (n + 0.5)),
            bar(point.total),
            bar(point.part),
            n % every == every // 2 or len(points) <= MAX_CAPTIONS,
        )
        for n, point in enumerate(points)
    ]
    grid = [(bar(count)[0], count) for count in (0, half, 2 * half)]
    return Trend(columns, grid, len(points) <= MAX_CAPTIONS)


def ranges(signals: Sequence[Signal]) -> list[tuple[Signal, Range | None]]:
    """The costly signals' intervals, on one scale that starts at zero."""
    costly = {s.id: s.interval for s in signals if s.interval and rules.is_costly(s)}
    longest = max((high for _, high in costly.values()), default=1)

    def drawn(signal: Signal) -> Range:
        low, high = costly[signal.id]
        values = (low, signal.lost_completions or 0, high)
        return Range(*(percent(3 + 94 * value / longest) for value in values))

    return [(signal, drawn(signal) if signal.id in costly else None) for signal in signals]


def _round_up(value: float) -> int:
    """To a number that reads well on an axis."""
    unit: int = 10 ** (len(str(int(value))) - 1)
    steps = (ceil(unit * step) for step in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10))
    return next(step for step in steps if step >= value)
