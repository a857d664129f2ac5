"""Compare two cohorts: the gates, then the formula, its intervals and the verdict."""

from collections.abc import Sequence
from math import ceil, floor

from darwin_site.hashing import sha256
from mutations.genome import formula, gates, limitations
from mutations.genome.fitness import MIN_PARTICIPANTS, Estimate, Fitness, Numbers, Scores, Verdict
from mutations.genome.intervals import Difference, differences
from mutations.genome.resampling import SCORE, completion_of
from mutations.observations.evidence import Evidence
from mutations.targets.study import Task


def compare(
    baseline: Evidence | None,
    evolved: Evidence | None,
    *,
    commits: gates.Commits | None = None,
    hashes: Sequence[str] = (),
) -> Fitness:
    """`hashes` are the two packs' own, and only save hashing the evidence again."""
    failures = gates.check(baseline, evolved, commits)
    if failures or baseline is None or evolved is None:
        return Fitness(failures=tuple(failures))
    tasks = formula.scored_tasks(baseline, evolved)
    hashes = hashes or [sha256(cohort.canonical()) for cohort in (baseline, evolved)]
    # Sorted, so that swapping the sides mirrors the interval exactly.
    found = differences(baseline, evolved, tasks, seed="/".join(sorted(hashes)))

    old, new = _scores(baseline, tasks), _scores(evolved, tasks)
    score, completion = _estimate(found[SCORE]), found[formula.COMPLETION]
    # Withholding "improved" is the cautious mistake, so half the usual margin is enough for it.
    completion_fell = completion.delta < -completion.margin / 2
    numbers = Numbers(
        baseline=old,
        evolved=new,
        delta=new.score - old.score,
        verdict=_verdict(score, completion.participants, completion_fell),
        participants=completion.participants,
        completion_fell=completion_fell,
        score=score,
        components={name: _estimate(found[name]) for name in formula.WEIGHTS},
        completions={task.id: _estimate(found[completion_of(task.id)]) for task in tasks},
    )
    return Fitness(numbers=numbers, limitations=tuple(limitations.find(baseline, evolved, numbers)))


def _verdict(score: Estimate, participants: int, completion_fell: bool) -> Verdict:
    if participants < MIN_PARTICIPANTS:
        return "inconclusive"
    if score.direction < 0:
        return "regressed"
    return "improved" if score.direction > 0 and not completion_fell else "inconclusive"


def _scores(cohort: Evidence, tasks: Sequence[Task]) -> Scores:
    exact = formula.components(formula.scored_attempts(cohort, tasks), tasks)
    rounded = {name: formula.half_up(value) for name, value in exact.items()}
    return Scores(formula.score(rounded), rounded)


def _estimate(difference: Difference) -> Estimate:
    """The bounds round outwards, so the interval that people read is the one that decides."""
    delta, margin = difference.delta, difference.margin
    return Estimate(
        baseline=round(difference.baseline, 2),
        evolved=round(difference.evolved, 2),
        delta=round(delta, 2) or 0.0,
        low=floor(100 * max(-100, delta - margin)) / 100,
        high=ceil(100 * min(100, delta + margin)) / 100,
    )
