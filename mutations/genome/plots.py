"""A comparison as rows of a forest plot: every interval on one scale, with zero in the middle."""

from dataclasses import dataclass

from mutations.genome import formula
from mutations.genome.fitness import MIN_PARTICIPANTS, Estimate, Numbers
from mutations.genome.wording import signed

VERDICT_TONES = {"improved": "good", "regressed": "bad", "inconclusive": "neutral"}
_DIRECTION_TONES = {1: "good", -1: "bad", 0: "neutral"}
_HALF_WIDTH = 46


@dataclass(frozen=True)
class Row:
    label: str
    note: str
    estimate: Estimate
    tone: str
    reach: float
    """The change at the plot's edges."""

    @property
    def change(self) -> str:
        return signed(self.estimate.delta)

    @property
    def interval(self) -> str:
        return self.estimate.interval

    @property
    def x(self) -> dict[str, str]:
        """Positions as SVG percentages."""
        return {
            part: f"{50 + _HALF_WIDTH * getattr(self.estimate, part) / self.reach:.1f}%"
            for part in ("low", "delta", "high")
        }


def rows(numbers: Numbers, helped_task: str | None = None) -> list[Row]:
    """The score, its components, then the completion of the task that the change should help."""
    parts = [
        (formula.LABELS[name], f"{weight}% of the score", numbers.components[name])
        for name, weight in formula.WEIGHTS.items()
    ]
    if helped_task in numbers.completions:
        note = "The task that this change should help"
        parts.append((f"Completion of {helped_task}", note, numbers.completions[helped_task]))
    estimates = [numbers.score, *(estimate for *_, estimate in parts)]
    reach = max(max(-estimate.low, estimate.high) for estimate in estimates)
    enough = numbers.participants >= MIN_PARTICIPANTS
    return [
        Row("Fitness", "Before rounding", numbers.score, VERDICT_TONES[numbers.verdict], reach),
        *(
            Row(label, note, estimate, _DIRECTION_TONES[estimate.direction * enough], reach)
            for label, note, estimate in parts
        ),
    ]
