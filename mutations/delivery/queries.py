"""What the pages of an execution show."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from django.utils.safestring import SafeString, mark_safe

from darwin_site.errors import Refusal
from darwin_site.jobs.models import Job
from darwin_site.lib.addresses import remote_preview_url
from mutations.delivery import states
from mutations.delivery.models import NO_NEW_WORK, Execution, Round
from mutations.delivery.services import (
    executions,
    previews,
    pull_requests,
    releases,
    rounds,
    verification,
)
from mutations.delivery.states import State
from mutations.portfolio.models import Manifest
from mutations.targets.models import Deployment
from mutations.targets.repository import Commit, as_refusal

MAX_HIGHLIGHTED_CHARACTERS = 300_000

MAX_LISTED_MOVES = 20


@dataclass
class Review:
    """One round of an execution, as its review page shows it."""

    execution: Execution
    round: Round

    @property
    def is_current(self) -> bool:
        return self.round.number == self.execution.round_number

    @property
    def is_working(self) -> bool:
        return self.execution.state in states.WORKING

    @property
    def is_open(self) -> bool:
        return self.is_current and self.execution.state in states.IN_REVIEW

    @property
    def is_stalled(self) -> bool:
        return self.execution.state in states.SHIPPING and not self.is_busy

    @property
    def can_roll_back(self) -> bool:
        is_merged_change = self.execution.state in states.MERGED and not self.execution.reverts_id
        return is_merged_change and not self.rollback

    @property
    def is_busy(self) -> bool:
        return (self.is_current and self.is_working) or bool(self.job and self.job.is_active)

    @property
    def can_stop(self) -> bool:
        return self.execution.state == State.RELEASING and not self.execution.merge_request

    @property
    def can_start_preview(self) -> bool:
        """A round that validated an approved merge again began none by itself."""
        return bool(self.job or self.round.keeps_approval) and not self.is_busy

    @property
    def can_check_again(self) -> bool:
        execution = self.execution
        has_failed = execution.state == State.FAILED and not execution.awaits_changes
        return has_failed and bool(self.round.head_sha)

    @property
    def shows_reason(self) -> bool:
        """Why Darwin began a round is old news once its release has been approved."""
        is_approved = (
            self.execution.state == State.RELEASING
            or self.execution.merged_sha
            or (
                self.round.keeps_approval and self.is_open  # and the release was then taken back
            )
        )
        return bool(self.round.reason) and not (self.is_current and is_approved)

    @property
    def agent_revises(self) -> bool:
        return executions.reviser_of(self.execution) is not None

    @property
    def is_watched(self) -> bool:
        """Whether the forge or production may change this page while nobody presses anything."""
        return self.is_current and self.execution.state not in states.SETTLED

    @property
    def moment(self) -> str:
        """Changes whenever the page as a whole should be drawn again."""
        execution, later = self.execution, self.later_deployment
        state = "review" if execution.state in states.IN_REVIEW else execution.state
        marks = f"{self.is_busy:d}{later is not None:d}{self.can_stop:d}"
        return f"{state}.{execution.round_number}.{marks}"

    @property
    def requirements(self) -> list[dict[str, str | bool]]:
        is_relevant = self.is_open or (self.is_current and self.execution.state == State.RELEASING)
        return self.round.requirements if is_relevant else []

    @cached_property
    def newer_base(self) -> str:
        """The default branch's tip, if it has moved on since this round was validated."""
        try:
            tip = self.execution.target.open_repository().tip(self.execution.into)
        except Refusal:
            return ""
        return tip if tip != self.round.base_sha else ""

    @cached_property
    def implementing_round(self) -> Round:
        """The round that made the change, which a later one may only have checked again."""
        made = self.execution.rounds.exclude(implementer__in=NO_NEW_WORK)
        return made.filter(number__lte=self.round.number).defer("patch").first() or self.round

    @cached_property
    def history(self) -> list[Round]:
        rows = self.execution.rounds.select_related("started_by", "changes_requested_by")
        return list(rows.defer("patch", "instruction", "report", "checks", "files"))

    @property
    def stages(self) -> list[tuple[str, str]]:
        return states.stages(State(self.execution.state))

    @cached_property
    def job(self) -> Job | None:
        if self.execution.state in states.SHIPPING:
            key = releases.release_key(self.execution)
        elif self.execution.state in states.DROPPED:
            key = pull_requests.closing_key(self.execution)
        elif self.is_current and self.is_working:
            key = (rounds.opening_key if self.round.ended_at else rounds.round_key)(self.round)
        elif self.is_open:
            key = previews.preview_key(self.round)
        else:
            return None
        return Job.objects.newest(key)

    @cached_property
    def preview_url(self) -> str:
        is_up = self.is_open and not self.is_busy and previews.is_running(self.round.preview_folder)
        if not (is_up and self.round.preview_url):
            return ""
        return remote_preview_url(self.execution.public_id) or self.round.preview_url

    @cached_property
    def rollback(self) -> Execution | None:
        return self.execution.rollbacks.live().first()

    @cached_property
    def later_deployment(self) -> Deployment | None:
        return verification.later_deployment(self.execution)

    @cached_property
    def diffs(self) -> list[SafeString]:
        """The patch, file by file. Empty when it is too long to read in a page."""
        from pygments import highlight
        from pygments.formatters import HtmlFormatter
        from pygments.lexers.diff import DiffLexer

        if len(self.round.patch) > MAX_HIGHLIGHTED_CHARACTERS:
            return []
        parts = filter(None, re.split(r"^(?=diff --git )", self.round.patch, flags=re.MULTILINE))
        formatter = HtmlFormatter(nowrap=True)  # it escapes the text
        return [mark_safe(highlight(part, DiffLexer(), formatter)) for part in parts]


def changes_from(manifests: Sequence[Manifest]) -> list[Execution | None]:
    """For each, the change whose state it shows: its own, or one that a renewal carries on."""
    rows = Execution.objects.filter(
        manifest__analysis__in=[manifest.analysis_id for manifest in manifests], reverts=None
    )
    changes = list(rows.select_related("manifest", "target").defer("manifest__canonical"))

    def change_from(manifest: Manifest) -> Execution | None:
        alike = [
            change
            for change in changes
            if change.manifest.analysis_id == manifest.analysis_id
            and change.manifest.bundle == manifest.bundle
            and (change.manifest_id >= manifest.pk or change.state in states.UNMERGED)
        ]
        merged = (one for one in alike if one.manifest_id == manifest.pk and one.merged_sha)
        return next((one for one in merged if not one.is_dropped), next(iter(alike), None))

    return list(map(change_from, manifests))


@dataclass(frozen=True)
class BaseMovement:
    """What has happened on the default branch since a manifest was made."""

    commits: list[Commit]
    files: list[str]
    other_files: int


def base_movement(manifest: Manifest, tip: str) -> BaseMovement | None:
    """None if the manifest's base has gone from the repository."""
    try:
        with as_refusal():
            repository = manifest.target.open_repository()
            commits = repository.commits_between(manifest.base_sha, tip, limit=MAX_LISTED_MOVES)
            files = repository.git.changed_paths(manifest.base_sha, tip)
    except Refusal:
        return None
    return BaseMovement(commits, files[:MAX_LISTED_MOVES], len(files[MAX_LISTED_MOVES:]))
