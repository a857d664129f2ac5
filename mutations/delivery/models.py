from functools import cached_property
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse

from darwin_site.records import Record
from mutations.delivery import states
from mutations.delivery.states import State
from mutations.portfolio.models import Manifest
from mutations.targets.models import Deployment, Target

_LIVE = ~Q(state__in=[state.value for state in states.DROPPED])


class ExecutionQuerySet(models.QuerySet["Execution"]):
    def live(self) -> "ExecutionQuerySet":
        """All but those that a person rejected or cancelled."""
        return self.filter(_LIVE)


class Execution(Record):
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
        choices=[(s.value, states.LABELS.get(s, s.capitalize())) for s in State],
        default=State.PREPARED.value,
    )
    round_number = models.PositiveSmallIntegerField(default=0)
    problem_code = models.CharField(max_length=80, blank=True)
    problem = models.TextField(blank=True, help_text="Why it stopped, or was turned down.")
    dropped_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )

    released_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )
    merged_sha = models.CharField("merged commit", max_length=64, blank=True)
    merged_at = models.DateTimeField(null=True)
    deployment = models.ForeignKey(
        Deployment, null=True, on_delete=models.RESTRICT, related_name="executions"
    )

    objects = ExecutionQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]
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
    def tone(self) -> str:
        if self.state in states.IN_REVIEW:
            return "warn"
        if self.state in states.DROPPED:
            return "neutral"
        return {State.RELEASED: "good", State.FAILED: "bad"}.get(State(self.state), "info")

    @property
    def current_round(self) -> "Round":
        return self.rounds.get(number=self.round_number)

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
    PATCH = "patch", "A person's patch"
    REVERT = "revert", "The inverse of the released commit"
    BRANCH = "branch", "The review branch, checked again"


class Round(Record):
    """One run of the runner, and all that it produced. Failed rounds are kept too."""

    execution = models.ForeignKey(Execution, on_delete=models.CASCADE, related_name="rounds")
    number = models.PositiveSmallIntegerField()
    started_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )
    implementer = models.CharField(max_length=10, choices=Implementer)
    instruction = models.TextField(blank=True, help_text="The command or the patch, as given.")
    reason = models.TextField(blank=True, help_text="Why Darwin began this round by itself.")

    base_sha = models.CharField("validated on", max_length=64, blank=True)
    branch = models.CharField(max_length=100, blank=True)
    head_sha = models.CharField("reviewed head", max_length=64, blank=True)
    patch = models.TextField(blank=True)
    files = models.JSONField(default=list)
    checks = models.JSONField(default=list)
    report = models.TextField(blank=True)
    sandboxed = models.BooleanField(null=True)
    failure = models.TextField(blank=True)
    preview_url = models.CharField(max_length=300, blank=True)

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
