"""Rank signals by the completions that they seem to cost, not by how often they occur."""

from collections.abc import Iterable
from math import hypot, sqrt
from typing import Protocol, TypeVar

from mutations.observations.rules.evidence import SignalComparison

MAX_SIGNALS = 500
_Z = 1.96


class Rankable(Protocol):
    """A signal, or as little of one as decides its rank."""

    @property
    def id(self) -> str: ...
    @property
    def symptom(self) -> bool: ...
    @property
    def participants(self) -> int: ...
    @property
    def interval(self) -> tuple[float, float] | None: ...


R = TypeVar("R", bound=Rankable)


def lost_completions(
    comparison: SignalComparison, people: int
) -> tuple[float, tuple[float, float]]:
    """The gap in completion times the attempts affected, with Newcombe's 95% interval.

    One person's attempts resemble each other, so the `people` who showed it are the sample.
    """
    usual, shown = comparison.others_rate, comparison.rate
    usual_low, usual_high = wilson(usual, comparison.others)
    shown_low, shown_high = wilson(shown, people)
    gap = usual - shown
    low = gap - hypot(usual - usual_low, shown_high - shown)
    high = gap + hypot(usual_high - usual, shown - shown_low)
    estimate, low, high = (round(comparison.shown * rate, 1) + 0.0 for rate in (gap, low, high))
    return estimate, (low, high)


def rank(signals: Iterable[R]) -> list[R]:
    """Causes before symptoms, each by the cautious end of its interval.

    Beyond the limit, half the room goes to the most widespread of the rest, so that a flood
    of one-off signals cannot push out the symptoms or the frictions outside any task.
    Spread is counted in people, as one kiosk may have more sessions than all of them.
    """
    ranked = sorted(signals, key=_rank)
    half = MAX_SIGNALS // 2
    widespread = sorted(ranked[half:], key=lambda signal: -signal.participants)[:half]
    return ranked[:half] + sorted(widespread, key=_rank)


def _rank(signal: Rankable) -> tuple[bool, bool, float, int, str]:
    low = signal.interval[0] if signal.interval else 0.0
    return signal.symptom, signal.interval is None, -low, -signal.participants, signal.id


def wilson(rate: float, sample: int, z: float = _Z) -> tuple[float, float]:
    centre = rate * sample + z**2 / 2
    spread = z * sqrt(sample * rate * (1 - rate) + z**2 / 4)
    return (centre - spread) / (sample + z**2), (centre + spread) / (sample + z**2)
