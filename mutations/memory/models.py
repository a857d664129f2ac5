from django.conf import settings
from django.db import models
from django.db.models import Q

from darwin_site.records import Record
from mutations.delivery.models import Execution
from mutations.targets.models import Target
from vault.models import Document, Domain


class Fate(models.TextChoices):
    IMPROVED = "improved"
    REGRESSED = "regressed"
    INCONCLUSIVE = "inconclusive"
    INSUFFICIENT = "insufficient", "Insufficient evidence"
    REJECTED = "rejected"
    ROLLED_BACK = "rolled_back", "Rolled back"


class Memory(Record):
    """Ties a change to its record in the vault, which gains a version when its fate moves."""

    execution = models.OneToOneField(Execution, on_delete=models.CASCADE, related_name="+")
    document = models.OneToOneField(Document, on_delete=models.CASCADE, related_name="+")
    fate = models.CharField(max_length=12, choices=Fate)
    subjects = models.JSONField(help_text="The signals, controls, routes and tasks that it cited.")

    class Meta:
        ordering = ["-execution_id"]
        verbose_name_plural = "memories"

    def __str__(self) -> str:
        return f"Memory {self.public_id}"

    @property
    def tone(self) -> str:
        tones = {"improved": "good", "regressed": "bad", "rolled_back": "warn"}
        return tones.get(self.fate, "neutral")


class Allowance(Record):
    """An admin's leave to give a target's analyses one document, or the best of one domain."""

    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="allowances")
    document = models.ForeignKey(Document, null=True, on_delete=models.CASCADE, related_name="+")
    domain = models.ForeignKey(Domain, null=True, on_delete=models.CASCADE, related_name="+")
    allowed_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(fields=["target", "document"], name="document_allowed_once"),
            models.UniqueConstraint(fields=["target", "domain"], name="domain_allowed_once"),
            models.CheckConstraint(
                condition=Q(document=None, domain__isnull=False)
                | Q(domain=None, document__isnull=False),
                name="allows_a_document_or_a_domain",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.document or self.domain} for {self.target}"


class Pause(Record):
    """While a target has one, its analyses are given no records. They are still written."""

    target = models.OneToOneField(Target, on_delete=models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return f"Records paused for {self.target}"
