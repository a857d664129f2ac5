import json
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from darwin_site.jobs.models import Job
from darwin_site.records import HashedRecord, Record
from harness.contract import Contract
from harness.skills.portable.program import Program


def _person(help_text: str = "Empty for the command line.") -> "models.ForeignKey[Any, Any]":
    return models.ForeignKey(
        settings.AUTH_USER_MODEL,
        null=True,
        on_delete=models.PROTECT,
        related_name="+",
        help_text=help_text,
    )


class TaskContract(HashedRecord):
    """One version of a contract. An edit is a new row, which no earlier approval covers."""

    slug = models.CharField(max_length=80, db_index=True, help_text="The contract's own id.")
    goal = models.TextField()
    added_by = _person()

    class Meta:
        ordering = ["-pk"]
        constraints = [models.UniqueConstraint(fields=["hash"], name="one_row_per_contract")]

    def __str__(self) -> str:
        return self.slug

    def get_absolute_url(self) -> str:
        return reverse("harness:contract", args=[self.public_id])

    @cached_property
    def terms(self) -> Contract:
        return Contract.model_validate(self.document)


class Secret(Record):
    name = models.CharField(max_length=64, unique=True)
    encrypted_value = models.TextField(editable=False)
    set_by = _person()
    set_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class ApprovalQuerySet(models.QuerySet["Approval"]):
    def waiting(self) -> "ApprovalQuerySet":
        return self.filter(granted_at=None, revoked_at=None)

    def valid(self, now: datetime) -> "ApprovalQuerySet":
        lasting = Q(expires_at=None) | Q(expires_at__gt=now)
        return self.filter(lasting, granted_at__isnull=False, revoked_at=None)


class Approval(Record):
    """Leave for a browser to reach `origins`: a contract's for a while, or a skill's for good."""

    contract = models.ForeignKey(TaskContract, on_delete=models.PROTECT, related_name="approvals")
    skill = models.ForeignKey(
        "Skill", null=True, on_delete=models.PROTECT, related_name="approvals"
    )
    origins = models.JSONField()
    requested_by = _person()
    granted_by = _person()
    granted_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    objects = ApprovalQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.CheckConstraint(
                condition=~Q(skill=None, expires_at=None, granted_at__isnull=False),
                name="only_a_skills_approval_stands",
            )
        ]

    def __str__(self) -> str:
        return f"Approval {self.public_id}"

    def get_absolute_url(self) -> str:
        return reverse("harness:approval", args=[self.public_id])

    def state_at(self, now: datetime) -> str:
        if self.revoked_at:
            return "revoked" if self.granted_at else "declined"
        if not self.granted_at:
            return "waiting"
        return "expired" if self.expires_at and self.expires_at <= now else "valid"

    @property
    def state(self) -> str:
        return self.state_at(timezone.now())

    @property
    def tone(self) -> str:
        return {"valid": "good", "waiting": "warn"}.get(self.state, "neutral")


class RunStatus(models.TextChoices):
    CREATED = "created"
    RUNNING = "running"
    CONVERGED = "converged"
    UNCONVERGED = "unconverged"
    FAILED = "failed"
    OVER_BUDGET = "over_budget", "Over budget"


ACTIVE = [RunStatus.CREATED, RunStatus.RUNNING]


class Run(Record):
    contract = models.ForeignKey(TaskContract, on_delete=models.PROTECT, related_name="runs")
    approval = models.ForeignKey(Approval, null=True, on_delete=models.PROTECT, related_name="runs")
    origins = models.JSONField(default=list, help_text="All that its browser can reach.")
    mock_observation = models.JSONField(null=True, help_text="Stands in for the browser.")
    mends = models.ForeignKey(
        "Replay",
        null=True,
        on_delete=models.PROTECT,
        related_name="mendings",
        help_text="The replay whose heals this run makes into a new candidate.",
    )
    started_by = _person()
    job = models.ForeignKey(Job, null=True, on_delete=models.SET_NULL, related_name="+")

    status = models.CharField(max_length=12, choices=RunStatus, default=RunStatus.CREATED)
    reason_code = models.CharField(max_length=80, blank=True)
    reason = models.TextField(blank=True, help_text="Why it did not converge.")
    model_calls = models.PositiveIntegerField(default=0)
    cost = models.DecimalField("cost (US$)", max_digits=18, decimal_places=6, default=Decimal(0))
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.CheckConstraint(
                condition=Q(approval__isnull=False) | Q(mock_observation__isnull=False),
                name="live_run_has_approval",
            )
        ]

    def __str__(self) -> str:
        return f"Run {self.public_id}"

    def get_absolute_url(self) -> str:
        return reverse("harness:run", args=[self.public_id])

    @property
    def simulated(self) -> bool:
        return self.mock_observation is not None

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def tone(self) -> str:
        tones = {"converged": "good", "failed": "bad"}
        return "info" if self.is_active else tones.get(self.status, "warn")

    @property
    def folder(self) -> Path:
        return Path(settings.HARNESS_ROOT, "runs", self.public_id)


class Traced(Record):
    """One fresh browser context. What happened in it is in its folder's trace."""

    verdict = models.JSONField(null=True)
    reason_code = models.CharField(max_length=80, blank=True)
    reason = models.TextField(blank=True, help_text="Why it did not pass.")
    steps = models.PositiveSmallIntegerField(default=0)
    trace_hash = models.CharField(max_length=64, blank=True, help_text="The end of its chain.")
    finished_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    @property
    def folder(self) -> Path:
        raise NotImplementedError


class AttemptKind(models.TextChoices):
    DISCOVERY = "discovery", "Following the steps"
    EXPLORATION = "exploration", "Exploring with a model"
    SIMULATION = "simulation", "Simulated"
    CHECK = "check", "Replaying the skill"


class Attempt(Traced):
    """A check has the number of the attempt whose skill it replays."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="attempts")
    number = models.PositiveSmallIntegerField()
    kind = models.CharField(max_length=12, choices=AttemptKind)
    passed = models.BooleanField(null=True, help_text="Empty while it runs, or if unverified.")

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(fields=["run", "number", "kind"], name="attempts_are_numbered")
        ]

    def __str__(self) -> str:
        return f"{'Check' if self.kind == AttemptKind.CHECK else 'Attempt'} {self.number}"

    def get_absolute_url(self) -> str:
        return reverse("harness:attempt", args=[self.public_id])

    @property
    def folder(self) -> Path:
        return self.run.folder / str(self).lower().replace(" ", "-")


class SkillStatus(models.TextChoices):
    STAGED = "staged"
    PROMOTED = "promoted"
    RETIRED = "retired"


class Skill(Record):
    """A signed folder. It is a candidate until a reviewer promotes it."""

    slug = models.SlugField("skill id", max_length=64, unique=True)
    run = models.OneToOneField(Run, on_delete=models.PROTECT, related_name="skill")
    contract = models.ForeignKey(TaskContract, on_delete=models.PROTECT, related_name="skills")
    parent = models.ForeignKey(
        "self", null=True, on_delete=models.PROTECT, related_name="successors"
    )
    simulated = models.BooleanField()
    envelope_hash = models.CharField(max_length=64)

    status = models.CharField(max_length=10, choices=SkillStatus, default=SkillStatus.STAGED)
    promoted_by = _person()
    promoted_at = models.DateTimeField(null=True)
    base_url = models.CharField(max_length=300, blank=True, help_text="The live site.")
    replay_every_hours = models.PositiveSmallIntegerField(default=0, help_text="0 for never.")
    next_replay_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.CheckConstraint(
                condition=~Q(simulated=True, status=SkillStatus.PROMOTED),
                name="simulated_skill_is_never_promoted",
            )
        ]

    def __str__(self) -> str:
        return self.slug

    def get_absolute_url(self) -> str:
        return reverse("harness:skill", args=[self.slug])

    @property
    def folder(self) -> Path:
        return Path(settings.HARNESS_ROOT, "skills", "staging", self.slug)

    @property
    def origins(self) -> list[str]:
        """Those that it was learned on."""
        return self.parent.origins if self.parent else list(self.run.origins)

    @property
    def latest_check(self) -> "Replay | None":
        """The newest replay that speaks for the live site. Its status is the skill's health."""
        finished = self.replays.exclude(status=Health.PENDING)
        return finished.filter(base_url=self.base_url, inputs={}).first()

    @property
    def standing_approval(self) -> Approval | None:
        return self.approvals.filter(expires_at=None, revoked_at=None).first()

    @property
    def promoted_folder(self) -> Path:
        return Path(settings.HARNESS_ROOT, "skills", "promoted", self.slug)


class Health(models.TextChoices):
    PENDING = "pending"
    HEALTHY = "healthy"
    DEGRADED = "degraded"
    BROKEN = "broken"
    UNVERIFIED = "unverified"


class ReplayQuerySet(models.QuerySet["Replay"]):
    def with_heals_to_review(self) -> "ReplayQuerySet":
        """A site's newest passing replay speaks for it, so a heal is not raised again each day."""
        newer = Replay.objects.filter(
            skill=models.OuterRef("skill"),
            base_url=models.OuterRef("base_url"),
            pk__gt=models.OuterRef("pk"),
            status__in=[Health.HEALTHY, Health.DEGRADED],
        )
        mended = Run.objects.filter(
            mends=models.OuterRef("pk"), status__in=[*ACTIVE, RunStatus.CONVERGED]
        )
        return self.filter(
            ~models.Exists(newer),
            ~models.Exists(mended),
            status=Health.DEGRADED,
            heals_dismissed_at=None,
            skill__status=SkillStatus.PROMOTED,
        )


class Replay(Traced):
    skill = models.ForeignKey(Skill, on_delete=models.PROTECT, related_name="replays")
    approval = models.ForeignKey(Approval, null=True, on_delete=models.PROTECT, related_name="+")
    base_url = models.CharField(max_length=300)
    inputs = models.JSONField(default=dict, help_text="Those that differ from the contract's.")
    scheduled = models.BooleanField(default=False)
    started_by = _person("Empty for the schedule and the command line.")
    job = models.ForeignKey(Job, null=True, on_delete=models.SET_NULL, related_name="+")

    status = models.CharField(max_length=10, choices=Health, default=Health.PENDING)
    extracted = models.JSONField(default=dict)
    heals = models.JSONField(default=list)
    healed_program = models.TextField(blank=True, help_text="As JSON, with the heals made.")
    heals_dismissed_at = models.DateTimeField(null=True)
    duration_ms = models.PositiveIntegerField("duration (ms)", null=True)

    objects = ReplayQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"Replay {self.public_id}"

    def get_absolute_url(self) -> str:
        return reverse("harness:replay", args=[self.public_id])

    @property
    def program(self) -> Program:
        return Program.from_json(json.loads(self.healed_program))

    @property
    def passed(self) -> bool | None:
        return {"healthy": True, "degraded": True, "broken": False}.get(self.status)

    @property
    def is_active(self) -> bool:
        return self.status == Health.PENDING

    @property
    def tone(self) -> str:
        tones = {"healthy": "good", "degraded": "warn", "broken": "bad", "pending": "info"}
        return tones.get(self.status, "neutral")

    @property
    def folder(self) -> Path:
        return Path(settings.HARNESS_ROOT, "replays", self.public_id)
