"""Keeping a record of each change, and choosing what a target's analyses are given.

A record is written in the very transaction that settles its change's fate. So a crash loses both
or neither, and a repeat finds the same text and writes nothing.
"""

from django.urls import reverse

from darwin_site.access.actors import Actor, System, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.lib.addresses import dashboard_url
from mutations.delivery.models import Execution
from mutations.delivery.states import State
from mutations.experiments.models import Experiment
from mutations.genome.models import Outcome, OutcomeStatus
from mutations.memory.models import Allowance, Fate, Memory, Pause
from mutations.memory.record_text import RecordText
from mutations.memory.rules import subjects_of
from mutations.observations.retention.rules.redaction import Redaction
from mutations.observations.retention.services.copies import mentioning, redact_rows
from mutations.targets.models import Target
from vault import access
from vault.answers.models import Turn
from vault.limits import MAX_TOPIC_LENGTH
from vault.models import RECORDS, Document, Version, record_id
from vault.retrieval.services import purge_deleted_terms
from vault.rules.text import one_line
from vault.services import documents, domains
from vault.services.erasure import redact_document

MAX_ALLOWANCES = 12


def remember(execution: Execution) -> None:
    """A rollback is part of the record of the change that it undoes."""
    change = execution.reverts or execution
    outcome = change.outcomes.first()
    experiment = Experiment.objects.filter(execution=change).exclude(started_at=None).first()
    is_settled = outcome or experiment or change.state == State.REJECTED
    if not is_settled or (change.flag and change.flag.is_clean_up):
        return
    record = _text_of(change, outcome, experiment)
    with audit.atomic():
        domains.ensure_domain(System.DARWIN, RECORDS, "What became of each change.")
        known = Memory.objects.filter(execution=change).select_related("document").first()
        if known:
            document = documents.update_document(
                System.DARWIN,
                known.document.doc_id,
                domain=RECORDS,
                text=record.text,
                topic=record.topic,
            )
        else:
            doc_id = record_id(change.target.slug, change.public_id)
            document = documents.add_document(
                System.DARWIN, RECORDS, doc_id, record.text, topic=record.topic
            )
        Memory.objects.update_or_create(
            execution=change,
            defaults={
                "document": document,
                "fate": _fate_of(outcome, experiment),
                "subjects": sorted(subjects_of(record.manifest.citations)),
            },
        )


def forget(target: Target) -> None:
    """The records go with their target."""
    kept = Memory.objects.filter(execution__target=target)
    for doc_id in list(kept.values_list("document__doc_id", flat=True)):
        documents.delete_document(System.DARWIN, doc_id, domain=RECORDS)
        documents.erase_document(System.DARWIN, doc_id, domain=RECORDS)


def redact(target: Target, redaction: Redaction) -> int:
    """Take a deleted participant out of every version of the records, and out of past answers."""
    kept, turns = Memory.objects.filter(execution__target=target), Turn.objects.all()
    versions = Version.objects.filter(document__in=kept.values("document"))
    named = Document.objects.filter(versions__in=mentioning(versions, redaction, "topic", "text"))
    changed = sum(redact_document(document, redaction.text) for document in list(named.distinct()))
    purge_deleted_terms()
    return (
        changed
        + redact_rows(kept, redaction, "subjects")
        + redact_rows(turns, redaction, "question", "subject", rewrite=redaction.code)
        + redact_rows(turns, redaction, "reply")
    )


def _fate_of(outcome: Outcome | None, experiment: Experiment | None) -> str:
    if outcome:
        return outcome.verdict or outcome.status
    if experiment:
        return experiment.verdict if experiment.verdict in Fate.values else Fate.INSUFFICIENT
    return Fate.REJECTED


def _text_of(
    change: Execution, outcome: Outcome | None, experiment: Experiment | None
) -> RecordText:
    was_released = outcome or experiment
    rejected = change.rollbacks.filter(state=State.REJECTED).first() if was_released else change
    measured = change.outcomes.filter(status=OutcomeStatus.MEASURED)
    return RecordText(
        topic=one_line(f"{change.target}: {change.title}")[:MAX_TOPIC_LENGTH],
        execution_id=change.public_id,
        manifest=change.manifest.contents,
        outcome=outcome.contents if outcome else None,
        experiment=_told(experiment) if experiment else "",
        reason=rejected.problem if rejected else "",
        earlier_verdict=measured.values_list("verdict", flat=True).first() or "",
        url=dashboard_url(reverse("genome:entry", args=[change.target.slug, change.public_id])),
    )


def _told(experiment: Experiment) -> str:
    if experiment.verdict:
        ending = f"Verdict: {experiment.verdict}."
    else:
        ending = "It is running." if experiment.is_running else "It ended before a verdict."
    return f"{ending} {experiment.finding} {experiment.get_serves_display()}."


def allow(actor: Actor, target: Target, domain: str, doc_id: str = "") -> Allowance:
    """One document or, with no `doc_id`, the whole domain. Allowing twice changes nothing."""
    require(actor, Role.ADMIN, "allow documents for analyses")
    home = access.find_domain(actor, domain)
    if home.is_darwins:
        raise Refusal("kept_by_darwin", "A target is given its own records, and no other's.")
    document = access.find_document(actor, doc_id, home.slug) if doc_id else None
    if document and document.confidential:
        raise Refusal("confidential", f"{document} is confidential, so no model is ever given it.")
    with audit.atomic():
        allowance, is_new = target.allowances.get_or_create(
            document=document,
            domain=None if document else home,
            defaults={"allowed_by": person(actor)},
        )
        if is_new and target.allowances.count() > MAX_ALLOWANCES:
            raise Refusal(
                "too_many_allowances",
                f"A target may have {MAX_ALLOWANCES}. Withdraw some, and allow their domain.",
            )
        if is_new:
            _audit_allowance(actor, "allowance.added", allowance)
    return allowance


def withdraw(actor: Actor, allowance: Allowance) -> None:
    require(actor, Role.ADMIN, "withdraw documents from analyses")
    with audit.atomic():
        if Allowance.objects.filter(pk=allowance.pk).delete()[0]:
            _audit_allowance(actor, "allowance.withdrawn", allowance)


def give_records(actor: Actor, target: Target, *, given: bool) -> None:
    require(actor, Role.ADMIN, "choose what analyses are given")
    with audit.atomic():
        if given and Pause.objects.filter(target=target).delete()[0]:
            audit.record(actor, "records.resumed", target)
        elif not given and Pause.objects.get_or_create(target=target)[1]:
            audit.record(actor, "records.paused", target)


def _audit_allowance(actor: Actor, action: str, allowance: Allowance) -> None:
    allowed = allowance.document or allowance.domain
    audit.record(actor, action, allowed, target=allowance.target.slug)
