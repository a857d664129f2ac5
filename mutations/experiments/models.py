from datetime import datetime

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse

from darwin_site.records import Record
from mutations.delivery.models import Execution
from mutations.experiments.rules.assignment import CONTROL, EVEN, TREATMENT
from mutations.experiments.rules.results import Result
from mutations.targets.models import Target

MAX_KEY = 40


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
        Execution, null=True, on_delete=models.SET_NULL, related_name="cleaned_experiments"
    )
    keeps_change = models.BooleanField(null=True, help_text="Which side the clean-up leaves.")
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
    def latest(self) -> Result | None:
        return Result.model_validate(self.result) if self.result else None

    @property
    def is_running(self) -> bool:
        return self.state == State.RUNNING

    @property
    def tone(self) -> str:
        if self.stop_cause == Cause.HARM:
            return "bad"
        return "info" if self.is_running else "neutral"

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

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["experiment", "participant"], name="one_assignment")
        ]

    def __str__(self) -> str:
        return f"{self.participant} in {self.experiment}"
