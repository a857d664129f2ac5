"""An execution's trials, arranged for its review page, its entry in Genome and the API."""

from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

from django.db.models import Prefetch

from darwin_site.lib.hashing import digest
from harness.models import Replay
from harness.queries import Walkthrough
from mutations.delivery.models import Execution, Round
from mutations.delivery.states import IN_REVIEW, State
from mutations.guards import gate
from mutations.guards.models import Comparison, Trial
from mutations.guards.queries import Guard, guards_of
from mutations.guards.rules.findings import SkillFinding

NEEDED = ("document", "fetch", "xhr", "script")
ERRORS_OF_A_KIND = 3


@dataclass(frozen=True)
class Screenshot:
    """The page as one replay left it."""

    label: str
    replay: Replay | None

    @cached_property
    def walkthrough(self) -> Walkthrough | None:
        return Walkthrough(self.replay) if self.replay and self.replay.trace_hash else None

    @cached_property
    def image(self) -> str:
        moments = self.walkthrough.moments if self.walkthrough else []
        return next((each.screenshot for each in reversed(moments) if each.screenshot), "")

    @cached_property
    def errors(self) -> list[str]:
        """What the browser met. A skill's own reason is only the step that it could not take."""
        if not (seen := self.walkthrough) or (self.replay and self.replay.passed):
            return []
        requests = [
            f"{call['method']} {urlsplit(call['url']).path} "
            + (f"answered {call['status']}" if call["status"] else "got no answer")
            for call in seen.network
            if call["resource"] in NEEDED and not call["blocked"]
            if not call["status"] or call["status"] >= HTTPStatus.BAD_REQUEST
        ]
        scripts = [
            f"Console: {line['text']}"
            for line in seen.console
            if line["level"] == "error" and not line["text"].startswith("Failed to load resource")
        ]
        blocked = [f"{origin} is not approved, so it was blocked" for origin in seen.blocked]
        kinds = (
            list(dict.fromkeys(kind))[:ERRORS_OF_A_KIND] for kind in (requests, scripts, blocked)
        )
        words = " ".join(seen.observation.get("text", "").split())
        return [*chain(*kinds), *([f"The page said: {words}"] if words else [])]


def _screenshots(each: Comparison) -> list[Screenshot]:
    flagged = {"Flag off": each.after, "Flag on": each.flagged}
    sides = {"Before": each.before, **(flagged if each.flag else {"After": each.after})}
    return [Screenshot(label, replay) for label, replay in sides.items()]


@dataclass(frozen=True)
class TrialReport:
    trial: Trial
    blocks: bool

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """The worst first."""
        order = list(SkillFinding)
        return sorted(self.trial.comparisons.all(), key=lambda each: order.index(each.finding))

    @cached_property
    def rows(self) -> list[tuple[Comparison, list[Screenshot]]]:
        return [(each, _screenshots(each)) for each in self.comparisons]

    def as_json(self) -> dict[str, Any]:
        """Genome's export and the API both give this, so every name is a promise."""
        trial = self.trial
        return {
            "place": trial.place,
            "commit": trial.commit,
            "compared_with": trial.compared_with or None,
            "status": trial.status,
            "stops_release": self.blocks,
            "skills": [
                {"id": each.skill.slug, "finding": None if trial.is_running else each.finding.value}
                for each in self.comparisons
            ],
            "overrides": [
                {
                    "status": each.seen,
                    "reason": each.reason,
                    "given_by": str(each.given_by or "Darwin"),
                    "given_at": each.created_at,
                }
                for each in trial.overrides.all()
            ],
        }


def latest_trials(execution: Execution) -> list[TrialReport]:
    """Those of its last round, and of its release."""
    last = execution.rounds.defer("patch").first()
    return GuardReport(execution, last).sheets if last else []


@dataclass(frozen=True)
class GuardReport:
    execution: Execution
    round: Round

    @cached_property
    def sheets(self) -> list[TrialReport]:
        commits = [self.round.head_sha, self.execution.merged_sha if self.is_current else ""]
        comparisons = Comparison.objects.select_related("skill__contract", "before", "after")
        trials = (
            Trial.objects.filter(execution=self.execution, commit__in=commits)
            .standing()
            .prefetch_related(Prefetch("comparisons", comparisons), "overrides__given_by")
        )
        blocking = set(gate.blocking(self.execution))
        return [TrialReport(trial, trial in blocking) for trial in trials]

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
        blocker = gate.blocker(self.execution)
        return digest([trials, blocker and blocker.reason])[:16]
