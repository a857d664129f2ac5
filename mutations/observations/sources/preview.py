"""How the start of a file would be read. Nothing is stored."""

import re
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from darwin_site.access.actors import Actor
from darwin_site.errors import Refusal
from mutations.observations.events import Event, from_ms
from mutations.observations.fields import InvalidEvent
from mutations.observations.imports import Import
from mutations.observations.sources import dialects
from mutations.observations.sources.columns import key_of
from mutations.observations.sources.formats.text import NotEvents, Record
from mutations.observations.sources.reading import Options, Reading, Table
from mutations.targets.models import Target

ROWS = 8
DATES_WITHIN = 20_000


class Row(NamedTuple):
    line: int
    event: Event | None = None
    version: str = ""
    problem: str = ""

    @property
    def at(self) -> datetime | None:
        return from_ms(self.event.at) if self.event else None

    @property
    def what(self) -> str:
        assert self.event
        return str(self.event.details.get("signal", self.event.type)).replace("_", " ")


@dataclass
class Preview:
    format: str = ""
    columns: tuple[str, ...] = ()
    """Empty where there is nothing to map."""
    found: dict[str, str] = field(default_factory=dict)
    """The column that each field is taken from when none is chosen."""
    rows: list[Row] = field(default_factory=list)
    refusal: Refusal | None = None

    @property
    def advice(self) -> str:
        """The refusal's cause, with the form's fields in place of the command's flags."""
        assert self.refusal
        return re.sub(r"[^.]*--(map|date-order).*", " Choose it above.", self.refusal.message)


def preview(
    actor: Actor, target: Target, path: Path, options: Options, *, now: datetime
) -> Preview:
    shown = Preview()
    try:
        run = Import(actor, target, now, options.app_version, options.source)
        reading = Reading(path, options, run.reader, look_ahead=DATES_WITHIN)
        with closing(reading.tables()) as tables:
            table = next(tables)
            shown.format, shown.columns = table.format, table.columns if table.dialect else ()
            shown.rows = [_row(run, reading, table, one) for one in islice(table.records, ROWS)]
    except NotEvents as refusal:
        shown.refusal, shown.columns = refusal, refusal.columns
    except Refusal as refusal:
        shown.refusal = refusal
    names = {key_of(column): column for column in shown.columns}
    dialect = dialects.guess(names)
    for name in dialects.FIELDS:
        shown.found[name] = names.get(dialect.column_for(name, names), "")
    shown.found["participant"] = shown.found["participant"] or names.get(
        dialect.column_for("visitor", names), ""
    )
    return shown


def _row(run: Import, reading: Reading, table: Table, record: Record) -> Row:
    line = record.line
    fields: Any = record.fields
    if record.problem:
        return Row(line, problem=record.problem)
    try:
        if table.dialect is None:
            origin, event, _ = run.reader.read(fields)
            return Row(line, event, origin.app_version)
        hit = reading.translator(table.dialect)(fields)
    except InvalidEvent as invalid:
        return Row(line, problem=str(invalid))
    return Row(line, hit.event, hit.version) if hit else Row(line)
