"""The difference between two arms, and how far it must be from chance to count.

docs/reference/experiments.md gives the methods in words.
"""

from math import ceil, inf, log, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutations.observations.rules.columns import Ints, Mask

Floats = NDArray[np.float64]

FALSE_RATE = 0.05
EARLY_FALSE_RATE = 0.005
"""The part of it that a plan keeps for effects that are plain between its looks."""
LOOKS = 10
BOUNDARY = 2.18
"""O'Brien and Fleming's constant for so many looks, and 4% of false verdicts."""
FOUND_AT = 2.96
"""An effect of so many standard errors of the whole plan passes it four times in five."""
FEWEST_PEOPLE = 10
"""In each arm. With fewer, no difference is near enough to normal."""
BLOCK = 50
VALUE_CAP_QUANTILE = 0.99

_PEOPLE_PER_COVARIATE = 30
_SMALLEST_GAIN = 0.02
_IMBALANCE_Z = 3.3


class Estimate(NamedTuple):
    effect: float
    error: float
    """Its standard error."""
    people: float
    """How many a side, in an even split, would tell as much."""

    def interval(self, critical: float) -> tuple[float, float]:
        return self.effect - critical * self.error, self.effect + critical * self.error


class Adjusted(NamedTuple):
    outcome: Floats
    variance_removed: float


def difference(
    treated: Mask, outcome: Floats, strata: Ints | None = None, span: float = 1.0
) -> Estimate | None:
    """The mean of the differences within strata, or None if no stratum has both arms.

    `span` is how far apart two outcomes can be. Each arm's variance takes in one outcome from
    either end, so that a few people who all did alike do not pass for certainty.
    """
    cells = treated + 2 * (0 if strata is None else strata)
    size = 2 * (int(cells.max(initial=0)) // 2 + 1)
    counts = np.bincount(cells, minlength=size).reshape(-1, 2)
    sums = np.bincount(cells, outcome, size).reshape(-1, 2)
    if not (shared := counts.all(axis=1)).any():
        return None
    people = counts.sum(axis=0)
    squares = np.bincount(treated, outcome**2, 2) - sums.sum(axis=0) ** 2 / people
    variances = (squares + span**2 / 2) / people
    counts, means = counts[shared], sums[shared] / counts[shared]
    weights = counts.prod(axis=1) / counts.sum(axis=1)
    parts = weights / weights.sum()
    # A small arm that lacks its share of rare outcomes understates its own variance.
    pooled = variances @ people / people.sum()
    scale = parts**2 @ (1 / counts)
    error = (
        sqrt(max(scale @ variances, scale.sum() * pooled)) if people.min() >= FEWEST_PEOPLE else inf
    )
    return Estimate(float(parts @ (means[:, 1] - means[:, 0])), error, 2 * float(weights.sum()))


def blocks(arrivals: Ints) -> Ints:
    """Strata of people who came one after another, and so met the same share and the same day."""
    places: Ints = np.argsort(np.argsort(arrivals, kind="stable"), kind="stable")
    return np.minimum(places // BLOCK, max(0, len(places) // BLOCK - 1))


def adjusted(treated: Mask, outcome: Floats, history: Floats) -> Adjusted:
    """CUPED: the outcome less what each person's history predicts, if that removes enough noise."""
    as_it_is, groups = Adjusted(outcome, 0.0), treated.astype(np.intp)
    if len(outcome) < _PEOPLE_PER_COVARIATE * history.shape[1] or not history.size:
        return as_it_is
    columns = np.column_stack([history, outcome])
    sizes = np.bincount(groups)
    if not sizes.all():
        return as_it_is
    means = np.array([columns[groups == group].mean(axis=0) for group in range(len(sizes))])
    within = columns - means[groups]
    moments = within.T @ within
    # Signing in can bring a person's history to light, and the change may make more people do so.
    chance = np.sqrt(moments.diagonal() / len(outcome) * (1 / sizes).sum())
    used = np.flatnonzero((np.abs(means[-1] - means[0]) < _IMBALANCE_Z * chance)[:-1])
    if not (len(used) and moments[-1, -1]):
        return as_it_is
    slopes = np.linalg.lstsq(moments[np.ix_(used, used)], moments[used, -1], rcond=1e-9)[0]
    explained = float(slopes @ moments[used, -1] / moments[-1, -1])
    if explained < max(_SMALLEST_GAIN, 4 * len(used) / len(outcome)):  # or chance explains as much
        return as_it_is
    known = history[:, used]
    return Adjusted(outcome - (known - known.mean(axis=0)) @ slopes, explained)


def value_cap(values: Floats) -> float:
    """The most that one person's value counts for. It never depends on the two largest."""
    sizes = np.sort(np.abs(values[values != 0]))
    if not len(sizes):
        return 0.0
    return float(sizes[max(0, min(int(VALUE_CAP_QUANTILE * len(sizes)), len(sizes) - 3))])


def planned_bound(look: int) -> float:
    """How many standard errors make a verdict at this look, counted from 1."""
    return BOUNDARY * sqrt(LOOKS / look)


def any_time_bound(people: float, false_rate: float, tuned_for: int = 100) -> float:
    """Robbins's normal mixture, which is narrowest near `tuned_for` people a side."""
    information = 8 * people / tuned_for
    return sqrt((1 + 1 / information) * log((1 + information) / false_rate**2))


def people_needed(deviation: float, effect: float) -> int:
    """A side, to find this effect in 80% of experiments."""
    return ceil(2 * (FOUND_AT * deviation / effect) ** 2)


def effect_found_by(deviation: float, people: int) -> float:
    return FOUND_AT * deviation * sqrt(2 / people)


def split_chance(counts: Ints, weights: Floats) -> float:
    """The chance of a split at least this far from the intended one, by Pearson's test."""
    from scipy.special import chdtrc  # SciPy is slow to load

    expected = counts.sum() * weights / weights.sum()
    if expected.min() < 5:  # where the test does not hold
        return 1.0
    return float(chdtrc(len(counts) - 1, ((counts - expected) ** 2 / expected).sum()))
