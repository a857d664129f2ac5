from datetime import datetime
from functools import cached_property
from typing import Any

from django.conf import settings
from django.db import models
from django.urls import reverse

from darwin_site.errors import Refusal
from darwin_site.gateway.models import ModelCall
from darwin_site.lib.hashing import sha256
from darwin_site.records import HashedRecord
from mutations.observations.models import EvidencePack
from mutations.portfolio.rules.manifest import ManifestDocument
from mutations.portfolio.rules.proposals import AnalysisDocument
from mutations.targets.models import Target


class Origin(models.TextChoices):
    MODEL = "model", "Proposed by a model"
    PERSON = "person", "Written by a person"
    AGENT = "agent", "Proposed by an agent"
    EXAMPLE = "example", "Example"


class AnalysisQuerySet(models.QuerySet["Analysis"]):
    def awaiting_approval(self) -> "AnalysisQuerySet":
        """Agents' proposals that nobody has approved or declined. An agent waits on each."""
        return self.filter(origin=Origin.AGENT, manifests=None, declined_at=None)


class Analysis(HashedRecord):
    """Checked and ranked mutations for one evidence pack."""

    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="analyses")
    pack = models.ForeignKey(EvidencePack, on_delete=models.RESTRICT, related_name="analyses")
    origin = models.CharField(max_length=10, choices=Origin)
    title = models.CharField(max_length=200, help_text="That of its highest-ranked mutation.")
    evidence_class = models.CharField(max_length=10)
    key = models.CharField(max_length=64, help_text="The same request has the same key.")
    call = models.OneToOneField(ModelCall, null=True, on_delete=models.PROTECT, related_name="+")
    created_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )

    declined_at = models.DateTimeField(null=True, help_text="Only an agent's can be declined.")
    decline_reason = models.TextField(blank=True)

    objects = AnalysisQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]
        verbose_name_plural = "analyses"
        constraints = [
            models.UniqueConstraint(fields=["target", "key"], name="one_analysis_per_request"),
            models.CheckConstraint(
                condition=models.Q(origin=Origin.MODEL, call__isnull=False)
                | (~models.Q(origin=Origin.MODEL) & models.Q(call__isnull=True)),
                name="only_a_call_makes_a_model_analysis",
            ),
        ]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("portfolio:analysis", args=[self.target.slug, self.public_id])

    @cached_property
    def contents(self) -> AnalysisDocument:
        return AnalysisDocument.model_validate_json(self.canonical)

    @property
    def was_given_documents(self) -> bool:
        """Its words may then repeat the vault, and are kept out of commits and pull requests."""
        return self.origin == Origin.MODEL and bool(self.contents.documents)


class ManifestQuerySet(models.QuerySet["Manifest"]):
    def unstarted(self) -> "ManifestQuerySet":
        """The approvals that stand, and from which no change has been made."""
        return self.filter(~is_renewed(), executions=None, withdrawn_at=None)


def is_renewed() -> models.Exists:
    """For a query of manifests: a later one approves the same mutations."""
    same = {name: models.OuterRef(name) for name in ("analysis", "bundle")}
    return models.Exists(Manifest.objects.filter(**same, pk__gt=models.OuterRef("pk")))


class Manifest(HashedRecord):
    """A bundle of one analysis's mutations, approved for one base commit."""

    target = models.ForeignKey(Target, on_delete=models.CASCADE, related_name="manifests")
    analysis = models.ForeignKey(Analysis, on_delete=models.RESTRICT, related_name="manifests")
    title = models.CharField(max_length=200)
    bundle = models.TextField(
        default="", editable=False, help_text="Its mutations' ids. A renewed one has the same."
    )
    base_sha = models.CharField("base commit", max_length=64)
    redacted_hash = models.CharField(max_length=64, blank=True, editable=False)
    evidence_class = models.CharField(max_length=10)
    created_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )
    withdrawn_at = models.DateTimeField(null=True, help_text="Only before a change is begun.")

    objects = ManifestQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]
        constraints = [models.UniqueConstraint(fields=["hash"], name="one_manifest_per_hash")]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("portfolio:manifest", args=[self.target.slug, self.public_id])

    def redacted(self, document: Any, *, now: datetime) -> dict[str, Any]:
        fields = super().redacted(document, now=now)
        # Text that was altered in some other way must go on failing the runner's check.
        is_intact = sha256(self.canonical) == self.text_hash
        return fields | {"redacted_hash": sha256(fields["canonical"])} if is_intact else fields

    def require_standing(self) -> None:
        if Manifest.objects.filter(pk=self.pk).exclude(withdrawn_at=None).exists():
            raise Refusal("withdrawn", "This approval was withdrawn. Approve it again to go on.")

    @property
    def text_hash(self) -> str:
        """What a runner must check `canonical` against."""
        return self.redacted_hash or self.hash

    @property
    def has_deployed_base(self) -> bool:
        """Only then can there be a baseline cohort. By period, any earlier deployment gives one."""
        if self.target.measures_by_period:
            return self.target.deployments.exists()
        return self.target.deployments.filter(commit_sha=self.base_sha).exists()

    @cached_property
    def contents(self) -> ManifestDocument:
        return ManifestDocument.model_validate_json(self.canonical)

    @property
    def pack(self) -> EvidencePack:
        return self.analysis.pack
