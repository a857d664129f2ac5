"""How far a difference between two cohorts could be from the truth.

Two things move a figure when nothing ships: who happened to visit, and on which days.
docs/fitness.md gives the method and its measured error rates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum, sqrt

from mutations.genome.resampling import Sample, Values, draws
from mutations.observations.evidence import Evidence
from mutations.targets.study import Task

RESAMPLES = 600
THRESHOLD = 2.8
"""Standard errors. One look would need 1.96; the rest pays for looking again and again."""


@dataclass(frozen=True)
class Difference:
    """One figure in both cohorts, unrounded, with the variances of its difference."""

    baseline: float
    evolved: float
    people_variance: float
    drift_variance: float
    participants: int
    """In the smaller cohort."""
    spare_days: int
    """Days beyond each cohort's first: the degrees of freedom of `drift_variance`."""

    @property
    def delta(self) -> float:
        return self.evolved - self.baseline

    @property
    def margin(self) -> float:
        people = _threshold(self.participants - 1) * sqrt(self.people_variance)
        drift = _threshold(self.spare_days) * sqrt(self.drift_variance)
        # People who all did the same show no variance, yet the next person may differ.
        return max(sqrt(people * people + drift * drift), 100 / (self.participants + 1))


def differences(
    baseline: Evidence, evolved: Evidence, tasks: Sequence[Task], seed: str
) -> dict[str, Difference]:
    """For the score, each component and each task's completion. The gates must have passed."""
    ids = {task.id for task in tasks}
    names = {
        row.participant
        for row in baseline.figures + evolved.figures
        if any(attempt.task in ids for attempt in row.attempts)
    }
    # One draw serves both cohorts, so a person who is in both moves in both.
    people = {name: index for index, name in enumerate(sorted(names))}
    samples = Sample(baseline, tasks, people), Sample(evolved, tasks, people)
    redrawn = [
        [sample.redrawn(times) for sample in samples]
        for times in draws(seed, len(people), RESAMPLES)
    ]
    days = [list(sample.without_each_day()) for sample in samples]

    def difference(name: str) -> Difference:
        pairs = [(old[name], new[name]) for old, new in redrawn if name in old and name in new]
        spreads = [
            _day_spread(name, sample, days[side], _variance([pair[side] for pair in pairs]))
            for side, sample in enumerate(samples)
        ]
        return Difference(
            baseline=samples[0].values[name],
            evolved=samples[1].values[name],
            people_variance=_variance([new - old for old, new in pairs]),
            drift_variance=_drift_variance(spreads),
            participants=min(sample.participants for sample in samples),
            spare_days=sum(len(each) - 1 for each in days),
        )

    return {name: difference(name) for name in samples[0].values}


@dataclass(frozen=True)
class _DaySpread:
    attempts: int
    excess: float
    """How much more the days differ than their people explain."""
    concentration: float
    """The sum of the days' squared shares: 1 for a single day, 1/7 for an even week."""


def _day_spread(
    name: str, sample: Sample, days: list[tuple[float, Values]], people_variance: float
) -> _DaySpread:
    # Leaving out a day that has share s moves a figure by s / (1 - s) of that day's deviation.
    deviations = [
        (share, (sample.values[name] - others[name]) * (1 - share) / share)
        for share, others in days
        if name in others
    ]
    observed = fsum(share * deviation * deviation for share, deviation in deviations)
    expected = max(0, len(deviations) - 1) * people_variance
    return _DaySpread(sample.attempts, observed - expected, fsum(s * s for s, _ in days))


def _drift_variance(cohorts: list[_DaySpread]) -> float:
    """The variance between days is pooled, so a cohort one day old borrows the other's."""
    information = fsum(each.attempts * (1 - each.concentration) for each in cohorts)
    if not information:
        return 0
    between_days = max(0, fsum(each.attempts * each.excess for each in cohorts) / information)
    return between_days * fsum(each.concentration for each in cohorts)


def _variance(values: list[float]) -> float:
    mean = fsum(values) / len(values)
    return fsum((value - mean) * (value - mean) for value in values) / (len(values) - 1)


def _threshold(freedom: int) -> float:
    """Widened towards Student's t, by the first term of its series, when a variance is shaky."""
    return THRESHOLD * (1 + (THRESHOLD * THRESHOLD + 1) / (4 * max(1, freedom)))
