"""The fossil record: every change to a target, with what became of it."""

from dataclasses import dataclass

from django.db.models import Prefetch, QuerySet

from mutations.delivery.models import Execution
from mutations.delivery.states import DROPPED, State
from mutations.genome.fitness import Numbers
from mutations.genome.models import Outcome, Status
from mutations.genome.plots import Row, rows
from mutations.targets.models import Target


def changes(target: Target) -> QuerySet[Execution]:
    """Newest first. A rollback is part of the entry of the change that it undoes."""
    newest = Outcome.objects.select_related("rollback__released_by")[:1]
    return (
        target.executions.filter(reverts=None)
        .select_related("manifest", "deployment", "started_by", "released_by", "dropped_by")
        .prefetch_related(Prefetch("outcomes", newest, to_attr="newest_outcomes"))
    )


@dataclass(frozen=True)
class Entry:
    execution: Execution
    outcome: Outcome | None

    @classmethod
    def of(cls, change: Execution) -> "Entry":
        """`change` comes from `changes`."""
        return cls(change, next(iter(vars(change)["newest_outcomes"]), None))

    @property
    def is_rolled_back(self) -> bool:
        return bool(self.outcome and self.outcome.status == Status.ROLLED_BACK)

    @property
    def is_retained(self) -> bool:
        return self.execution.state == State.RELEASED and not self.is_rolled_back

    @property
    def is_dropped(self) -> bool:
        return self.execution.state in DROPPED

    @property
    def fate(self) -> str:
        if self.is_rolled_back:
            return "Rolled back"
        if self.is_dropped:
            return self.execution.get_state_display()
        return "Retained" if self.is_retained else "In progress"

    @property
    def tone(self) -> str:
        return {"Retained": "good", "Rolled back": "warn", "In progress": "info"}.get(
            self.fate, "neutral"
        )

    @property
    def numbers(self) -> Numbers | None:
        return self.outcome.contents.fitness.numbers if self.outcome else None

    @property
    def rows(self) -> list[Row]:
        if self.outcome and self.numbers:
            return rows(self.numbers, self.outcome.contents.helped_task)
        return []
