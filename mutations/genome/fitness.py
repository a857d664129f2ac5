"""The result of comparing two cohorts. Outcomes store it, so a change needs a new format."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from mutations.genome import formula
from mutations.genome.gates import Failure

Verdict = Literal["improved", "regressed", "inconclusive"]

MIN_PARTICIPANTS = 30


@dataclass(frozen=True)
class Scores:
    """Formula 1.0.0 for one cohort."""

    score: int
    components: dict[str, int]


@dataclass(frozen=True)
class Estimate:
    """A figure from 0 to 100 in both cohorts, to two places, and an interval on the difference."""

    baseline: float
    evolved: float
    delta: float
    low: float
    high: float

    @property
    def direction(self) -> int:
        """1 or -1 when the interval lies wholly on that side of zero, otherwise 0."""
        return (self.low > 0) - (self.high < 0)


@dataclass(frozen=True)
class Numbers:
    baseline: Scores
    evolved: Scores
    delta: int
    verdict: Verdict
    participants: int
    """Those who finished an attempt, in the cohort that has fewer."""
    completion_fell: bool
    score: Estimate
    components: dict[str, Estimate]
    completions: dict[str, Estimate]
    """By task."""

    @property
    def explanation(self) -> str:
        if self.verdict == "improved":
            return "Fitness rose by more than chance and day-to-day drift explain."
        if self.verdict == "regressed":
            return "Fitness fell by more than chance and day-to-day drift explain."
        if self.participants < MIN_PARTICIPANTS:
            return (
                f"Too few people to tell. A verdict needs {MIN_PARTICIPANTS} a side, "
                f"and the smaller cohort has {self.participants}."
            )
        if self.score.direction > 0:
            return "The score rose, but fewer tasks were completed. Giving up takes fewer clicks."
        return "The difference is within what chance and day-to-day drift could explain."


class Fitness(BaseModel):
    """Either numbers, or the gates that failed."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    formula_version: str = formula.VERSION
    numbers: Numbers | None = None
    failures: tuple[Failure, ...] = ()
    limitations: tuple[str, ...] = ()

    @property
    def status(self) -> Literal["measured", "insufficient"]:
        return "measured" if self.numbers else "insufficient"

    def limited_by(self, *limitations: str) -> Self:
        return self.model_copy(update={"limitations": (*self.limitations, *limitations)})
