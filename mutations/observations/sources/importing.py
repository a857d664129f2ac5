"""Importing a file of any format."""

from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import islice, tee
from pathlib import Path

from darwin_site.access.actors import Actor
from mutations.observations import imports
from mutations.observations.imports import Import, Place, Report
from mutations.observations.sources import threads
from mutations.observations.sources.reading import Options, Reading, Table
from mutations.observations.sources.staging import Stage, staging
from mutations.observations.sources.translation import Hit
from mutations.targets.models import Target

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
        _store(stage, run, progress)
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


def _store(stage: Stage, run: Import, progress: Progress) -> None:
    places, hits = tee(stage.in_order())
    rows = zip(places, threads.completed(hit for _, hit in hits), strict=True)
    done = 0
    while batch := list(islice(rows, imports.BATCH)):
        arrivals = threads.arrivals_of(run.study, [hit for _, hit in batch])
        run.add([place for (place, _), _ in batch], arrivals)
        done += len(batch)
        progress(f"{done:,} of {stage.size:,} events stored", 50 + 50 * done // stage.size)
