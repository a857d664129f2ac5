"""A comparison as people read it, whether it is a change's outcome or of any two versions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mutations.genome import plots
from mutations.genome.fitness import Fitness
from mutations.genome.outcome import CohortFacts
from mutations.genome.signals import SignalChange
from mutations.observations.models import EvidencePack


@dataclass(frozen=True)
class Side:
    name: str
    facts: CohortFacts | None
    pack: EvidencePack | None


@dataclass(frozen=True)
class Report:
    fitness: Fitness
    baseline: Side
    evolved: Side
    signals: Sequence[SignalChange]
    helped_task: str | None = None

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.baseline, self.evolved

    @property
    def tone(self) -> str:
        numbers = self.fitness.numbers
        return plots.VERDICT_TONES[numbers.verdict] if numbers else "neutral"

    @property
    def component_rows(self) -> list[plots.Row]:
        return plots.component_rows(self.fitness.numbers) if self.fitness.numbers else []

    @cached_property
    def task_rows(self) -> list[plots.Row]:
        numbers = self.fitness.numbers
        return plots.task_rows(numbers, self.helped_task) if numbers else []

    @property
    def helped(self) -> plots.Row | None:
        return next((row for row in self.task_rows if row.label == self.helped_task), None)
