from django.conf import settings
from django.db import models

from darwin_site.records import Record
from mutations.observations.labels.rules import MAX_LABEL
from mutations.targets.models import Target
from mutations.targets.rules.tags import MAX_CODE


class Label(Record):
    """What the team calls a control. Pages show it; evidence and its hash keep the id alone."""

    target = models.ForeignKey(
        Target, on_delete=models.CASCADE, related_name="labels", db_index=False
    )
    control = models.CharField(max_length=80)
    route = models.CharField(
        max_length=200,
        blank=True,
        help_text="Two pages may hold different controls in one place. Blank means every page.",
    )
    text = models.CharField(max_length=MAX_LABEL)

    class Meta:
        ordering = ["control", "route"]
        constraints = [
            models.UniqueConstraint(fields=["target", "control", "route"], name="one_label")
        ]

    def __str__(self) -> str:
        return self.control


class Pass(Record):
    """Lets the overlay read and write one target's labels, as one person."""

    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="+")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+")
    ticket = models.CharField(max_length=16, unique=True, help_text="Each ticket gives one pass.")
    secret_hash = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = models.DateTimeField()

    class Meta:
        verbose_name = "overlay pass"
        verbose_name_plural = "overlay passes"
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return f"Overlay pass {self.public_id}"


class Control(models.Model):
    """What the tracker has said of a control on one route, and where its tag is written."""

    target = models.ForeignKey(
        Target, on_delete=models.CASCADE, related_name="controls", db_index=False
    )
    control = models.CharField(max_length=80)
    route = models.CharField(max_length=200)
    first_row = models.CharField(
        max_length=80,
        blank=True,
        help_text="If it repeats in a list, the id that it has in the first row. Never changed.",
    )
    description = models.TextField()
    app_version = models.CharField(max_length=80)
    seen_on = models.DateField()

    searched = models.CharField(
        max_length=64, blank=True, help_text="The commit in which its tag was last looked for."
    )
    path = models.CharField(max_length=500, blank=True)
    line = models.PositiveIntegerField(default=0)
    code = models.CharField(max_length=MAX_CODE, blank=True)
    words = models.CharField(max_length=MAX_LABEL, blank=True, help_text="As the source has them.")
    is_mutable = models.BooleanField(
        default=False, help_text="The target file lets it change, so viewers and models see it."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["target", "control", "route"], name="one_control")
        ]

    def __str__(self) -> str:
        return self.control


class AutomaticNaming(models.Model):
    """A target has this row while its automatic names are on. They all go when it does."""

    target = models.OneToOneField(Target, on_delete=models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return f"Automatic names of {self.target}"


class AutomaticName(models.Model):
    """An accessible name that was reported. It has no text until enough people agree on it."""

    naming = models.ForeignKey(AutomaticNaming, on_delete=models.CASCADE, related_name="names")
    control = models.CharField(max_length=80)
    route = models.CharField(max_length=200)
    key = models.CharField(max_length=32, unique=True, help_text="A keyed hash.")
    text = models.CharField(max_length=MAX_LABEL, blank=True)
    seen_on = models.DateField()

    def __str__(self) -> str:
        return self.control


class NameReport(models.Model):
    """One person's part in a name."""

    name = models.ForeignKey(
        AutomaticName, on_delete=models.CASCADE, related_name="reports", db_index=False
    )
    participant = models.CharField(max_length=64)
    reporter = models.CharField(
        max_length=32, help_text="A keyed hash, the same for all who may be one person."
    )
    received_on = models.DateField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["name", "participant"], name="one_report_a_person"),
            models.UniqueConstraint(fields=["name", "reporter"], name="one_report_a_browser"),
        ]

    def __str__(self) -> str:
        return self.participant
