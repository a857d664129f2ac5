"""Four weeks of a team's use of Darwin, at any scale. Django must be set up first."""

import json
import random
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice

from django.test import Client, override_settings
from django.utils import timezone

from benchmarks import simulate_study
from benchmarks.simulate_study import Event
from darwin_site.access.actors import System
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.access.services import add_user
from darwin_site.audit import log as audit
from darwin_site.audit.models import Entry
from darwin_site.jobs.models import Job, Status
from learning import samples as learning_samples
from mutations.alerts import services as alerts
from mutations.delivery.services import executions
from mutations.demo import examples, sample
from mutations.experiments import flags
from mutations.experiments import services as experiments
from mutations.frictions import queries as frictions
from mutations.frictions.services import comment
from mutations.observations.ingest.batches import MAX_EVENTS
from mutations.observations.ingest.imports import import_events
from mutations.observations.packs import build_pack
from mutations.observations.rules import exposures
from mutations.observations.store import sealing
from mutations.portfolio.services import create_manifest, write_mutation
from mutations.targets import services as targets
from mutations.targets.models import Target
from mutations.targets.rules.study import parse_tasks
from vault.services.documents import add_document
from vault.services.domains import add_domain

CLI = System.COMMAND_LINE
SLUG, TASK, FLAG, ADMIN = "taskboard", "create-project", "flag-0", "admin"
WEEK, WEEKS, WEEKLY_PEOPLE = timedelta(days=7), 4, 250
HOST = "127.0.0.1:8000"
TASKS = parse_tasks(json.dumps(simulate_study.tasks()))


def fill(scale: int, seed: int) -> None:
    now = timezone.now()
    admin = add_user(CLI, ADMIN, Role.ADMIN)
    for number in range(5 * scale):
        add_user(CLI, f"person-{number}", Role.OPERATOR)
    target = sample.install("")  # for its repository
    Target.objects.update(is_sample=False)
    targets.set_tasks(CLI, target := Target.objects.get(pk=target.pk), TASKS)
    _receive_visitors(target, scale, seed, now)
    for number in range(scale):
        other = targets.add_target(CLI, f"Shop {number}")
        targets.set_tasks(CLI, other, TASKS)
        import_events(CLI, other, week_of_events(seed, 20, now - WEEK), now=now)
    for each in Target.objects.all():
        alerts.check(each, now=now)
    _propose_changes(admin, target, scale, now)
    _write_documents(scale, random.Random(seed))
    learning_samples.install(now)
    _keep_records(admin, target, scale, now)


def describe() -> str:
    target = Target.objects.get(slug=SLUG)
    counts = {
        "events": sum(target.study.cohorts.values_list("event_count", flat=True)),
        "deployments": target.deployments.count(),
        "changes": target.executions.count(),
        "alerts": target.alerts.count(),
        "audit entries": Entry.objects.count(),
    }
    return ", ".join(f"{number:,} {what}" for what, number in counts.items())


def week_of_events(seed: int, people: int, start: datetime, **options: int) -> Iterator[Event]:
    chosen = simulate_study.parser().parse_args(["unused", "--kinds=all", "--source=real_user"])
    vars(chosen).update(options, app_seed=seed, people_seed=start, participants=people)
    chosen.start = start.astimezone(UTC).replace(tzinfo=None).isoformat()
    return simulate_study.simulate(chosen, Counter())


@override_settings(DARWIN_INGEST_RATE=10**6)
def send(target: Target, events: Iterable[Event]) -> None:
    client, remaining = Client(headers={"Host": HOST}), iter(events)
    while batch := list(islice(remaining, MAX_EVENTS)):
        address = f"/api/telemetry/events?key={target.ingest_key}"
        reply = client.post(address, {"events": batch}, "application/json")
        assert reply.json().get("rejected") == 0, reply.content


def _receive_visitors(target: Target, scale: int, seed: int, now: datetime) -> None:
    """The last week is live, has experiments, and brings back three harmful frictions."""
    first, each = now - WEEKS * WEEK, WEEK / (2 * scale)
    commit = target.open_repository().find("main")
    for number in range(2 * scale * WEEKS):
        reported = targets.ReportedVersion(commit, f"1.{number}")
        targets.record_deployment(target, reported, now=first + number * each)

    def week(number: int, fixed: int) -> Iterator[Event]:
        start = first + number * WEEK
        for event in week_of_events(seed, WEEKLY_PEOPLE * scale, start, fixed=fixed):
            if not event["sequence"]:
                version = f"1.{(datetime.fromisoformat(event['occurredAt']) - first) // each}"
            yield event | {"appVersion": version}

    for number in range(WEEKS - 1):
        import_events(CLI, target, week(number, fixed=3), now=now)
    for number in range(3):
        experiments.start(CLI, target, f"flag-{number}", task=TASK, now=now - WEEK)
    send(target, _exposed(target, week(WEEKS - 1, fixed=0)))
    sealing.seal(target, None)  # as it would have been, bit by bit
    sealing.compact(target)


def _exposed(target: Target, events: Iterable[Event]) -> Iterator[Event]:
    given: dict[str, list[flags.Flag]] = {}
    for event in events:
        yield event
        if not event["sequence"] and (person := event["participantId"]) not in given:
            given[person] = flags.evaluate(target, flags.Person(person))
            for flag in given[person]:
                yield event | {
                    "eventId": str(uuid.uuid4()),
                    "eventType": exposures.EXPOSED,
                    "properties": exposures.properties_of(flag.experiment.key, flag.value),
                }


def _propose_changes(admin: User, target: Target, scale: int, now: datetime) -> None:
    """Each is dropped before its checks run, which would time the application's own tests."""
    pack = build_pack(CLI, target, now=now, source="real_user")
    for found in frictions.ranked(target, frictions.evidence_of(target, {}, now))[:10]:
        for number in range(2 * scale):
            comment(admin, found, f"Seen again in support ticket {number}.")
    example = {name: value for name, value in examples.SOUND.mutation.items() if name != "cites"}
    for number in range(3 * scale):
        signal = pack.outline.signals[number % len(pack.outline.signals)]
        own = {"title": f"Proposal {number}", "evidenceIds": [signal.id], "task": signal.task}
        analysis = write_mutation(admin, pack, example | own | {"targets": []})
        manifest = create_manifest(admin, analysis, ["M1"], now=now)
        change = executions.start_execution(admin, manifest, patch=examples.SOUND.patch)
        executions.cancel(admin, change)


def _write_documents(scale: int, chance: random.Random) -> None:
    words = " ".join(map(str, examples.SOUND.mutation.values())).split()
    words = list(filter(str.isalpha, words))
    add_domain(CLI, "handbook")
    for number in range(20 * scale):
        text = "\n\n".join(" ".join(chance.choices(words, k=60)) + "." for _ in range(8))
        add_document(CLI, "handbook", f"project-{number}.md", text)


def _keep_records(admin: User, target: Target, scale: int, now: datetime) -> None:
    with audit.atomic():
        for _ in range(500 * scale):
            audit.record(admin, "request.refused", target, code="forbidden")
    done = {"status": Status.SUCCEEDED, "finished_at": now, "target": target}
    Job.objects.bulk_create(
        Job(name="observations.seal", key=f"seal:{SLUG}", title="Moving events", **done)
        for _ in range(2_000 * scale)
    )
