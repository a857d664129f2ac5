"""What a look at an experiment finds. Experiments store it, so a new field needs a default."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

Verdict = Literal["improved", "regressed", "inconclusive", "invalid"]
Interval = tuple[float, float]

TONES = {"improved": "good", "regressed": "bad", "inconclusive": "neutral", "invalid": "warn"}


class Plan(BaseModel, frozen=True):
    people: int
    """A side, who must reach the task."""
    days: int
    baseline: float
    """The present completion rate, or value for each person."""
    effect: float
    """The smallest that so many people find four times in five, in the baseline's unit."""

    @property
    def relative_effect(self) -> float:
        return self.effect / self.baseline


class Arm(BaseModel, frozen=True):
    variant: str
    people: int
    """Those who are counted: they reached the task, and their window has passed."""
    successes: int
    mean: float | None
    """Of the measure, before any adjustment."""
    exposed: int
    waiting: int
    intended_share: float

    @property
    def reached(self) -> int:
        return self.people + self.waiting

    @property
    def unreached(self) -> int:
        return self.exposed - self.reached


class Guardrail(BaseModel, frozen=True):
    task: str
    """Blank for the one that counts errors."""
    rates: tuple[float, float]
    """In the control, and with the change."""
    people: tuple[int, int]
    effect: float
    interval: Interval
    is_harmed: bool


class Look(BaseModel, frozen=True):
    at: datetime
    people: int
    effect: float
    interval: Interval


class Segment(BaseModel, frozen=True):
    name: str
    value: str
    people: tuple[int, int]
    effect: float
    interval: Interval


class Shortfall(BaseModel, frozen=True):
    """A group of people whose split is much further off than the others'."""

    name: str
    value: str
    people: list[int]
    """In each arm."""

    def __str__(self) -> str:
        counts = " to ".join(f"{count:,}" for count in self.people)
        return f"Where {self.name} is {self.value}, the split is {counts}. Elsewhere it is sound."


class Result(BaseModel, frozen=True):
    verdict: Verdict
    effect: float | None
    """The change less the control: in completions, or in value, for each person."""
    interval: Interval | None
    arms: list[Arm]
    """The control first."""
    limitations: list[str]
    variant: str
    """The arm that the effect is of."""
    task: str
    measure: Literal["completion", "value"]
    evidence_class: str
    is_final: bool
    """No later look is needed, or allowed by the plan."""
    progress: float | None = None
    """The part of the plan that is done."""
    in_both_arms: int = 0
    per_week: float | None = None
    """The effect, if everybody who reaches the task had the change."""
    variance_removed: float = 0
    harm: str = ""
    """Why the change should be switched off at once."""
    guardrails: list[Guardrail] = []
    looks: list[Look] = []
    segments: list[Segment] = []
    shortfalls: list[Shortfall] = []

    @property
    def tone(self) -> str:
        return TONES[self.verdict]

    def in_words(self, amount: float) -> str:
        """An effect, or an end of its interval."""
        return f"{100 * amount:+.1f}" if self.measure == "completion" else f"{amount:+,.2f}"

    @property
    def summary(self) -> str:
        """As in "+5.2 points (95% interval +1.0 to +9.4)"."""
        if self.effect is None:
            return "No effect can be given"
        unit = "points" if self.measure == "completion" else "a person"
        if self.interval is None:
            return f"{self.in_words(self.effect)} {unit}, from too few people to bound it"
        low, high = map(self.in_words, self.interval)
        return f"{self.in_words(self.effect)} {unit} (95% interval {low} to {high})"
