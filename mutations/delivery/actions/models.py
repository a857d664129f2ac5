from django.db import models, transaction

from darwin_site.records import Record
from mutations.delivery.models import Round
from mutations.onboarding.workflows import EVOLVE, ROLLBACK
from mutations.runner.signing import CallbackScope

SECRET_NAME = "DARWIN_CALLBACK_SECRET"


class CallbackSecret(Record):
    """One for each repository, as on GitHub, so the targets of a monorepo share theirs."""

    repository = models.CharField(max_length=500, unique=True)
    encrypted_value = models.TextField(editable=False)
    used_at = models.DateTimeField("last used", null=True)

    def __str__(self) -> str:
        return self.repository


class Dispatch(Record):
    """One round's way to GitHub Actions and back."""

    round = models.OneToOneField(Round, on_delete=models.CASCADE, related_name="dispatch")
    repository = models.CharField(max_length=500)
    callback_url = models.CharField(max_length=400, blank=True)
    assignment = models.JSONField(
        default=dict, help_text="What the run is given with the manifest."
    )

    sends = models.PositiveSmallIntegerField(default=0, help_text="Counted before each is sent.")
    sent_at = models.DateTimeField(null=True)
    accepted = models.BooleanField(default=False)
    run_id = models.BigIntegerField(null=True)

    step = models.CharField("last callback", max_length=10, blank=True)
    called_at = models.BigIntegerField(
        default=0, help_text="By the caller's clock, in milliseconds."
    )

    class Meta:
        verbose_name_plural = "dispatches"

    def __str__(self) -> str:
        return self.run_name

    @property
    def workflow(self) -> str:
        return ROLLBACK if self.round.execution.reverts_id else EVOLVE

    @property
    def run_name(self) -> str:
        return f"Darwin {self.round.execution.public_id} round {self.round.number}"

    @property
    def subject(self) -> CallbackScope:
        execution = self.round.execution
        return CallbackScope(
            callback_url=self.callback_url,
            execution=execution.public_id,
            round=str(self.round.number),
            repository="/".join(self.repository.split("/")[-2:]).lower(),
            manifest_id=execution.manifest.public_id,
            manifest_hash=execution.manifest.text_hash,
        )

    def row(self) -> models.QuerySet["Dispatch"]:
        return Dispatch.objects.filter(pk=self.pk)

    def adopt_run(self, run_id: int) -> bool:
        """The first run that is heard of is the round's. False for any other."""
        with transaction.atomic():
            self.round.execution.lock()
            if self.row().filter(run_id=None).update(run_id=run_id, accepted=True):
                self.round.amend(workflow_url=f"{self.repository}/actions/runs/{run_id}")
        self.refresh_from_db(fields=["run_id", "accepted"])
        return self.run_id == run_id


def secret_of(repository: str) -> CallbackSecret | None:
    return CallbackSecret.objects.filter(repository=repository.lower()).first()
