from dataclasses import asdict
from typing import Any

from django.db import models
from django.urls import reverse

from darwin_site.records import Record
from mutations.rehearsals.rules import Step
from mutations.targets.models import Target


class Status(models.TextChoices):
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    STOPPED = "stopped"


class Rehearsal(Record):
    """One test of a target's setup, on the tip of its default branch."""

    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="rehearsals")
    commit = models.CharField(max_length=64, blank=True)
    fingerprint = models.CharField(
        max_length=64, blank=True, help_text="Of the target file and the settings that it tested."
    )
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING)
    results = models.JSONField(default=list, help_text="The steps that have ended.")
    problem = models.TextField(blank=True, help_text="The first thing that failed, or stopped it.")
    finished_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "setup test"
        ordering = ["-pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["target"],
                condition=models.Q(status=Status.RUNNING),
                name="one_running_rehearsal_per_target",
            )
        ]

    def __str__(self) -> str:
        return f"Test of the setup of {self.target}"

    def get_absolute_url(self) -> str:
        return reverse("rehearsals:detail", args=[self.target.slug], query={"id": self.public_id})

    @property
    def job_key(self) -> str:
        return f"rehearsal:{self.public_id}"

    @property
    def is_running(self) -> bool:
        return self.status == Status.RUNNING

    @property
    def steps(self) -> list[Step]:
        return [Step(**result) for result in self.results]

    def as_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "commit": self.commit or None,
            "problem": self.problem,
            "steps": [asdict(step) for step in self.steps],
        }
