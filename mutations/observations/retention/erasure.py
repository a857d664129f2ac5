"""Deleting one participant, or a whole target. Both jobs can be repeated after a crash."""

import json

from django.utils import timezone

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.encryption import decrypt, encrypt
from darwin_site.errors import Refusal
from darwin_site.jobs.kinds import job
from darwin_site.jobs.lifecycle import Run
from darwin_site.jobs.models import Job, Queue
from mutations.observations.models import Event, EvidencePack, Session
from mutations.observations.retention import hooks
from mutations.observations.retention.models import Erasure
from mutations.observations.retention.redaction import redact
from mutations.observations.retention.removal import remove_some, sessions_of
from mutations.observations.store import pseudonym
from mutations.targets.models import Target, new_ingest_key


def erase_participant(actor: Actor, target: Target, identifier: str) -> Erasure:
    """`identifier` is a participant id as Darwin shows it, or the application's own user id."""
    require(actor, Role.ADMIN, "delete a participant")
    ids = [identifier, pseudonym(target.slug, identifier)]
    with audit.atomic():
        erasure = target.erasures.create(encrypted_ids=encrypt(json.dumps(ids)))
        queue_erasure(actor, erasure)
        audit.record(actor, "participant.erasure_requested", erasure)
    return erasure


def erasure_key(erasure: Erasure) -> str:
    return f"erasure:{erasure.public_id}"


def queue_erasure(actor: Actor, erasure: Erasure) -> None:
    title = "Deleting a participant"
    run_erasure.enqueue(actor, key=erasure_key(erasure), title=title, erasure_id=erasure.public_id)


@job("retention.erase_participant", queue=Queue.LONG)
def run_erasure(run: Run, *, erasure_id: str) -> None:
    erasure = Erasure.objects.get(public_id=erasure_id)
    if erasure.finished_at:
        return
    target, ids = erasure.target, json.loads(decrypt(erasure.encrypted_ids))
    theirs = Event.objects.filter(target=target, participant__in=ids)
    found = dict(theirs.values_list("session", "session__journey").distinct())
    sessions, journeys = Session.objects.filter(pk__in=found), set(found.values())

    # Before, as a repeated job could no longer find the sessions; after, for packs built meanwhile.
    run.progress("Redacting evidence packs")
    _redact_packs(erasure, ids, journeys)
    while removed := remove_some(target, sessions):
        erasure.events += sum(events for _, events in removed)
        erasure.save(update_fields=["events"])
    _redact_packs(erasure, ids, journeys)

    erasure.encrypted_ids, erasure.finished_at = "", timezone.now()
    with audit.atomic():
        erasure.save()
        audit.record(
            run.actor, "participant.erased", erasure, events=erasure.events, packs=erasure.packs
        )


def _redact_packs(erasure: Erasure, ids: list[str], journeys: set[str]) -> None:
    stand_in = f"erased-{erasure.public_id}"
    for key in erasure.target.packs.exclude(canonical__contains=stand_in).values_list(
        "pk", flat=True
    ):
        row = EvidencePack.objects.filter(pk=key)
        while True:
            pack = row.get()
            redacted = redact(pack.evidence, participants=ids, journeys=journeys, stand_in=stand_in)
            if redacted == pack.evidence:
                break
            # Unless another erasure rewrote it meanwhile, whose work this would undo.
            if row.filter(redacted_at=pack.redacted_at).update(
                canonical=redacted.canonical(),
                outline_data=redacted.outline(),
                redacted_at=timezone.now(),
            ):
                erasure.packs += 1
                erasure.save(update_fields=["packs"])
                break


def deletion_blocker(target: Target) -> str:
    return next(filter(None, (ask(target) for ask in hooks.deletion_blockers)), "")


def deletion_key(target: Target) -> str:
    return f"deletion:{target.public_id}"


def delete_target(actor: Actor, target: Target) -> Job:
    """Everything that Darwin holds of it goes, except the audit log. Its repository stays."""
    require(actor, Role.ADMIN, "delete a target")
    if reason := deletion_blocker(target):
        raise Refusal("target_busy", reason)
    with audit.atomic():
        Target.objects.filter(pk=target.pk).update(ingest_key=new_ingest_key())  # stops new events
        audit.record(actor, "target.deletion_requested", target, slug=target.slug)
        return run_deletion.enqueue(
            actor, key=deletion_key(target), title="Deleting a target", target_id=target.public_id
        )


@job("retention.delete_target", queue=Queue.LONG)
def run_deletion(run: Run, *, target_id: str) -> None:
    target = Target.objects.filter(public_id=target_id).first()
    if target is None:
        return
    # In batches, so that other targets' events are not kept waiting on SQLite.
    total = 0
    while removed := remove_some(target, sessions_of(target)):
        total += sum(events for _, events in removed)
        run.progress(f"{total:,} events deleted")
    with audit.atomic():
        if reason := deletion_blocker(target):
            raise Refusal("target_busy", reason)
        audit.record(run.actor, "target.deleted", target, slug=target.slug)
        target.delete()
