"""What a look at an experiment finds. Experiments store it, so a new field needs a default."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

Verdict = Literal["improved", "regressed", "inconclusive", "invalid"]
Interval = tuple[float, float]

TONES = {"improved": "good", "regressed": "bad", "inconclusive": "neutral", "invalid": "warn"}
_EXPLANATIONS = {
    "improved": "People did better with the change, by more than chance explains.",
    "regressed": "People did worse with the change, by more than chance explains.",
    "inconclusive": "Chance could explain the difference between the arms.",
    "invalid": "The arms do not hold the people that they should, so no effect can be trusted.",
}


class Plan(BaseModel, frozen=True):
    people: int
    """A side, who must reach the task."""
    days: int
    baseline: float
    """The present completion rate, or value for each person."""
    effect: float
    """The smallest that so many people find four times in five, in the baseline's unit."""

    @property
    def points(self) -> float:
        return 100 * self.effect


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
    weekly_people: float | None = None
    """Who reach the task, in the experiment or not."""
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

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self.verdict]

    @property
    def unit(self) -> str:
        return "points" if self.measure == "completion" else "value a person"

    @property
    def weekly(self) -> list[str]:
        """The effect and its interval, if everybody who reaches the task had the change."""
        if self.effect is None or not (self.interval and self.weekly_people):
            return []
        return [f"{one * self.weekly_people:+,.0f}" for one in (self.effect, *self.interval)]

    @property
    def summary(self) -> str:
        """As in "+5.2 points (95% interval +1.0 to +9.4)"."""
        if self.effect is None:
            return "No effect can be given"
        effect = f"{in_words(self.effect, self.measure)} {self.unit}"
        if self.interval is None:
            return f"{effect}, from too few people to bound it"
        low, high = (in_words(end, self.measure) for end in self.interval)
        return f"{effect} (95% interval {low} to {high})"


def in_words(effect: float, measure: str) -> str:
    return f"{100 * effect:+z.1f}" if measure == "completion" else f"{effect:+z,.2f}"
