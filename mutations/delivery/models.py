from functools import cached_property
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.urls import reverse

from darwin_site.records import Record
from mutations.delivery import states
from mutations.delivery.forges.base import Proposal
from mutations.delivery.states import State
from mutations.portfolio.models import Manifest
from mutations.portfolio.rules.flags import FlagTerms
from mutations.targets.models import Deployment, Target

CHANGES_REQUESTED = "changes_requested"
MAX_PATCH_BYTES = 1_000_000

_LIVE = ~Q(state__in=[state.value for state in states.DROPPED])


class _Shared(Record):
    """A row that pages, jobs and callbacks write to at the same time."""

    class Meta:
        abstract = True

    def amend(self, **changes: Any) -> None:
        """Write these fields and no others."""
        for name, value in changes.items():
            setattr(self, name, value)
        self.save(update_fields=list(changes))


class MergeRequest(models.TextChoices):
    SENT = "sent", "Sent, with no answer yet"
    QUEUED = "queued", "In the forge's merge queue"


class ExecutionQuerySet(models.QuerySet["Execution"]):
    def live(self) -> "ExecutionQuerySet":
        """All but those that a person rejected or cancelled."""
        return self.filter(_LIVE)

    def once_each(self) -> "ExecutionQuerySet":
        """Without those that stopped short, and whose mutations were then started afresh."""
        later = Execution.objects.filter(
            manifest__analysis=OuterRef("manifest__analysis"),
            manifest__bundle=OuterRef("manifest__bundle"),
            reverts=None,
            pk__gt=OuterRef("pk"),
        )
        stopped = Q(state__in=[State.FAILED, State.CANCELLED], merged_sha="", reverts=None)
        return self.exclude(stopped & Q(Exists(later)))

    def of_bundle(self, manifest: Manifest) -> "ExecutionQuerySet":
        """The changes that build these mutations, from this manifest or one for another base."""
        return self.filter(
            manifest__analysis=manifest.analysis_id, manifest__bundle=manifest.bundle, reverts=None
        )


class Execution(_Shared):
    """One manifest's way to production. A rollback is an execution that `reverts` another."""

    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="executions")
    manifest = models.ForeignKey(Manifest, on_delete=models.RESTRICT, related_name="executions")
    reverts = models.ForeignKey(
        "self", null=True, on_delete=models.RESTRICT, related_name="rollbacks"
    )
    started_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )

    state = models.CharField(
        max_length=30,
        choices=[(state.value, states.label(state)) for state in State],
        default=State.PREPARED.value,
    )
    round_number = models.PositiveSmallIntegerField(default=0)
    problem_code = models.CharField(max_length=80, blank=True)
    problem = models.TextField(blank=True, help_text="Why it stopped, or was turned down.")
    dropped_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )

    pull_request_number = models.PositiveIntegerField(default=0)
    pull_request_url = models.CharField(max_length=500, blank=True)
    forge_problem = models.TextField(blank=True, help_text="Why the forge could not be read.")

    released_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )
    merge_request = models.CharField(max_length=10, choices=MergeRequest, blank=True)
    merged_sha = models.CharField("merged commit", max_length=64, blank=True)
    merged_onto = models.CharField(max_length=64, blank=True)
    merged_at = models.DateTimeField(null=True)
    merged_on_forge = models.BooleanField(default=False, help_text="And not by Darwin.")
    merged_by = models.CharField(max_length=200, blank=True, help_text="As the forge names them.")
    merge_caveat = models.TextField(
        blank=True, help_text="How the merge differs from what was validated and reviewed."
    )
    deployment = models.ForeignKey(
        Deployment, null=True, on_delete=models.RESTRICT, related_name="executions"
    )

    objects = ExecutionQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]
        verbose_name = "change"
        constraints = [
            models.UniqueConstraint(
                fields=["manifest"],
                condition=_LIVE & Q(reverts=None),
                name="one_live_execution_per_manifest",
            ),
            models.UniqueConstraint(
                fields=["reverts"], condition=_LIVE, name="one_live_rollback_per_execution"
            ),
            models.CheckConstraint(
                condition=~Q(state__in=[state.value for state in states.MERGED], merged_sha=""),
                name="merged_execution_has_commit",
            ),
            models.CheckConstraint(
                condition=~Q(state=State.RELEASED.value, deployment=None),
                name="released_execution_has_deployment",
            ),
        ]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("delivery:detail", args=[self.target.slug, self.public_id])

    @property
    def title(self) -> str:
        return f"Roll back: {self.manifest}" if self.reverts_id else str(self.manifest)

    @property
    def is_dropped(self) -> bool:
        return self.state in states.DROPPED

    @property
    def flag(self) -> FlagTerms | None:
        """If it is released as an experiment, or cleans up after one."""
        return None if self.reverts_id else self.manifest.contents.flag

    @property
    def awaits_changes(self) -> bool:
        return self.state == State.FAILED and self.problem_code == CHANGES_REQUESTED

    def get_state_display(self) -> str:  # type: ignore[no-redef]  # Django lets a model do this
        return "Changes requested" if self.awaits_changes else states.label(State(self.state))

    @property
    def tone(self) -> str:
        return "warn" if self.awaits_changes else states.TONES.get(State(self.state), "info")

    @property
    def current_round(self) -> "Round":
        return self.rounds.get(number=self.round_number)

    @property
    def branch(self) -> str:
        return f"darwin/{self.public_id}"

    @property
    def into(self) -> str:
        return self.manifest.contents.repository.default_branch

    @property
    def working_base(self) -> str:
        """The commit that the latest round stood on, and that the next patch must apply to."""
        latest = self.rounds.exclude(base_sha="").values_list("base_sha", flat=True).first()
        return latest or self.manifest.base_sha

    def proposal(self) -> Proposal | None:
        """The review branch as Darwin last knew it. None until a round has been published."""
        known = self.rounds.exclude(head_sha="").values_list("head_sha", "base_sha").first()
        if known is None:
            return None
        head, base = known
        number = self.pull_request_number
        return Proposal(self.branch, self.into, head, base, self.public_id, number)

    @property
    def decisions(self) -> tuple[int, int | None]:
        """Changes when somebody begins another round, or approves the release."""
        return self.round_number, self.released_by_id

    def lock(self) -> None:
        """Hold the row until the transaction ends, and see it as it now is."""
        self.refresh_from_db(from_queryset=Execution.objects.select_for_update(no_key=True))

    def move(self, to: State, **changes: Any) -> bool:
        """Change state, unless the row has gone where `to` cannot follow or to another round."""
        changes = {"state": to.value, "problem_code": "", "problem": "", **changes}
        row = Execution.objects.filter(
            pk=self.pk, round_number=self.round_number, state__in=states.REACHED_FROM[to]
        )
        moved = bool(row.update(**changes))
        self.refresh_from_db()
        return moved


class Implementer(models.TextChoices):
    COMMAND = "command", "The target's coding agent"
    CODEX = "codex", "Codex"
    CLAUDE = "claude", "Claude Code"
    PATCH = "patch", "A person's patch"
    SUBMITTED = "submitted", "An agent's patch"
    BRANCH = "branch", "A person's branch"
    REVERT = "revert", "The inverse of the released commit"
    RECHECK = "recheck", "The review branch, checked again"
    UPDATE = "update", "The review branch, brought up to date"
    MOVED = "moved", "The coding agent's patch, on a newer base"


AGENTS = (Implementer.COMMAND, Implementer.CODEX, Implementer.CLAUDE)
CHECKS_ONLY = (Implementer.RECHECK, Implementer.UPDATE)
NO_NEW_WORK = (*CHECKS_ONLY, Implementer.MOVED)


class Round(_Shared):
    """One run of the runner, and all that it produced. Failed rounds are kept too."""

    execution = models.ForeignKey(Execution, on_delete=models.CASCADE, related_name="rounds")
    number = models.PositiveSmallIntegerField()
    started_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )
    implementer = models.CharField(max_length=10, choices=Implementer)
    instruction = models.TextField(blank=True, help_text="The command, patch or branch.")
    note = models.TextField(blank=True, help_text="What its starter told the coding agent.")
    reason = models.TextField(blank=True, help_text="Why Darwin began this round by itself.")
    renewed_from = models.ForeignKey(
        Manifest,
        null=True,
        on_delete=models.RESTRICT,
        related_name="+",
        help_text="The manifest of the rounds before, if this one began under a renewed one.",
    )
    keeps_approval = models.BooleanField(
        default=False, help_text="The approved head on a newer base, which merges if it passes."
    )

    base_sha = models.CharField("validated on", max_length=64, blank=True)
    source_sha = models.CharField("taken from", max_length=64, blank=True)
    head_sha = models.CharField("reviewed head", max_length=64, blank=True)
    patch = models.TextField(blank=True)
    files = models.JSONField(default=list)
    checks = models.JSONField(default=list)
    report = models.TextField(blank=True)
    sandboxed = models.BooleanField(null=True)
    failure = models.TextField(blank=True)
    workflow_url = models.CharField(max_length=500, blank=True)
    ended_at = models.DateTimeField(null=True, help_text="When the runner's work was over.")

    opened_at = models.DateTimeField(null=True, help_text="When it passed, and its review began.")
    requirements = models.JSONField(default=list, help_text="What the forge still asks for.")
    preview_url = models.CharField(max_length=300, blank=True)
    host_preview_url = models.CharField(max_length=500, blank=True)
    host_preview_note = models.TextField(blank=True)
    change_request = models.TextField(blank=True, help_text="What a reviewer asked to be changed.")
    changes_requested_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )

    class Meta:
        ordering = ["-number"]
        constraints = [
            models.UniqueConstraint(fields=["execution", "number"], name="round_numbers_differ")
        ]

    def __str__(self) -> str:
        return f"Round {self.number}"

    @property
    def preview_folder(self) -> Path:
        return settings.DARWIN_HOME / "previews" / self.public_id

    @cached_property
    def changed_lines(self) -> int:
        return sum(file["added"] + file["removed"] for file in self.files)


class PreviewBypass(Record):
    """The header that lets Darwin past the sign-in with which a host guards its previews."""

    target = models.OneToOneField(Target, on_delete=models.CASCADE, related_name="preview_bypass")
    host = models.CharField(max_length=253, help_text="The only hosts to which it is sent.")
    header = models.CharField(max_length=80)
    encrypted_value = models.TextField(editable=False)

    class Meta:
        verbose_name_plural = "preview bypasses"

    def __str__(self) -> str:
        return f"{self.header} for {self.host}"
