"""An execution's trials, arranged for its review page."""

from dataclasses import dataclass
from functools import cached_property

from django.db.models import Prefetch

from darwin_site.hashing import digest
from harness.models import Replay
from harness.pages.story import Story
from mutations.delivery.models import Execution, Round
from mutations.delivery.states import IN_REVIEW, State
from mutations.guards import gate
from mutations.guards.findings import Finding
from mutations.guards.models import Comparison, Trial
from mutations.guards.skills import Guard, guards_of


@dataclass(frozen=True)
class Shot:
    """The page as one replay left it."""

    label: str
    replay: Replay | None

    @cached_property
    def image(self) -> str:
        moments = Story(self.replay).moments if self.replay and self.replay.trace_hash else []
        return next((each.screenshot for each in reversed(moments) if each.screenshot), "")


@dataclass(frozen=True)
class Sheet:
    trial: Trial
    blocks: bool

    @cached_property
    def rows(self) -> list[tuple[Comparison, list[Shot]]]:
        """The worst first."""
        order = list(Finding)
        ranked = sorted(self.trial.comparisons.all(), key=lambda each: order.index(each.finding))
        return [(each, [Shot("Before", each.before), Shot("After", each.after)]) for each in ranked]


@dataclass(frozen=True)
class Report:
    execution: Execution
    round: Round

    @cached_property
    def sheets(self) -> list[Sheet]:
        commits = [self.round.head_sha, self.execution.merged_sha if self.is_current else ""]
        comparisons = Comparison.objects.select_related("skill__contract", "before", "after")
        trials = (
            Trial.objects.filter(execution=self.execution, commit__in=commits)
            .standing()
            .prefetch_related(Prefetch("comparisons", comparisons), "overrides__given_by")
        )
        blocking = set(gate.blocking(self.execution))
        return [Sheet(trial, trial in blocking) for trial in trials]

    @property
    def is_current(self) -> bool:
        return self.round.number == self.execution.round_number

    @property
    def is_open(self) -> bool:
        return self.is_current and self.execution.state in IN_REVIEW

    @property
    def is_running(self) -> bool:
        return any(sheet.trial.is_running for sheet in self.sheets)

    @property
    def can_try_again(self) -> bool:
        is_live = self.is_current and self.execution.state == State.RELEASED
        return (self.is_open or is_live) and bool(self.guards) and not self.is_running

    @cached_property
    def guards(self) -> list[Guard]:
        return guards_of(self.execution.target)

    @property
    def left_out(self) -> list[Guard]:
        return gate.untried(self.execution) if self.is_open else []

    @property
    def moment(self) -> str:
        """Changes whenever the section should be drawn again."""
        trials = [[each.trial.public_id, each.trial.status, each.blocks] for each in self.sheets]
        return digest([trials, gate.blocker(self.execution)])[:16]
