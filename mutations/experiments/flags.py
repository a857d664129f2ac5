"""What each flag is for one person.

A person has several ids: one for each browser, and their account's. The first to be asked about
gets its position from the hash. An id that is tied to it later takes over that position, so signing
in changes nobody's arm, and a server that knows only the account agrees with the browser.
"""

import uuid
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db import connection
from django.db.models import Q

from mutations.experiments.models import RESUMABLE_FOR, Assignment, Cause, Experiment, Serves, State
from mutations.experiments.rules.assignment import Answer, answer, position_of
from mutations.observations.ingest import telemetry
from mutations.observations.ingest.batches import Batch
from mutations.observations.ingest.pseudonyms import pseudonym
from mutations.observations.ingest.throttle import TooManyRequests
from mutations.observations.rules import exposures, identities
from mutations.observations.rules.events import SCHEMA_VERSION, Event
from mutations.targets.models import DEFAULT_STUDY, Target

MAX_LINKS = 50
_SIGN_INS = (identities.DEVICE, identities.IDENTIFY, identities.ALIAS)
# In raw SQL, because every page asks, and the ORM takes longer than the database.
_EXPERIMENTS = """
    SELECT id, public_id, "key", serves, share, weight FROM experiments_experiment
    WHERE target_id = %s AND %s IN ('', "key") ORDER BY id
"""
_ASSIGNMENTS = """
    SELECT * FROM experiments_assignment WHERE experiment_id IN ({}) AND participant IN ({})
"""


@dataclass(frozen=True)
class Person:
    id: str
    """Their account's, or else an anonymous one."""
    anonymous_id: str = ""
    """What they went by before signing in, if the caller knows."""
    is_in_browser: bool = False
    """Whether `anonymous_id` is the tracker's. It equals `id` until they sign in."""

    @property
    def has_two_ids(self) -> bool:
        return self.anonymous_id not in ("", self.id)


class Flag(NamedTuple):
    experiment: Experiment
    value: bool
    assignment: Assignment | None = None

    @property
    def is_counted(self) -> bool:
        return bool(self.assignment and self.assignment.arm)


def serves_flags(target: Target) -> bool:
    """In raw SQL, because every request with events asks."""
    query = (
        "SELECT 1 FROM experiments_experiment "
        "WHERE target_id = %s AND serves <> %s AND cleaned_up_at IS NULL LIMIT 1"
    )
    with connection.cursor() as cursor:
        cursor.execute(query, [target.pk, Serves.NOBODY.value])
        return cursor.fetchone() is not None


def evaluate(target: Target, person: Person, key: str = "") -> list[Flag]:
    """Every flag of the target, or the one with this key. It is no exposure."""
    experiments = list(Experiment.objects.raw(_EXPERIMENTS, [target.pk, key]))
    split = [one for one in experiments if one.serves == Serves.SHARE]
    placed = _placed(target, split, person) if split else {}
    return [
        Flag(one, _answer(one, placed[one.pk]).value, placed[one.pk])
        if one.pk in placed
        else Flag(one, one.serves == Serves.EVERYBODY)
        for one in experiments
    ]


def expose(sender: telemetry.Sender, person: Person, flag: Flag, *, now: datetime) -> None:
    """Store that a server has used `flag`. It may ask on every request, so once a day will do."""
    assignment, target = flag.assignment, sender.target
    if not (assignment and flag.is_counted) or assignment.exposed_on == now.date():
        return
    ids = {"participantId": person.id} if assignment.is_browser else {"userId": person.id}
    if person.has_two_ids:  # With both, the event also says that they are one person's.
        earlier = person.anonymous_id
        stored = earlier if person.is_in_browser else pseudonym(target.slug, earlier)
        ids = {"userId": person.id, "participantId": stored}
    live = target.study.cohorts.filter(source="real_user").order_by("-last_ms")
    event = {
        "schemaVersion": SCHEMA_VERSION,
        "eventId": str(uuid.uuid4()),
        "studyId": DEFAULT_STUDY,
        "sessionId": f"flags {assignment.participant} {now.date()}",
        "sequence": 0,
        "occurredAt": now.isoformat(),
        "appVersion": live.values_list("app_version", flat=True).first(),
        "route": "/",
        "viewport": "desktop",
        "eventType": exposures.EXPOSED,
        "properties": exposures.properties_of(flag.experiment.key, flag.value),
        **ids,
    }
    with suppress(TooManyRequests):  # They get their answer, and the next request tries again.
        if telemetry.receive(sender, Batch([event], None), now=now)["accepted"]:
            Assignment.objects.filter(pk=assignment.pk).update(exposed_on=now.date())


def evaluate_for_posthog(sender: telemetry.Sender, person: Person, *, now: datetime) -> list[Flag]:
    """Its SDKs report each value only once, so whoever had `false` before they were counted would
    be heard of again only with the change. Darwin stores their exposure itself, in both arms.
    """
    target = sender.target
    found = evaluate(target, person)
    if any(flag.experiment.serves == Serves.NOBODY for flag in found):
        is_paused = Q(
            state=State.STOPPED, stop_cause=Cause.PERSON, ended_at__gt=now - RESUMABLE_FOR
        )
        if may_run := list(
            target.experiments.filter(is_paused | Q(state=State.PLANNED)).defer("result")
        ):
            _placed(target, may_run, person)  # so that `uncounted` knows them
    for flag in found:
        if flag.assignment and flag.assignment.is_reported and not flag.assignment.exposed_on:
            expose(sender, Person(person.id), flag, now=now)
    return found


def uncounted(target: Target, events: Iterable[Event]) -> set[str]:
    """The ids of those exposures that put nobody in an arm. Their people are noted as reported.

    PostHog's SDKs report every answer that they use, also that of a person who is not enrolled.
    """
    shown = [event for event in events if event.type == exposures.EXPOSED]
    if not shown:
        return set()
    rows = Assignment.objects.filter(
        Q(arm="") | ~Q(experiment__serves=Serves.SHARE),
        experiment__target=target,
        participant__in={event.participant for event in shown},
    )
    named = rows.values_list("experiment__key", "participant", "pk")
    outside = {(exposures.label(key), participant): pk for key, participant, pk in named}
    idle = {
        event.id: pk
        for event in shown
        if (pk := outside.get((event.details["flag"], event.participant)))
    }
    Assignment.objects.filter(pk__in=idle.values(), is_reported=False).update(is_reported=True)
    return set(idle)


def forget(target: Target, participants: Collection[str]) -> None:
    rows = Assignment.objects.filter(experiment__target=target)
    rows.filter(participant__in=_row_names(target, participants)).delete()


def _placed(target: Target, experiments: list[Experiment], person: Person) -> dict[int, Assignment]:
    """Their own row in each experiment. Only news is written, so most requests only read."""
    own = pseudonym(target.slug, person.id)
    earlier = pseudonym(target.slug, person.anonymous_id) if person.has_two_ids else None
    names = [own, earlier] if earlier else [own]
    rows = _rows(experiments, names)
    if len(rows) < len(names) * len(experiments):
        _add_rows(target, experiments, person, rows)
        rows = _rows(experiments, names)  # Another request may have been first.
    for experiment in experiments:
        row = rows[experiment.pk, own]
        _update(row, arm=_answer(experiment, row).arm)
        if earlier:
            _join(row, rows[experiment.pk, earlier], person)
        elif person.is_in_browser:
            _update(row, is_browser=True)
    return {experiment.pk: rows[experiment.pk, own] for experiment in experiments}


Rows = dict[tuple[int, str], Assignment]


def _rows(experiments: list[Experiment], names: Collection[str]) -> Rows:
    if not names:
        return {}
    query = _ASSIGNMENTS.format(*(", ".join(["%s"] * len(each)) for each in (experiments, names)))
    found = Assignment.objects.raw(query, [*(one.pk for one in experiments), *names])
    return {(row.experiment_id, row.participant): row for row in found}


def _add_rows(target: Target, experiments: list[Experiment], person: Person, rows: Rows) -> None:
    own = pseudonym(target.slug, person.id)
    accounts, browsers = _linked(target, person.id)
    if person.has_two_ids:
        browsers.insert(0, pseudonym(target.slug, person.anonymous_id))
    others = _rows(experiments, [*accounts, *browsers])
    new = []
    for experiment in experiments:
        if not (row := rows.get((experiment.pk, own))):
            row = Assignment(experiment=experiment, participant=own)
            row.is_browser = person.is_in_browser and not person.has_two_ids
            row.position = position_of(experiment.public_id, own)
            known = [others[k] for name in accounts if (k := (experiment.pk, name)) in others]
            free = (others[k] for name in browsers if (k := (experiment.pk, name)) in others)
            if source := known[0] if known else next(filter(_claim, free), None):
                row.position, row.arm, row.is_claimed = source.position, source.arm, bool(known)
            row.arm = _answer(experiment, row).arm
            new.append(row)
        if person.has_two_ids and (experiment.pk, browsers[0]) not in rows:
            same = {"position": row.position, "arm": row.arm, "is_browser": person.is_in_browser}
            new.append(
                Assignment(experiment=experiment, participant=browsers[0], is_claimed=True, **same)
            )
    Assignment.objects.bulk_create(new, ignore_conflicts=True)


def _linked(target: Target, id_: str) -> tuple[list[str], list[str]]:
    """The accounts that events have tied this id to, and the browsers, the latest first."""
    own = pseudonym(target.slug, id_)
    links = target.links.filter(Q(owner=own) | Q(other__in=[own, id_]), kind__in=_SIGN_INS)
    pairs = list(links.order_by("-pk").values_list("owner", "other")[:MAX_LINKS])
    accounts = [owner for owner, _ in pairs if owner != own]
    browsers = (other for owner, other in pairs if owner == own != other)
    # An id that several accounts have used is a kiosk's or a placeholder.
    return accounts if len(set(accounts)) == 1 else [], _row_names(target, browsers)


def _row_names(target: Target, participants: Iterable[str]) -> list[str]:
    """Events keep the tracker's ids as they are, and all others as pseudonyms."""
    return [name for one in participants for name in (one, pseudonym(target.slug, one))]


def _claim(anonymous: Assignment) -> bool:
    """Only the first account takes an id's position, or a kiosk would put everybody in one arm."""
    return not anonymous.is_claimed and _update(anonymous, is_claimed=True)


def _join(account: Assignment, browser: Assignment, person: Person) -> None:
    """Where both had a place before they met, the account's holds, unless it is in no arm."""
    if browser.arm and not account.arm and not browser.is_claimed:
        _update(account, position=browser.position, arm=browser.arm)
    is_browser = browser.is_browser or person.is_in_browser
    _update(
        browser, position=account.position, arm=account.arm, is_claimed=True, is_browser=is_browser
    )


def _answer(experiment: Experiment, row: Assignment) -> Answer:
    return answer(row.position, share=experiment.share, weight=experiment.weight, arm=row.arm)


def _update(row: Assignment, **wanted: object) -> bool:
    changes = {name: value for name, value in wanted.items() if getattr(row, name) != value}
    for name, value in changes.items():
        setattr(row, name, value)
    return bool(changes and Assignment.objects.filter(pk=row.pk).update(**changes))
