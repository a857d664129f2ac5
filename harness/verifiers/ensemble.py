"""Voting. An unverified vote abstains, and a programmatic failure is final."""

from collections.abc import Sequence

from harness.verifiers.verdict import Verdict


def combine(programmatic: Verdict, others: Sequence[Verdict]) -> Verdict:
    """A pass needs most of the votes cast, so one dissent against one assent fails."""
    votes = [programmatic, *others]
    cast = [vote for vote in votes if vote.passed is not None]
    against = [vote for vote in cast if not vote.passed]
    passed = programmatic.passed is True and 2 * len(against) < len(cast)
    support = sum(vote.confidence for vote in cast if vote.passed is passed) / len(cast)
    return programmatic.model_copy(
        update={
            "verifier": "ensemble",
            "passed": passed,
            "confidence": round(support if programmatic.passed else programmatic.confidence, 3),
            "reason": "" if passed else " ".join(vote.reason for vote in against),
            "votes": votes,
        }
    )
