from functools import cached_property

from django.conf import settings
from django.db import models
from django.db.models import Q

from darwin_site.records import Record
from harness.models import Replay, Skill
from mutations.delivery.models import Execution
from mutations.guards.rules.findings import SkillFinding, compare
from mutations.portfolio.rules.flags import MAX_KEY
from mutations.targets.models import Target


class Place(models.TextChoices):
    PREVIEW = "preview", "The preview"
    HOST = "host", "The host's preview"
    PRODUCTION = "production", "Production"


class TrialStatus(models.TextChoices):
    RUNNING = "running"
    PASSED = "passed", "Every skill passes"
    UNVERIFIED = "unverified", "Not every skill passes"
    BROKEN = "broken", "Something broke"
    NO_BROWSER = "no_browser", "No browser could run"
    INTERRUPTED = "interrupted"


class TrialQuerySet(models.QuerySet["Trial"]):
    def standing(self) -> "TrialQuerySet":
        """Those that no later trial of the same commit and place has replaced."""
        same = {name: models.OuterRef(name) for name in ("execution", "commit", "place")}
        later = Trial.objects.filter(**same, pk__gt=models.OuterRef("pk"))
        return self.filter(~models.Exists(later))

    def blocking(self) -> "TrialQuerySet":
        """All that have not passed. Leave not to wait is no leave to ignore what is then found."""
        seen = Override.objects.filter(trial=models.OuterRef("pk"), seen=models.OuterRef("status"))
        in_review = self.standing().exclude(place=Place.PRODUCTION)
        return in_review.exclude(status=TrialStatus.PASSED).filter(~models.Exists(seen))


class Trial(Record):
    """A target's skills, replayed on one commit in one place, and on what came before it."""

    execution = models.ForeignKey(Execution, on_delete=models.CASCADE, related_name="trials")
    place = models.CharField(max_length=20, choices=Place)
    commit = models.CharField(max_length=64)
    url = models.CharField(
        max_length=500, blank=True, help_text="Empty if Darwin serves it, or there is none."
    )
    compared_with = models.CharField(
        max_length=64, blank=True, help_text="The commit before, into which a preview merges it."
    )
    status = models.CharField(max_length=20, choices=TrialStatus, default=TrialStatus.RUNNING)
    problem = models.TextField(blank=True, help_text="Why a side could not be tried.")
    output = models.TextField(
        blank=True, help_text="The end of what the change's preview printed, unless all passed."
    )

    objects = TrialQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.CheckConstraint(
                condition=~Q(place=Place.PREVIEW, compared_with=""), name="preview_trial_has_a_base"
            )
        ]

    def __str__(self) -> str:
        return f"Skills on {self.get_place_display().lower()}"

    def get_absolute_url(self) -> str:
        return f"{self.execution.get_absolute_url()}#skills"

    def earlier(self) -> TrialQuerySet:
        """Those that this one has replaced, newest first."""
        same = Trial.objects.filter(execution=self.execution, commit=self.commit, place=self.place)
        return same.filter(pk__lt=self.pk)

    @property
    def job_key(self) -> str:
        return f"trial:{self.public_id}"

    @property
    def is_running(self) -> bool:
        return self.status == TrialStatus.RUNNING

    @property
    def tone(self) -> str:
        return {"running": "info", "passed": "good", "broken": "bad"}.get(self.status, "warn")


class Override(Record):
    """A reviewer's leave to release despite a trial, as it stood when they gave it."""

    trial = models.ForeignKey(Trial, on_delete=models.CASCADE, related_name="overrides")
    seen = models.CharField("status", max_length=20, choices=TrialStatus)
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

    @property
    def deed(self) -> str:
        return "chose not to wait" if self.seen == TrialStatus.RUNNING else "overrode this"


class Comparison(Record):
    trial = models.ForeignKey(Trial, on_delete=models.CASCADE, related_name="comparisons")
    skill = models.ForeignKey(Skill, on_delete=models.PROTECT, related_name="+")
    before = models.ForeignKey(Replay, null=True, on_delete=models.PROTECT, related_name="+")
    after = models.ForeignKey(Replay, null=True, on_delete=models.PROTECT, related_name="+")
    flag = models.CharField(
        max_length=MAX_KEY,
        blank=True,
        db_default="",
        help_text="If the change is behind one. `after` has it off.",
    )
    flagged = models.ForeignKey(
        Replay, null=True, on_delete=models.PROTECT, related_name="+", help_text="With the flag on."
    )
    problem = models.TextField(blank=True, help_text="Why a replay was not allowed.")

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["trial", "skill"], name="skill_tried_once")]

    def __str__(self) -> str:
        return str(self.skill)

    @property
    def lacked_a_browser(self) -> bool:
        """Whether that is why it says nothing about the change."""
        sides = filter(None, (self.before, self.after, self.flagged))
        return not self.finding.is_conclusive and any(side.lacked_a_browser for side in sides)

    @cached_property
    def finding(self) -> SkillFinding:
        """Behind a flag, the worse of the two: some people get each side."""
        sides = (self.before, self.after, *([self.flagged] if self.flag else []))
        before, *afters = (side.passed if side else None for side in sides)
        return min((compare(before, after) for after in afters), key=list(SkillFinding).index)


class SignIn(Record):
    """By the contract's own id, so that it follows each new version and each healed skill."""

    target = models.OneToOneField(Target, on_delete=models.CASCADE, related_name="+")
    contract_slug = models.CharField(max_length=80)

    class Meta:
        verbose_name = "sign-in"

    def __str__(self) -> str:
        return self.contract_slug
