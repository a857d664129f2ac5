"""The formula, unrounded, over cohorts whose participants or days are reweighted.

NumPy only adds and sorts integers here, and the draws come from SHAKE-256, so every version of it
and every processor gives the same figures.
"""

import hashlib
from collections.abc import Iterator, Sequence
from math import fsum

import numpy as np
from numpy.typing import NDArray

from mutations.genome.formula import WEIGHTS
from mutations.observations.evidence import Evidence
from mutations.targets.study import Task

Integers = NDArray[np.int64]
Values = dict[str, float]
"""The score, each component and each task's completion, 0 to 100. An undefined one is absent."""

SCORE = "score"
_FIXED_POINT = 10**9


def completion_of(task_id: str) -> str:
    return f"completion of {task_id}"


class Sample:
    """A cohort's attempts, sorted by task, then success, then duration."""

    def __init__(self, cohort: Evidence, tasks: Sequence[Task], people: dict[str, int]) -> None:
        position = {task.id: index for index, task in enumerate(tasks)}
        rows = sorted(
            (
                2 * index + (attempt.outcome == "success"),
                attempt.duration_ms,
                _FIXED_POINT
                * tasks[index].optimal
                // max(tasks[index].optimal, attempt.interactions),
                attempt.validation_errors,
                people[row.participant],
                row.day.toordinal(),
            )
            for row in cohort.figures
            for attempt in row.attempts
            if (index := position.get(attempt.task)) is not None
        )
        columns = np.array(rows, dtype=np.int64).T.copy()
        group, self._duration, self._efficiency, self._errors, self._person, self._day = columns
        self._edges = np.searchsorted(group, np.arange(2 * len(tasks) + 1))
        self._tasks = tasks
        self.attempts = len(rows)
        self.participants = len(np.unique(self._person))
        self.values = self._evaluate(np.ones(len(rows), dtype=np.int64))

    def redrawn(self, times_drawn: Integers) -> Values:
        return self._evaluate(times_drawn[self._person])

    def without_each_day(self) -> Iterator[tuple[float, Values]]:
        """Each day's share of the attempts, and the values of all the other days."""
        for day in np.unique(self._day):
            kept = (self._day != day).astype(np.int64)
            yield 1 - int(kept.sum()) / self.attempts, self._evaluate(kept)

    def _evaluate(self, weights: Integers) -> Values:
        running = np.concatenate(([0], weights.cumsum()))
        total = int(running[-1])
        if not total:
            return {}
        edges = running[self._edges].tolist()
        values: Values = {}
        successes, speeds = 0, []
        for index, task in enumerate(self._tasks):
            start, first_success, end = edges[2 * index : 2 * index + 3]
            won = end - first_success
            successes += won
            if end > start:
                values[completion_of(task.id)] = 100 * won / (end - start)
            if won:
                ranks = (first_success + (won + 1) // 2, first_success + won // 2 + 1)
                lower, upper = self._duration[running.searchsorted(ranks) - 1].tolist()
                speeds.append(task.ideal_ms / max(task.ideal_ms, (lower + upper) / 2))
        shares = (
            successes / total,
            int(weights @ self._efficiency) / (_FIXED_POINT * total),
            max(0, 1 - int(weights @ self._errors) / total),
            len(speeds) / len(self._tasks),
            fsum(speeds) / len(self._tasks),
        )
        values.update((name, 100 * share) for name, share in zip(WEIGHTS, shares, strict=True))
        values[SCORE] = fsum(weight * values[name] for name, weight in WEIGHTS.items()) / 100
        return values


def draws(seed: str, people: int, count: int) -> Iterator[Integers]:
    """How often each person is drawn, in each of `count` resamples of everybody."""
    for number in range(count):
        stream = hashlib.shake_256(f"{seed}/{number}".encode()).digest(4 * people)
        picks = np.frombuffer(stream, dtype="<u4").astype(np.int64) * people >> 32
        yield np.bincount(picks, minlength=people)
