"""Importing a file of any format."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice, tee
from pathlib import Path
from typing import TypeVar

from darwin_site.access.actors import Actor
from mutations.observations import imports
from mutations.observations.events import Arrival
from mutations.observations.imports import Import, Place, Report
from mutations.observations.sources import strays, threads
from mutations.observations.sources.reading import Options, Reading, Table
from mutations.observations.sources.staging import Stage, staging
from mutations.observations.sources.translation import Hit
from mutations.targets.models import Study, Target

T = TypeVar("T")
Progress = Callable[[str, int], None]


def import_file(
    actor: Actor,
    target: Target,
    path: Path,
    options: Options,
    *,
    now: datetime,
    progress: Progress = lambda note, percent: None,
) -> Report:
    """Darwin's own events are stored as they are read. Others are first sorted into sessions."""
    run = Import(actor, target, now, options.app_version, options.source)
    reading = Reading(path, options, run.reader)
    report = run.report
    with run.in_bulk(), staging() as stage:
        for table in reading.tables():
            report.format = report.format or table.format
            if table.dialect:
                stage.add(_hits(reading, table, run, progress))
                continue
            for _ in run.add_native(table.name, table.records):
                progress(f"{report.accepted:,} events stored", reading.file.percent_read)
        _store(stage, run, options, progress)
    report.ignored = reading.ignored[: imports.MAX_LISTED]
    return report


def _hits(
    reading: Reading, table: Table, run: Import, progress: Progress
) -> Iterator[tuple[Place, Hit]]:
    assert table.dialect
    read = run.report.valid(table.name, table.records, reading.translator(table.dialect))
    for count, (place, hit) in enumerate(read, 1):
        if hit:
            yield place, hit
        else:
            run.report.skipped += 1
        if count % imports.BATCH == 0:
            progress(f"{count:,} rows read", reading.file.percent_read // 2)


def _store(stage: Stage, run: Import, options: Options, progress: Progress) -> None:
    done = 0
    for places, arrivals in _batches(stage, run.study, options):
        run.add(places, arrivals)
        done += len(places)
        progress(f"{done:,} of {stage.size:,} events stored", 50 + 50 * done // stage.size)


def _batches(
    stage: Stage, study: Study, options: Options
) -> Iterator[tuple[list[Place], list[Arrival]]]:
    """Strays come last, when the sessions that they may join are stored."""
    for places, hits in _batched(stage.in_order(strays=False), threads.completed):
        yield places, threads.arrivals_of(study, hits)
    if period := stage.period_of_strays():
        # An import that is given a version keeps out of others, so deleting that version undoes it.
        versions = stage.versions() if options.app_version else None
        stage.add_spells(strays.spells_between(study, *period, versions))
        join = partial(strays.join, study, spells_of=stage.spells_of)
        for places, joined in _batched(stage.in_order(strays=True), join):
            yield places, strays.arrivals_of(study, joined)


def _batched(
    rows: Iterator[tuple[Place, Hit]], follow: Callable[[Iterator[Hit]], Iterator[T]]
) -> Iterator[tuple[list[Place], list[T]]]:
    """`follow` sees the hits as one stream, so where a batch ends changes nothing."""
    places, hits = tee(rows)
    followed = follow(hit for _, hit in hits)
    while batch := list(islice(followed, imports.BATCH)):
        yield [place for place, _ in islice(places, len(batch))], batch
