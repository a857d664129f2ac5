"""Bringing in events that happened elsewhere. Each batch commits, so a rerun picks up the rest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from mutations.observations.events import (
    UNVERSIONED,
    VERSION_RULE,
    Arrival,
    EventReader,
    is_version,
)
from mutations.observations.evidence import source_named
from mutations.observations.fields import InvalidEvent
from mutations.observations.formats import native
from mutations.observations.formats.files import Row
from mutations.observations.store import pseudonym, store
from mutations.targets.models import Target

BATCH = 20_000
MAX_LISTED = 100


@dataclass
class Report:
    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    rejections: list[dict[str, Any]] = field(default_factory=list)
    """The `line` and `reason` of the first `MAX_LISTED`."""

    def reject(self, line: int, reason: str) -> None:
        self.rejected += 1
        if len(self.rejections) < MAX_LISTED:
            self.rejections.append({"line": line, "reason": reason})


def import_file(
    actor: Actor,
    target: Target,
    path: Path,
    *,
    now: datetime,
    app_version: str | None = None,
    source: str | None = None,
) -> Report:
    """`app_version` and `source` apply to events that name none."""
    return _import(actor, target, native.read(path), now, app_version, source)


def import_events(
    actor: Actor,
    target: Target,
    events: Iterable[dict[str, Any]],
    *,
    now: datetime,
    app_version: str | None = None,
    source: str | None = None,
) -> Report:
    rows = (Row(number, event) for number, event in enumerate(events, 1))
    return _import(actor, target, rows, now, app_version, source)


def _import(
    actor: Actor,
    target: Target,
    rows: Iterable[Row],
    now: datetime,
    app_version: str | None,
    source: str | None,
) -> Report:
    require(actor, Role.OPERATOR, "import events")
    version = app_version or UNVERSIONED
    if not is_version(version):
        raise Refusal("invalid_version", f"A version is {VERSION_RULE}")
    study = target.study
    reader = EventReader(
        studies={study.slug},
        pseudonym=partial(pseudonym, target.slug),
        version_at=lambda _: version,
        default_source=source_named(source or "real_user"),
    )
    report = Report()
    arrivals = _valid(rows, reader, report)
    try:
        while batch := list(islice(arrivals, BATCH)):
            with audit.atomic():
                if added := store(study, batch, now=now, imported=True):
                    audit.record(actor, "events.imported", target, events=added)
            report.accepted += added
            report.duplicates += len(batch) - added
    except Refusal as refusal:
        if not report.accepted:
            raise
        kept = f"{report.accepted:,} events were kept; importing a sound copy adds only the rest."
        raise Refusal(refusal.code, f"{refusal.message} {kept}") from None
    return report


def _valid(rows: Iterable[Row], reader: EventReader, report: Report) -> Iterator[Arrival]:
    for line, event, problem in rows:
        if problem:
            report.reject(line, problem)
            continue
        try:
            yield reader.read(event)
        except InvalidEvent as invalid:
            report.reject(line, str(invalid))
