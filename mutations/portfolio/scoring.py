"""Darwin's own scores. A model's claim about the strength of its evidence counts for nothing."""

from collections.abc import Iterable, Mapping, Sequence

from mutations.observations.evidence import Signal
from mutations.observations.rules import is_costly, sentence
from mutations.portfolio.proposals import Candidate, Citation, Draft, Mutation, Scores

WIDESPREAD = 10
"""The number of participants from which a signal's reach counts in full."""


def evidence_strength(cited: Sequence[Signal], *, cap: int) -> int:
    """The mean, so that citing more adds nothing. Symptoms count only where no cause is cited."""
    counted = [signal for signal in cited if not signal.symptom] or cited
    return min(cap, sum(map(_strength, counted)) // len(counted))


def total(scores: Scores) -> int:
    hundredths = (
        35 * scores.evidence_strength
        + 25 * scores.user_impact
        + 20 * scores.feasibility
        + 20 * scores.validation_clarity
    )
    return (hundredths + 50) // 100


def rank(
    mutations: Iterable[Mutation], signals: Mapping[str, Signal], *, cap: int
) -> list[Candidate]:
    """By total. Equal totals keep the order in which they were proposed."""
    candidates = []
    for mutation in mutations:
        strength = evidence_strength([signals[name] for name in mutation.evidence_ids], cap=cap)
        scores = mutation.scores.model_copy(update={"evidence_strength": strength})
        candidates.append(Candidate(**{**dict(mutation), "scores": scores, "total": total(scores)}))
    return sorted(candidates, key=lambda candidate: -candidate.total)


def as_mutation(draft: Draft) -> Mutation:
    """A person's draft stands alone, in no cluster, and claims no evidence strength."""
    scores = Scores(**dict(draft.scores), evidence_strength=0)
    return Mutation(**{**dict(draft), "id": "M1", "cluster_ids": [], "scores": scores})


def cite(signal: Signal) -> Citation:
    return Citation(
        id=signal.id,
        rule=signal.rule,
        task=signal.task,
        route=signal.route,
        target=signal.target,
        summary=sentence(signal),
    )


def _strength(signal: Signal) -> int:
    """Up to 60 for how many people showed it, and 40 for a clear loss of completions."""
    reach = 60 * min(signal.participants, WIDESPREAD) // WIDESPREAD
    return reach + (40 if is_costly(signal) else 0)
