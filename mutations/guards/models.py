from functools import cached_property

from django.conf import settings
from django.db import models
from django.db.models import Q

from darwin_site.records import Record
from harness.models import Replay, Skill
from mutations.delivery.models import Execution
from mutations.guards.findings import Finding, compare


class Place(models.TextChoices):
    PREVIEW = "preview", "The preview"
    HOST = "host", "The host's preview"
    PRODUCTION = "production", "Production"


class Status(models.TextChoices):
    RUNNING = "running"
    PASSED = "passed", "Every skill passes"
    UNVERIFIED = "unverified", "Not every skill passes"
    BROKEN = "broken", "Something broke"
    INTERRUPTED = "interrupted"


class TrialQuerySet(models.QuerySet["Trial"]):
    def standing(self) -> "TrialQuerySet":
        """Those that no later trial of the same commit and place has replaced."""
        same = {name: models.OuterRef(name) for name in ("execution", "commit", "place")}
        later = Trial.objects.filter(**same, pk__gt=models.OuterRef("pk"))
        return self.filter(~models.Exists(later))

    def blocking(self) -> "TrialQuerySet":
        """Leave not to wait for the skills is no leave to ignore what they then find."""
        overrides = Override.objects.filter(trial=models.OuterRef("pk"))
        is_broken = Q(status=Status.BROKEN) & ~models.Exists(overrides.filter(seen=Status.BROKEN))
        is_unknown = Q(status__in=[Status.RUNNING, Status.INTERRUPTED]) & ~models.Exists(overrides)
        return self.standing().exclude(place=Place.PRODUCTION).filter(is_broken | is_unknown)


class Trial(Record):
    """A target's skills, replayed on one commit in one place, and on what came before it."""

    execution = models.ForeignKey(Execution, on_delete=models.CASCADE, related_name="trials")
    place = models.CharField(max_length=10, choices=Place)
    commit = models.CharField(max_length=64)
    url = models.CharField(max_length=500, blank=True, help_text="Empty if Darwin serves it.")
    compared_with = models.CharField(max_length=64, blank=True, help_text="The commit before.")
    status = models.CharField(max_length=11, choices=Status, default=Status.RUNNING)
    problem = models.TextField(blank=True, help_text="Why a side could not be tried.")

    objects = TrialQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"Skills on {self.get_place_display().lower()}"

    def get_absolute_url(self) -> str:
        return f"{self.execution.get_absolute_url()}#skills"

    @property
    def job_key(self) -> str:
        return f"trial:{self.public_id}"

    @property
    def is_running(self) -> bool:
        return self.status == Status.RUNNING

    @property
    def tone(self) -> str:
        return {"running": "info", "passed": "good", "broken": "bad"}.get(self.status, "warn")


class Override(Record):
    """A reviewer's leave to release despite a trial, as it stood when they gave it."""

    trial = models.ForeignKey(Trial, on_delete=models.CASCADE, related_name="overrides")
    seen = models.CharField("status", max_length=11, choices=Status)
    reason = models.TextField()
    given_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(fields=["trial", "seen"], name="result_overridden_once"),
            models.CheckConstraint(condition=~Q(reason=""), name="override_has_a_reason"),
        ]

    def __str__(self) -> str:
        return f"Override {self.public_id}"


class Comparison(Record):
    trial = models.ForeignKey(Trial, on_delete=models.CASCADE, related_name="comparisons")
    skill = models.ForeignKey(Skill, on_delete=models.PROTECT, related_name="+")
    before = models.ForeignKey(Replay, null=True, on_delete=models.PROTECT, related_name="+")
    after = models.ForeignKey(Replay, null=True, on_delete=models.PROTECT, related_name="+")
    problem = models.TextField(blank=True, help_text="Why a replay was not allowed.")

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["trial", "skill"], name="skill_tried_once")]

    def __str__(self) -> str:
        return str(self.skill)

    @cached_property
    def finding(self) -> Finding:
        before, after = (side.passed if side else None for side in (self.before, self.after))
        return compare(before, after)
