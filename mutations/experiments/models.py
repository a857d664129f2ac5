from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from darwin_site.jobs.models import Job
from darwin_site.records import Record
from mutations.delivery.models import Execution
from mutations.delivery.states import State as ChangeState
from mutations.experiments.rules.assignment import CONTROL, EVEN, TREATMENT
from mutations.experiments.rules.results import TONES, Result
from mutations.portfolio.models import Manifest
from mutations.portfolio.rules.flags import MAX_KEY
from mutations.targets.models import Target

SHARES = (10, 25, EVEN)
"""Those that an experiment takes by itself, in turn."""
RESUMABLE_FOR = timedelta(days=30)


class Measure(models.TextChoices):
    COMPLETION = "completion", "How many complete the task"
    VALUE = "value", "What the task brings in"


class State(models.TextChoices):
    PLANNED = "planned", "Waiting for its release"
    RUNNING = "running", "Running"
    STOPPED = "stopped", "Switched off"
    CONCLUDED = "concluded", "Concluded"


class Cause(models.TextChoices):
    """Why an experiment was switched off."""

    PERSON = "person", "A person switched it off"
    HARM = "harm", "It did clear harm"
    ROLLBACK = "rollback", "Its change was rolled back"


class Serves(models.TextChoices):
    NOBODY = "nobody", "Nobody gets the change"
    SHARE = "share", "Its share gets the change"
    EVERYBODY = "everybody", "Everybody gets the change"


class Experiment(Record):
    """A flag with two arms, and the task by which they are compared."""

    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="experiments")
    key = models.CharField(max_length=MAX_KEY, help_text="The flag's name in the application.")
    task = models.CharField(max_length=80)
    task_definition = models.JSONField(
        null=True, help_text="As it was at the start, since the measure must not change."
    )
    measure = models.CharField(max_length=10, choices=Measure, default=Measure.COMPLETION)
    smallest_effect = models.FloatField(
        null=True,
        help_text="That is worth finding, as a part of the control's figure: 0.1 is a tenth more.",
    )
    planned_people = models.PositiveIntegerField(
        null=True, help_text="A side. Empty if there was too little history to plan from."
    )
    planned_days = models.PositiveIntegerField(null=True)

    execution = models.OneToOneField(
        Execution, null=True, on_delete=models.CASCADE, related_name="experiment"
    )
    clean_up = models.ForeignKey(
        Manifest,
        null=True,
        on_delete=models.SET_NULL,
        related_name="+",
        help_text="Removes the flag from a change that stays. One that goes is rolled back.",
    )
    cleaned_up_at = models.DateTimeField(null=True, help_text="Since when no code reads the flag.")
    created_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )

    state = models.CharField(max_length=10, choices=State, default=State.PLANNED)
    serves = models.CharField(max_length=10, choices=Serves, default=Serves.NOBODY)
    share = models.PositiveSmallIntegerField(help_text="The percentage that gets the change.")
    weight = models.PositiveSmallIntegerField(
        default=EVEN, help_text="The treatment's percentage of those counted. It never changes."
    )
    widens = models.BooleanField(default=False, help_text="By itself, while nothing is harmed.")
    shares = models.JSONField(
        default=list, help_text="Each time and share so far. It is 0 while switched off."
    )
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True, help_text="When it was switched off, or concluded.")
    stop_cause = models.CharField(max_length=10, choices=Cause, blank=True)
    stopped_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )

    result = models.JSONField(null=True, help_text="Of the latest look.")
    looked_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.UniqueConstraint(fields=["target", "key"], name="one_experiment_per_key"),
            models.CheckConstraint(condition=Q(share__range=(1, 100)), name="share_is_a_percent"),
        ]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        return reverse("experiments:detail", args=[self.target.slug, self.public_id])

    @property
    def split(self) -> dict[str, int]:
        """The intended weights of the arms, which hold at every share."""
        return {CONTROL: 100 - self.weight, TREATMENT: self.weight}

    @property
    def share_history(self) -> list[tuple[datetime, int]]:
        return [(datetime.fromisoformat(since), share) for since, share in self.shares]

    @property
    def is_running(self) -> bool:
        return self.state == State.RUNNING

    @property
    def next_share(self) -> int | None:
        return next((share for share in SHARES if share > self.share), None)

    @property
    def latest(self) -> Result | None:
        return Result.model_validate(self.result) if self.result else None

    @property
    def verdict(self) -> str:
        """Empty until it has ended by one. Clear harm is a regression."""
        if self.stop_cause == Cause.HARM:
            return "regressed"
        return self.result["verdict"] if self.result and self.state == State.CONCLUDED else ""

    @property
    def title(self) -> str:
        return self.execution.title if self.execution else self.key

    @property
    def headline(self) -> str:
        if self.stop_cause == Cause.HARM:
            return "Switched off for harm"
        return self.verdict.capitalize() or self.get_state_display()

    @property
    def tone(self) -> str:
        return TONES.get(self.verdict, "info" if self.is_running else "neutral")

    @property
    def finding(self) -> str:
        """The latest look, in a sentence or two."""
        if not (result := self.latest) or not any(arm.people for arm in result.arms):
            return "Nobody has been counted yet." if self.is_running else "Nobody was counted."
        people = " and ".join(f"{arm.people:,}" for arm in result.arms)
        figures = f"{self.measure.capitalize()} of {self.task}: {result.summary}"
        return f"{result.harm} {figures}, with {people} people assigned at random.".lstrip()

    @property
    def wants_a_look(self) -> bool:
        """One that a person switched off gets a last one."""
        if self.state == State.STOPPED and self.started_at and self.ended_at:
            return not self.looked_at or self.looked_at < self.ended_at
        return self.is_running

    @property
    def why_not_resumable(self) -> str:
        again = "To try again, start an experiment with a new key."
        if self.state == State.CONCLUDED:
            return f"{self} has its verdict. {again}"
        if self.execution and self.execution.state != ChangeState.RELEASED:
            return f"Production does not run the change behind {self}."
        if self.stop_cause != Cause.PERSON:
            return f"{self.get_stop_cause_display()}, so {self} stays off. {again}"
        if self.ended_at and timezone.now() - self.ended_at > RESUMABLE_FOR:
            return f"{self} has been off for over {RESUMABLE_FOR.days} days. {again}"
        return ""

    @property
    def wants_a_clean_up(self) -> bool:
        is_live = self.execution and self.execution.state == ChangeState.RELEASED
        return bool(is_live and self.ended_at and not self.cleaned_up_at)

    @property
    def rollback(self) -> Execution | None:
        return self.execution.rollbacks.live().first() if self.execution else None

    @property
    def clean_up_under_way(self) -> Execution | Manifest | None:
        """That which leaves the side that is served now. A manifest waits for its patch."""
        if self.serves == Serves.NOBODY:
            return self.rollback
        if self.serves == Serves.SHARE or not self.clean_up:
            return None
        return Execution.objects.of_bundle(self.clean_up).live().first() or self.clean_up

    def job_key(self, work: str) -> str:
        return f"experiment:{self.public_id}:{work}"

    @property
    def last_job(self) -> Job | None:
        return (
            Job.objects.filter(key__in=[self.job_key("look"), self.job_key("clean-up")])
            .order_by("pk")
            .last()
        )

    def lock(self) -> None:
        """Hold the row until the transaction ends, and see it as it now is."""
        self.refresh_from_db(from_queryset=Experiment.objects.select_for_update(no_key=True))


class Assignment(models.Model):
    """Where one id stands in an experiment, so that the person's other ids can stand there too."""

    experiment = models.ForeignKey(
        Experiment, on_delete=models.CASCADE, related_name="assignments", db_index=False
    )
    participant = models.CharField(max_length=64, help_text="The id's pseudonym.")
    is_browser = models.BooleanField(help_text="The tracker's own id, which events keep as it is.")
    is_claimed = models.BooleanField(default=False, help_text="An account stands here too.")
    position = models.PositiveIntegerField()
    arm = models.CharField(max_length=9, blank=True, help_text="Empty until they are enrolled.")
    exposed_on = models.DateField(null=True, help_text="When a server last stored an exposure.")
    is_reported = models.BooleanField(
        default=False, help_text="An SDK reported their answer while they were not counted."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["experiment", "participant"], name="one_assignment")
        ]

    def __str__(self) -> str:
        return f"{self.participant} in {self.experiment}"
