"""How sure the student must be to answer alone, and whether the teacher has changed its mind.

Both read only answers that a student gave before it could have learned them.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

CURRENT_TRAFFIC = 600
CAUTION = 1.0
"""Standard errors that are added to the expected loss."""
SHIFT_SIGMAS = 4.5
SHIFT_DROP = 0.2
FEWEST_AROUND_SHIFT = 8


def handoff_threshold(answers: Sequence[tuple[float, float | None]], target: float) -> float | None:
    """The lowest confidence at which all answers served should still score `target` on average.

    `answers` holds each confidence, oldest first, with its score if the teacher was asked too.
    Who is asked depends on nothing but confidence and chance, so the hard cases and the random
    sample together show how loss depends on confidence. None means that no answer is safe.
    """
    compared = np.array([(one, 1 - score) for one, score in answers if score is not None])
    if not len(compared):
        return None
    weights, covariance = _fit(_basis(compared[:, 0]), compared[:, 1])
    traffic = np.sort([confidence for confidence, _ in answers[-CURRENT_TRAFFIC:]])[::-1]
    basis = _basis(traffic)
    risk = _sigmoid(basis @ weights)
    gradient = np.cumsum(basis * (risk * (1 - risk))[:, None], axis=0)
    error = np.sqrt(((gradient @ covariance) * gradient).sum(axis=1))
    is_safe = (np.cumsum(risk) + CAUTION * error) / len(traffic) <= 1 - target
    if is_safe.all():
        return float(traffic[-1])
    # Answers of equal confidence stand or fall together.
    safe = traffic[traffic > traffic[np.argmin(is_safe)]]
    return float(safe[-1]) if len(safe) else None


def find_shift(scores: Sequence[float]) -> int | None:
    """Where a series of random comparisons fell by far more than chance explains, if it did."""
    series = np.array(scores)
    before = np.arange(FEWEST_AROUND_SHIFT, len(series) - FEWEST_AROUND_SHIFT + 1)
    if not len(before) or not series.std():
        return None
    after, totals = len(series) - before, series.cumsum()
    drop = totals[before - 1] / before - (totals[-1] - totals[before - 1]) / after
    sigmas = drop / (series.std() * np.sqrt(1 / before + 1 / after))
    best = sigmas.argmax()
    return int(before[best]) if sigmas[best] >= SHIFT_SIGMAS and drop[best] >= SHIFT_DROP else None


def _basis(confidence: Floats) -> Floats:
    return np.column_stack([np.ones_like(confidence), 8 * (confidence - 0.5)])


def _sigmoid(values: Floats) -> Floats:
    return 0.5 * (1 + np.tanh(values / 2))


def _fit(basis: Floats, losses: Floats) -> tuple[Floats, Floats]:
    """Logistic regression by Newton's method. The prior keeps it finite when nothing is wrong."""
    prior = np.diag([0.1] + [1.0] * (basis.shape[1] - 1))
    weights = np.zeros(basis.shape[1])
    for _ in range(25):
        risk = _sigmoid(basis @ weights)
        curvature = basis.T @ (basis * (risk * (1 - risk))[:, None]) + prior
        step = np.linalg.solve(curvature, basis.T @ (losses - risk) - prior @ weights)
        weights += step / max(1.0, np.abs(step).max())
    return weights, np.linalg.inv(curvature)
