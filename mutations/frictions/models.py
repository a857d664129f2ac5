from functools import cached_property

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse

from darwin_site.records import Record
from mutations.observations.rules.evidence import Signal
from mutations.targets.models import Target

MAX_TEXT = 10_000
MAX_COMMENTS = 500


class State(models.TextChoices):
    OPEN = "open", "Open"
    BEING_FIXED = "being_fixed", "Being fixed"
    FIXED = "fixed", "Fixed"
    DISMISSED = "dismissed", "Dismissed"


CLOSED = (State.FIXED, State.DISMISSED)


class Friction(Record):
    """What a team has done about one problem. One that nobody has touched has no row."""

    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="frictions")
    evidence_class = models.CharField(max_length=10)
    key = models.CharField(max_length=15, help_text="Its id, which the grouping rule gives it.")
    signals_data = models.JSONField(
        default=list, help_text="Its own signals when last acted on. A fixed one has no others."
    )
    state = models.CharField(max_length=12, choices=State, default=State.OPEN)
    reason = models.TextField(blank=True, help_text="Why it was dismissed.")
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, blank=True, on_delete=models.PROTECT, related_name="+"
    )
    change = models.ForeignKey(
        "delivery.Execution",
        null=True,
        blank=True,
        on_delete=models.SET_NULL,
        related_name="frictions",
        help_text="The one that its state follows.",
    )
    closed_at = models.DateTimeField(null=True, help_text="When it was fixed or dismissed.")
    before_data = models.JSONField(
        null=True, help_text="How common it was until `closed_at`, once that has been counted."
    )
    returned_at = models.DateTimeField(null=True, help_text="Set while it is open by coming back.")
    issue_url = models.URLField(max_length=500, blank=True)
    issue_asked_at = models.DateTimeField(null=True, help_text="When it was first to be filed.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["target", "evidence_class", "key"], name="one_friction_in_a_class"
            ),
            models.CheckConstraint(
                condition=Q(state__in=CLOSED) ^ Q(closed_at__isnull=True),
                name="closed_friction_says_when",
            ),
        ]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        query = {"class": self.evidence_class}
        return reverse("frictions:detail", args=[self.target.slug, self.key], query=query)

    @property
    def lasting_path(self) -> str:
        """For links that leave Darwin. `key` changes if a name is erased from its route."""
        return self.get_absolute_url().replace(self.key, self.public_id)

    @property
    def tone(self) -> str:
        tones = {State.OPEN: "warn", State.BEING_FIXED: "info", State.FIXED: "good"}
        return "bad" if self.returned_at else tones.get(State(self.state), "neutral")

    @property
    def state_label(self) -> str:
        return "Came back" if self.returned_at else self.get_state_display()

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        return tuple(map(Signal.model_validate, self.signals_data))


class Happening(models.TextChoices):
    COMMENTED = "commented"
    ASSIGNED = "assigned"
    BEING_FIXED = "being_fixed"
    FIXED = "fixed"
    WITHDRAWN = "withdrawn"
    DISMISSED = "dismissed"
    REOPENED = "reopened"
    RETURNED = "returned"
    FILED = "filed"
    SENT = "sent"


class Entry(Record):
    """A line of a friction's history."""

    friction = models.ForeignKey(Friction, on_delete=models.CASCADE, related_name="history")
    kind = models.CharField(max_length=12, choices=Happening)
    author = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )
    text = models.TextField(blank=True)
    change = models.ForeignKey(
        "delivery.Execution", null=True, on_delete=models.SET_NULL, related_name="friction_entries"
    )
    job_key = models.CharField(max_length=200, blank=True, help_text="Of the job that sends it.")

    class Meta:
        ordering = ["pk"]
        verbose_name_plural = "entries"

    def __str__(self) -> str:
        return f"{self.friction}: {self.get_kind_display()}"
