from datetime import UTC, date
from functools import cached_property

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse

from darwin_site.records import Record
from mutations.alerts.rules.reports import Finding, Outlook, Week
from mutations.observations.rules import windows
from mutations.targets.models import Target


class Kind(models.TextChoices):
    TASK_FALL = "task_fall", "A fall in a task"
    NEW_FRICTION = "new_friction", "A new costly friction"


class Status(models.TextChoices):
    OPEN = "open"
    RESOLVED = "resolved"
    LAPSED = "lapsed"


class Alert(Record):
    """One fall or one friction, for as long as it lasts and through however many versions."""

    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="alerts")
    kind = models.CharField(max_length=12, choices=Kind)
    task = models.CharField(max_length=200)
    friction_key = models.CharField(max_length=15, blank=True, help_text="The one that it names.")
    app_version = models.CharField(max_length=80)
    began_at = models.DateTimeField()
    finding_data = models.JSONField()
    status = models.CharField(max_length=8, choices=Status, default=Status.OPEN)
    ended_at = models.DateTimeField(null=True)
    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.CheckConstraint(
                condition=Q(status=Status.OPEN) ^ Q(ended_at__isnull=False),
                name="ended_alert_says_when",
            )
        ]

    def __str__(self) -> str:
        if self.kind == Kind.NEW_FRICTION:
            return f"A new friction costs completions of {self.task}"
        before, after = self.finding.before, self.finding.after
        return f"{self.task} fell from {before.rate:.0%} to {after.rate:.0%}"

    def get_absolute_url(self) -> str:
        return reverse("alerts:detail", args=[self.target.slug, self.public_id])

    @cached_property
    def finding(self) -> Finding:
        return Finding.model_validate(self.finding_data)

    @property
    def counts(self) -> list[tuple[int, int]]:
        """Before, after and once recovered: those who finished or who met it, of so many people."""
        found = self.finding
        return [
            (good if self.kind == Kind.TASK_FALL else people - good, people)
            for good, people in filter(None, [found.before, found.after, found.recovered])
        ]

    @property
    def figures(self) -> str:
        (was, of), (now, people), *_ = self.counts
        return f"{now:,} of {people:,} people {self.verb}, against {was:,} of {of:,} before."

    @property
    def verb(self) -> str:
        if self.kind == Kind.NEW_FRICTION:
            return "met it"
        within = self.finding.within_ms
        return f"finished it within {windows.in_words(within)}" if within else "finished it"

    @property
    def began_on(self) -> date:
        """In UTC, as filters count days."""
        return self.began_at.astimezone(UTC).date()

    @property
    def place(self) -> str:
        step, route = self.finding.step, self.finding.route
        if step:
            return f"Most are lost before the step “{step}”{f', on {route}' * bool(route)}."
        return f"Most are lost on {route}." if route else ""


class Watch(models.Model):
    """A target's last check, and what the home page shows of it. The next check makes it again."""

    target = models.OneToOneField(Target, on_delete=models.CASCADE, related_name="watch")
    checked_at = models.DateTimeField()
    stamp = models.CharField(
        max_length=64, blank=True, help_text="Of what was checked, once time cannot change it."
    )
    outlook_data = models.JSONField(null=True)

    class Meta:
        verbose_name_plural = "watches"

    def __str__(self) -> str:
        return f"The last check of {self.target}"

    @cached_property
    def outlook(self) -> Outlook | None:
        return Outlook.model_validate(self.outlook_data) if self.outlook_data else None


class Digest(Record):
    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="digests")
    monday = models.DateField(help_text="Its week's first day, in UTC.")
    week_data = models.JSONField()

    class Meta:
        ordering = ["-monday"]
        constraints = [models.UniqueConstraint(fields=["target", "monday"], name="one_digest")]

    def __str__(self) -> str:
        return f"The week of {self.monday:%-d %B %Y}"

    def get_absolute_url(self) -> str:
        return reverse("alerts:digest", args=[self.target.slug, self.public_id])

    @cached_property
    def week(self) -> Week:
        return Week.model_validate(self.week_data)
