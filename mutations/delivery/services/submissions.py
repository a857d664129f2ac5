"""A team's own agent works elsewhere: it reads how an approved change stands, and sends patches."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from django.db.models import Q
from django.utils import timezone

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.errors import Conflict, Refusal
from mutations.delivery import states
from mutations.delivery.models import MAX_PATCH_BYTES, Execution, Round
from mutations.delivery.queries import changes_from
from mutations.delivery.services import executions
from mutations.delivery.states import State
from mutations.portfolio.models import Analysis, Manifest
from mutations.portfolio.services import newer_base, renew
from mutations.targets.models import Target

MAX_UNFINISHED = 100


class Turn(StrEnum):
    AWAITING_APPROVAL = "awaiting_approval"
    DECLINED = "declined"
    AWAITING_PATCH = "awaiting_patch"
    CHECKING = "checking"
    FAILED = "failed"
    CHANGES_REQUESTED = "changes_requested"
    IN_REVIEW = "in_review"
    RELEASING = "releasing"
    RELEASED = "released"
    ROLLED_BACK = "rolled_back"
    DROPPED = "dropped"


TAKES_A_PATCH = (Turn.AWAITING_PATCH, Turn.FAILED, Turn.CHANGES_REQUESTED)

NEXT = {
    Turn.AWAITING_APPROVAL: "A person must approve the proposal in Darwin. Give your user its url, "
    "and call get_brief once they have.",
    Turn.DECLINED: "A person has declined it. Read `problem` before you propose anything else.",
    Turn.AWAITING_PATCH: "Make the change that `brief` describes on `base_commit`, run the "
    "validation commands, and call submit_patch.",
    Turn.CHECKING: "Darwin is checking a patch, which can take minutes. Call get_brief again in "
    "15 seconds.",
    Turn.FAILED: "The last round failed. Mend what `problem` and `failed_checks` show, and call "
    "submit_patch with the whole change against `base_commit`.",
    Turn.CHANGES_REQUESTED: "A reviewer wants what `reviewer_note` says. Call submit_patch with "
    "the whole change against `base_commit`.",
    Turn.IN_REVIEW: "A patch has passed the repository's checks, and waits for a reviewer. Give "
    "your user its url, and any `problem`: that comes from the skills, which replay users' tasks "
    "in a browser, and get_execution has their `trials`. It takes another patch only if the "
    "reviewer asks for changes.",
    Turn.RELEASING: "A reviewer has released it, and it is on its way. There is nothing to do.",
    Turn.RELEASED: "It was released. list_outcomes will say whether it worked.",
    Turn.ROLLED_BACK: "It was released and then rolled back. list_outcomes says what was measured.",
    Turn.DROPPED: "A person has rejected or cancelled it, so it takes no more patches. Read "
    "`problem` before you propose anything else.",
}


@dataclass(frozen=True)
class Standing:
    """How far a proposal has come."""

    analysis: Analysis
    manifest: Manifest | None = None
    execution: Execution | None = None

    @classmethod
    def of_analysis(cls, analysis: Analysis) -> Self:
        """By its first approval. A later one of other terms, such as a clean-up, has its own id."""
        manifest = analysis.manifests.last()
        return cls.of_manifest(manifest) if manifest else cls(analysis)

    @classmethod
    def of_manifest(cls, manifest: Manifest) -> Self:
        """A renewed manifest takes over from it."""
        newest = manifest.analysis.manifests.filter(bundle=manifest.bundle).first() or manifest
        [change] = changes_from([newest])
        return cls(manifest.analysis, change.manifest if change else newest, change)

    @property
    def turn(self) -> Turn:
        if self.manifest is None:
            return Turn.DECLINED if self.analysis.declined_at else Turn.AWAITING_APPROVAL
        if self.execution is None:
            return Turn.DROPPED if self.manifest.withdrawn_at else Turn.AWAITING_PATCH
        if self.execution.awaits_changes:
            return Turn.CHANGES_REQUESTED
        turns = {
            State.PREPARED: Turn.AWAITING_PATCH,
            State.FAILED: Turn.FAILED,
            State.RELEASED: Turn.RELEASED,
            State.ROLLED_BACK: Turn.ROLLED_BACK,
            **dict.fromkeys(states.WORKING, Turn.CHECKING),
            **dict.fromkeys(states.IN_REVIEW, Turn.IN_REVIEW),
            **dict.fromkeys(states.SHIPPING, Turn.RELEASING),
            **dict.fromkeys(states.DROPPED, Turn.DROPPED),
        }
        return turns[State(self.execution.state)]

    @property
    def base(self) -> str | None:
        """The commit that the next patch must apply to."""
        if self.execution is None:
            return (newer_base(self.manifest) or self.manifest.base_sha) if self.manifest else None
        is_retry = self.execution.state == State.FAILED
        return (
            is_retry and executions.base_of_retry(self.execution)
        ) or self.execution.working_base

    @property
    def last_round(self) -> Round | None:
        return self.execution.rounds.first() if self.execution else None

    @property
    def problem(self) -> str:
        """Why the last round failed, or why a person said no."""
        if self.turn is Turn.DECLINED:
            return self.analysis.decline_reason
        has_stopped = self.turn in (Turn.FAILED, Turn.DROPPED)
        return self.execution.problem if self.execution and has_stopped else ""

    @property
    def reviewer_note(self) -> str:
        """What was asked for stands until a round has passed, however many fail on the way."""
        if self.execution is None:
            return ""
        reviewed = self.execution.rounds.exclude(opened_at=None)
        return reviewed.values_list("change_request", flat=True).first() or ""


def unfinished(target: Target) -> list[Standing]:
    """What waits for a patch, and then the agents' proposals that wait for a person."""
    unstarted = target.manifests.unstarted()
    failed = target.executions.once_each().filter(state=State.FAILED, reverts=None)
    approved = target.manifests.filter(Q(pk__in=unstarted) | Q(pk__in=failed.values("manifest")))
    standings = map(Standing.of_manifest, approved.select_related("analysis")[:MAX_UNFINISHED])
    proposed = target.analyses.awaiting_approval()[:MAX_UNFINISHED]
    return [*(one for one in standings if one.turn in TAKES_A_PATCH), *map(Standing, proposed)]


def submit_patch(actor: Actor, standing: Standing, patch: str) -> Standing:
    """Begin a round. Sending the same patch again while it is under way changes nothing."""
    require(actor, Role.OPERATOR, "submit a patch", on=standing.analysis.target)
    if (manifest := standing.manifest) is None:
        raise Conflict("not_approved", NEXT[standing.turn])
    patch = _checked(patch)
    if standing.turn not in TAKES_A_PATCH:
        last = standing.last_round
        if standing.turn is not Turn.DROPPED and last and last.instruction == patch:
            return standing
        raise Conflict("wrong_state", NEXT[standing.turn])
    if standing.execution is None and newer_base(manifest):  # others commit while an agent works
        manifest = renew(actor, manifest, now=timezone.now())
    started = executions.start_execution(actor, manifest, patch=patch, by_agent=True)
    return Standing(standing.analysis, started.manifest, started)


def _checked(patch: str) -> str:
    if "\0" in patch or patch.encode(errors="replace").decode() != patch:
        raise Refusal("invalid_patch", "A patch is UTF-8 text. Make it with git diff --binary.")
    if len(patch.encode()) > MAX_PATCH_BYTES:
        raise Refusal("patch_too_large", f"A patch may be up to {MAX_PATCH_BYTES:,} bytes.")
    if not any(line.startswith(("diff --git ", "--- ")) for line in patch.splitlines()):
        raise Refusal(
            "invalid_patch",
            "That is not a unified diff. Send the output of "
            "`git add --all && git diff --cached --binary BASE_COMMIT`.",
        )
    return patch if patch.endswith("\n") else f"{patch}\n"
