"""Taking an erased participant's name out of every change, from its analysis to its outcome."""

from typing import Any

from django.db.models import QuerySet

from harness.models import TaskContract
from harness.rules.contract import Contract
from mutations.alerts.models import Watch
from mutations.delivery.actions.models import Dispatch
from mutations.delivery.models import Round
from mutations.delivery.states import WORKING
from mutations.genome.models import Outcome, PairResult
from mutations.genome.rules.outcome import OutcomeDocument
from mutations.guards.models import Comparison, Override, Trial
from mutations.notices.models import Notice
from mutations.observations.retention.rules.redaction import DETAIL_KEYS, SIGNAL_KEYS, Redaction
from mutations.observations.retention.services.copies import redact_records, redact_rows
from mutations.portfolio.rules.manifest import ManifestDocument
from mutations.portfolio.rules.proposals import AnalysisDocument
from mutations.targets.models import Target

# What quotes the evidence, or was written about it. Paths and commands are the contract's.
_PROPOSAL_KEYS = {
    *SIGNAL_KEYS,
    *DETAIL_KEYS,
    *("targets", "summary", "brief", "event"),
    *("title", "hypothesis", "change", "tradeoffs", "acceptanceCriteria", "validationPlan"),
    *("assessment", "cause", "idea", "reason"),
}
_OUTCOME_KEYS = {*SIGNAL_KEYS, "subject", "limitations", "problem", "value"}


def round_under_way(target: Target) -> str:
    """Its runner holds the manifest's hash, and its patch has yet to be committed."""
    is_busy = target.executions.filter(state__in=WORKING).exists()
    return "Waiting for a change that is being implemented" if is_busy else ""


def redact_changes(target: Target, redaction: Redaction) -> int:
    """Returns how many rows changed."""

    def words(rows: QuerySet[Any], *fields: str) -> int:
        return redact_rows(rows, redaction, *fields)

    def code(rows: QuerySet[Any], *fields: str) -> int:
        return redact_rows(rows, redaction, *fields, rewrite=redaction.code)

    PairResult.objects.filter(evolved__target=target).delete()  # They can be worked out again.
    Watch.objects.filter(target=target).delete()
    manifests = target.manifests.all()
    rounds = Round.objects.filter(execution__target=target)
    trials = Trial.objects.filter(execution__target=target)
    outcomes = Outcome.objects.filter(execution__target=target)
    # Once a draft has been run, a signed skill may depend on its addresses.
    drafts = TaskContract.objects.filter(canonical__contains=f'"target":"{target.slug}"', runs=None)
    return (
        redact_records(target.analyses.all(), redaction, AnalysisDocument, _PROPOSAL_KEYS, "title")
        + words(target.analyses.exclude(declined_at=None), "decline_reason")
        + redact_records(manifests, redaction, ManifestDocument, _PROPOSAL_KEYS, "title")
        + words(target.executions.all(), "problem", "forge_problem", "merge_caveat")
        + words(rounds, "note", "reason", "report", "failure", "change_request", "requirements")
        + code(rounds, "instruction", "patch", "files", "checks")
        + code(Dispatch.objects.filter(round__in=rounds), "assignment")
        + code(trials, "problem", "output")
        + code(Comparison.objects.filter(trial__in=trials), "problem")
        + words(Override.objects.filter(trial__in=trials), "reason")
        + words(target.alerts.all(), "finding_data")
        + words(target.digests.all(), "week_data")
        + words(Notice.objects.filter(target=target), "title", "body")
        + redact_records(outcomes, redaction, OutcomeDocument, _OUTCOME_KEYS)
        + redact_records(drafts, redaction, Contract, {"value", "name"})
    )
