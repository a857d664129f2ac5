"""Deleting one participant. The job can be repeated after a crash.

Their events are what shows which names are theirs, so a plan is stored before any is deleted.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone
from pydantic import Field

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.core.services import vacuum
from darwin_site.jobs.engine import JobRun, RunAgain
from darwin_site.jobs.models import ACTIVE, Job, Status
from darwin_site.lib.encryption import decrypt, encrypt
from mutations.observations.ingest.pseudonyms import pseudonym
from mutations.observations.labels import reports
from mutations.observations.queries.events import Whereabouts
from mutations.observations.retention.models import Erasure
from mutations.observations.retention.queries import PersonRecords, person_behind
from mutations.observations.retention.rules import names
from mutations.observations.retention.rules.redaction import Redaction
from mutations.observations.retention.services import copies
from mutations.observations.store import removal, upkeep
from mutations.targets.models import Target

PAUSE = timedelta(seconds=15)
COPYING_JOBS = r"^(observations|frictions|portfolio|genome)\."
"""These read routes, and may store them minutes later."""

_UNKNOWN = "?"


class ErasurePlan(Redaction):
    stated: list[str] = Field(default_factory=list)
    """The names that the admin gave."""
    is_made: bool = False
    packs: set[int] = Field(default_factory=set)
    """Those redacted so far."""
    changed_at: datetime | None = None
    """When something was last redacted."""


def erase_participant(
    actor: Actor, target: Target, identifier: str, also_called: Sequence[str] = ()
) -> Erasure:
    """`identifier` is a participant id as Darwin shows it, or the application's own user id."""
    require(actor, Role.ADMIN, "delete a participant")
    ids, plan = (
        [identifier, pseudonym(target.slug, identifier)],
        ErasurePlan(stated=list(also_called)),
    )
    with audit.atomic():
        erasure = target.erasures.create(
            encrypted_ids=encrypt(json.dumps(ids)), encrypted_plan=encrypt(plan.model_dump_json())
        )
        queue_erasure(actor, erasure)
        audit.record(actor, "participant.erasure_requested", erasure)
    return erasure


def erasure_key(erasure: Erasure) -> str:
    return f"erasure:{erasure.public_id}"


def queue_erasure(actor: Actor, erasure: Erasure) -> None:
    from mutations.observations.retention.tasks import run_erasure

    title = "Deleting a participant"
    run_erasure.enqueue(
        actor,
        on=erasure.target,
        key=erasure_key(erasure),
        title=title,
        erasure_id=erasure.public_id,
    )


def carry_out(run: JobRun, erasure: Erasure) -> None:
    if erasure.finished_at:
        return
    if erasure.encrypted_ids:
        _erase(run, erasure)
    run.progress("Clearing what was deleted from the disk")
    upkeep.purge(erasure.target)
    vacuum()
    erasure.finished_at = timezone.now()
    with audit.atomic():
        erasure.save()
        audit.record(
            run.actor, "participant.erased", erasure, events=erasure.events, packs=erasure.packs
        )


def _erase(run: JobRun, erasure: Erasure) -> None:
    from mutations import lifecycle

    target, given = erasure.target, json.loads(decrypt(erasure.encrypted_ids))
    _take_turn(erasure)
    stored = decrypt(erasure.encrypted_plan) if erasure.encrypted_plan else "{}"
    whereabouts = Whereabouts(target)
    plan, person = (
        ErasurePlan.model_validate_json(stored),
        person_behind(target, given, whereabouts),
    )
    plan.participants |= person.ids
    plan.journeys |= person.journeys
    if not plan.is_made:
        run.progress("Looking for their name in routes")
        visits, defined = _visits(target, person, whereabouts), _defined(target)
        found = names.find(visits, identifier=given[0], stated=plan.stated, defined=defined)
        plan.names, plan.places = frozenset(found.anywhere), frozenset(found.places)
        plan.is_made, erasure.names, erasure.doubts = True, len(plan.spellings), found.doubts
    _save(erasure, plan)

    run.progress("Deleting their events")
    with removal.removing_journeys(target, person.journeys, person.spared) as losses:
        erasure.events += sum(loss.events for loss in losses)
        erasure.save(update_fields=["events"])
    reports.forget_people(target, plan.participants)
    lifecycle.forget_participants(target, {*given, *plan.participants})
    copies.discard_uploads(target, plan, {*given, *plan.participants})

    run.progress("Redacting evidence packs, and what cites them")
    while _redact(erasure, plan):  # until nothing was copied meanwhile
        plan.changed_at = timezone.now()
        _save(erasure, plan)

    erasure.encrypted_ids = erasure.encrypted_plan = ""
    with audit.atomic():
        target.links.filter(Q(owner__in=plan.participants) | Q(other__in=given)).delete()
        erasure.save()


def _take_turn(erasure: Erasure) -> None:
    """Two erasures may rewrite one route, and an import may be bringing the person's events."""
    earlier = erasure.target.erasures.filter(finished_at=None, pk__lt=erasure.pk)
    if Job.objects.active().filter(key__in=list(map(erasure_key, earlier))).exists():
        raise RunAgain(PAUSE, "Waiting for an earlier deletion")
    if erasure.target.uploads.filter(job__status__in=ACTIVE).exists():
        raise RunAgain(PAUSE, "Waiting for an import")


def _save(erasure: Erasure, plan: ErasurePlan) -> None:
    erasure.encrypted_plan, erasure.packs = encrypt(plan.model_dump_json()), len(plan.packs)
    erasure.save()


def _redact(erasure: Erasure, plan: ErasurePlan) -> bool:
    """One pass over all that Darwin holds of the target. True if another must follow."""
    from mutations import lifecycle

    target = erasure.target
    running = Job.objects.filter(status=Status.RUNNING, name__regex=COPYING_JOBS)
    if plan.changed_at and running.filter(created_at__lte=plan.changed_at).exists():
        raise RunAgain(PAUSE, "Waiting for work that may have read their name")
    if plan.spellings:
        if reason := lifecycle.redaction_blocker(target):
            raise RunAgain(PAUSE, reason)
        for outline in _outlines(target):
            plan.note_signals(outline["signals"])
        _save(erasure, plan)  # The old ids cannot be worked out from a redacted pack.
    changed = len(packs := copies.redact_packs(target, plan))
    plan.packs |= packs
    if plan.spellings:
        changed += copies.redact_observations(target, plan) + lifecycle.redact(target, plan)
    return bool(changed) or not plan.changed_at


def _visits(
    target: Target, person: PersonRecords, whereabouts: Whereabouts
) -> Counter[tuple[str, str]]:
    """Events by visitor and route, from those that are stored and those that packs still show."""
    visits: Counter[tuple[str, str]] = Counter()
    # Theirs by session too, as an id on a shared browser is theirs in some visits only.
    counts, moves = whereabouts.visits(person.journeys, person.spared, them=names.THEM)
    for (visitor, route), count in counts.items():
        visits[names.THEM if visitor in person.ids else visitor, route] += count
    for visitor, details in moves:
        for route in _routes_in(json.loads(details)):
            visits[visitor, route] += 0
    for outline in _outlines(target):
        for visit, count in _visits_in(outline, person).items():
            visits[visit] = max(visits[visit], count)
    for route in target.labels.values_list("route", flat=True):
        visits[_UNKNOWN, route] += 0
    for route, description in target.controls.values_list("route", "description"):
        for named in (route, *_routes_in(json.loads(description))):
            visits[_UNKNOWN, named] += 0
    return visits


def _visits_in(outline: dict[str, Any], person: PersonRecords) -> Counter[tuple[str, str]]:
    visits = Counter(dict.fromkeys(((_UNKNOWN, route) for route in _routes_in(outline)), 0))
    visitors = dict.fromkeys(person.journeys, names.THEM)
    for journey in outline["journeys"]:
        visitor = names.THEM if journey["participant"] in person.ids else journey["participant"]
        visitor = visitors.setdefault(journey["id"], visitor)
        visits.update((visitor, step["route"]) for step in journey["steps"])
    for signal in outline["signals"]:  # Most of their examples are not among the journeys.
        for visitor in {visitors[one] for one in signal["examples"] if one in visitors}:
            visits[visitor, signal["route"]] = max(1, visits[visitor, signal["route"]])
    return visits


def _routes_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _routes_in(item)
    elif isinstance(value, str) and value.startswith("/"):
        yield value


def _outlines(target: Target) -> Iterator[dict[str, Any]]:
    return map(json.loads, target.packs.values_list("outline_data", flat=True).iterator(1))


def _defined(target: Target) -> list[str]:
    study = target.study
    ends = [match for task in study.tasks for match in task.stages]
    named = (name for end in ends for name in (end.route, end.target, end.event) if name)
    return [*study.route_patterns, *(task.id for task in study.tasks), *named]
