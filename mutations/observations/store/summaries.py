"""Summaries: one class of a target's events as typed rows of sessions and attempts.

They are caches. Nothing cites one, no audit is kept, and each can be made again from the events.
"""

import os
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from datetime import datetime, timedelta
from pathlib import Path
from uuid import uuid4

from django.conf import settings
from django.db import transaction
from django.db.models import Count, Max

from darwin_site.errors import Refusal
from darwin_site.lib.hashing import digest
from mutations.observations.models import Cohort, Summary
from mutations.observations.rules.properties import DEFAULT_PROPERTIES
from mutations.observations.rules.summaries import Definitions
from mutations.observations.store import files, owners, sealing, shards
from mutations.observations.store.routes import with_found_patterns
from mutations.observations.store.sealing import Progress
from mutations.targets.models import Study, Target, lock_target

KEPT = 4
"""How many summaries a class keeps. Measuring a change uses the tasks as they were."""
READERS_LEAVE_WITHIN = timedelta(minutes=10)
ABANDONED_AFTER = timedelta(days=1)

_ON_SHARDS = threading.Lock()
"""A second thread would not be faster at shards, and would take as much memory again."""

Share = Callable[[Summary, int], None]
"""Told of a summary that is being made and its number of shards, so that others can take some."""


def folder_of(target: Target) -> Path:
    return Path(settings.DARWIN_HOME) / "summaries" / target.public_id


def path_of(summary: Summary) -> Path:
    return folder_of(summary.target) / summary.public_id


def definitions_of(study: Study) -> Definitions:
    properties = (*DEFAULT_PROPERTIES, *study.kept_properties)
    return Definitions(tasks=study.tasks, patterns=study.route_patterns, properties=properties)


def in_effect(target: Target, source: str = "real_user") -> Definitions:
    """The study's, with the patterns that were last found, in this class if it has a summary."""
    asked = definitions_of(target.study)
    ready = target.summaries.exclude(finished_at=None).order_by("-pk")
    last = max(ready, key=lambda one: (one.source == source, one.key == asked.key), default=None)
    return asked.model_copy(update={"found": last.definitions.found if last else ()})


def stored(target: Target, source: str, definitions: Definitions) -> Summary | None:
    """The newest under these definitions. It may be behind the events, but is never half made."""
    ready = target.summaries.filter(source=source, finished_at__isnull=False).order_by("-pk")
    if definitions.found is None:
        summary = ready.filter(key=definitions.key).first()
    else:  # One that found these very patterns will do.
        ready = ready.filter(
            key__in=[definitions.key, definitions.model_copy(update={"found": None}).key]
        )
        summary = next((one for one in ready if one.definitions.found == definitions.found), None)
    return summary if summary and path_of(summary).exists() else None


def is_current(summary: Summary) -> bool:
    return summary.stamp == _stamp(summary.target, summary.source)[0]


def is_intact(summary: Summary) -> bool:
    """False once its events may have been deleted. A mere successor leaves it intact."""
    return Summary.objects.filter(target=summary.target_id, lineage=summary.lineage).exists()


def current(
    target: Target,
    source: str,
    definitions: Definitions,
    *,
    now: datetime,
    progress: Progress | None = None,
    share: Share | None = None,
) -> Summary:
    """One that has every event so far. It starts again if events are deleted meanwhile."""
    while True:
        if (found := stored(target, source, definitions)) and is_current(found):
            return found
        if sealing.is_due(target, now) and progress:  # so a page never waits for it
            sealing.seal(target, now, progress)
        if progress:
            progress(0, 1)
        summary, previous = _begin(target, source, definitions, now)
        try:
            _make(summary, previous, progress, share)
            files.make_durable([*path_of(summary).iterdir(), path_of(summary)])
        except (Refusal, FileNotFoundError):
            files.remove_old([path_of(summary)], timedelta())
            if Summary.objects.filter(pk=summary.pk).delete()[0]:
                raise
        else:
            if _finish(summary, now):
                return summary
            files.remove_old([path_of(summary)], timedelta())


def help_with(summary: Summary) -> bool:
    """Take shards of a summary whose maker redoes what fails. False if this process is busy."""
    if not _ON_SHARDS.acquire(blocking=False):
        return False
    try:
        with suppress(Refusal, FileNotFoundError):
            shards.work(path_of(summary), summary.definitions, finish=False)
    finally:
        _ON_SHARDS.release()
    return True


def forget(target: Target) -> None:
    """Drop them all, also those that are being made. Call it when events are deleted or changed."""
    _drop(list(target.summaries.all()))


def outdate(target: Target) -> None:
    """As `forget`, but the present ones stay until their successors are made from them."""
    key, ready = definitions_of(target.study).key, target.summaries.exclude(finished_at=None)
    _drop(list(target.summaries.exclude(pk__in=ready.filter(key=key))))
    ready.update(stamp="")


def renew(target: Target, now: datetime) -> None:
    """Replace those that are outdated, since they hold rows of events that are gone."""
    for summary in target.summaries.filter(stamp=""):
        current(target, summary.source, definitions_of(target.study), now=now)


def sweep(target: Target, now: datetime) -> None:
    _drop(list(target.summaries.filter(finished_at=None, created_at__lt=now - ABANDONED_AFTER)))
    _remove_unlisted(target, READERS_LEAVE_WITHIN)


def purge(target: Target) -> None:
    forget(target)
    _remove_unlisted(target, timedelta())


def _remove_unlisted(target: Target, after: timedelta) -> None:
    present = list(folder_of(target).glob("*"))
    listed = set(target.summaries.values_list("public_id", flat=True))
    files.remove_old((path for path in present if path.name not in listed), after)


@transaction.atomic
def _begin(
    target: Target, source: str, definitions: Definitions, now: datetime
) -> tuple[Summary, Summary | None]:
    """The new one, and its predecessor. By the lock, a removal is either over or will drop both."""
    lock_target(target.pk)
    previous, (stamp, events) = stored(target, source, definitions), _stamp(target, source)
    summary = target.summaries.create(
        source=source,
        key=definitions.key,
        lineage=previous.lineage if previous else uuid4(),
        stamp=stamp,
        events=events,
        definitions_data=definitions.model_dump(mode="json"),
        created_at=now,
    )
    return summary, previous


def _make(
    summary: Summary, previous: Summary | None, progress: Progress | None, share: Share | None
) -> None:
    target, folder, definitions = summary.target, path_of(summary), summary.definitions
    engine = files.open_events(target)
    if files.find_repeats(engine):
        engine.run("DELETE FROM inbox WHERE id IN (FROM repeats)")
    source = engine.bind(summary.source)
    engine.run(f"CREATE TEMP VIEW source_events AS FROM events WHERE source = {source}")
    links = target.links.values_list("kind", "owner", "other").iterator()
    folder.mkdir(parents=True)
    before = path_of(previous) if previous else None
    tallies = owners.tallies_by_file(engine, summary.source, folder, before)
    owners.assign_owners(engine, links, target.gaps.values_list("session", "awaited"), tallies)
    owners.keep_merged(engine, folder)
    changes = owners.Changes(engine, folder, before)
    summary.definitions = definitions = with_found_patterns(engine, definitions, changes)
    summary.definitions_data = definitions.model_dump(mode="json")
    # Those who help with the shards read them there.
    Summary.objects.filter(pk=summary.pk).update(definitions_data=summary.definitions_data)
    same = previous and previous.definitions == definitions
    left = shards.plan(engine, folder, definitions, changes if same else None)
    del engine  # and its tables, before the shards need the memory
    with _ON_SHARDS if left else nullcontext():
        if left and share:
            share(summary, left)
        shards.work(folder, definitions, finish=True, progress=progress)


@transaction.atomic
def _finish(summary: Summary, now: datetime) -> bool:
    lock_target(summary.target_id)
    summary.finished_at = now
    row = Summary.objects.filter(pk=summary.pk)
    if not row.update(finished_at=now):
        return False
    ready = summary.target.summaries.filter(source=summary.source).exclude(finished_at=None)
    _drop(list(ready.filter(key=summary.key, pk__lt=summary.pk)))
    _drop(list(ready.exclude(pk=summary.pk).order_by("-pk")[KEPT - 1 :]))
    return True


def _drop(summaries: list[Summary]) -> None:
    for summary in summaries:
        with suppress(FileNotFoundError):
            os.utime(path_of(summary))  # The sweep counts from here.
        summary.delete()


def _stamp(target: Target, source: str) -> tuple[str, int]:
    """What changes with every event, link and gap that is added, and the number of events."""
    cohorts = Cohort.objects.filter(study__target=target, source=source).order_by("pk")
    counts = list(cohorts.values_list("app_version", "event_count", "last_ms"))
    others = [rows.aggregate(Count("pk"), Max("pk")) for rows in (target.links, target.gaps)]
    return digest([counts, others])[:16], sum(events for _, events, _ in counts)
