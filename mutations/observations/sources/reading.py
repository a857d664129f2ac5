"""What a file holds: its tables, the dialect of each, and how their rows are to be read."""

from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from darwin_site.errors import Refusal
from mutations.observations.events import EventReader
from mutations.observations.fields import InvalidEvent
from mutations.observations.sources import dialects
from mutations.observations.sources.columns import column_names, flatten, key_of
from mutations.observations.sources.dialects import Dialect
from mutations.observations.sources.formats.documents import read_json
from mutations.observations.sources.formats.files import EventFile, Member
from mutations.observations.sources.formats.tables import read_delimited, read_sheets
from mutations.observations.sources.formats.text import NotEvents, Record, decode
from mutations.observations.sources.times import Clock, settle_date_order, zone_named
from mutations.observations.sources.translation import Hit, Translator

SAMPLE = 200
"""How many rows of a table show which columns it has."""


@dataclass(frozen=True)
class Options:
    app_version: str | None = None
    source: str | None = None
    mapping: Mapping[str, str] = field(default_factory=dict)
    timezone: str | None = None
    date_order: str | None = None


class Table(NamedTuple):
    name: str
    dialect: Dialect | None
    """None for Darwin's own events."""
    columns: tuple[str, ...]
    records: Iterator[Record]

    @property
    def format(self) -> str:
        return self.dialect.name if self.dialect else "Darwin"


class Reading:
    """One pass over a file. `reader` holds the conditions that every dialect is read under."""

    def __init__(
        self, path: Path, options: Options, reader: EventReader, *, look_ahead: int | None = None
    ) -> None:
        self.file = EventFile(path)
        self.ignored: list[str] = []
        """The sheets, and the files of an archive, that hold no events."""
        self._options, self._reader, self._look_ahead = options, reader, look_ahead
        self._zone = zone_named(options.timezone)
        self._known = dialects.KNOWN_COLUMNS | set(map(key_of, options.mapping.values())) - {""}
        self._date_order: Callable[[], str] = cache(self._settle_date_order)

    def tables(self) -> Generator[Table, None, None]:
        refusals: list[NotEvents] = []
        found = False
        for member in self.file.members():
            for name, records in self._sheets(member):
                try:
                    table = self._table(name, records)
                except NotEvents as refusal:
                    self.ignored.append(name)
                    refusals = [max([*refusals, refusal], key=lambda one: len(one.columns))]
                else:
                    found = True
                    yield table
        if not found:
            raise refusals[0] if refusals else _empty()

    def translator(self, dialect: Dialect) -> Callable[[object], Hit | None]:
        read = self._translator(dialect).read

        def translate(fields: object) -> Hit | None:
            if type(fields) is not dict:
                raise InvalidEvent("an event must be a JSON object")
            return read(flatten(fields))

        return translate

    def _translator(self, dialect: Dialect) -> Translator:
        clock = Clock(
            None if dialect.always_utc else self._zone,
            self._date_order,
            local_epochs=dialect.name == dialects.MIXPANEL.name,
        )
        reader = self._reader
        return Translator(
            dialect, clock, reader.pseudonym, reader.version_at, reader.default_source
        )

    def _sheets(self, member: Member) -> Iterator[tuple[str, Iterator[Record]]]:
        if not member.is_workbook:
            yield member.name, self._text(member)
            return
        for title, records in read_sheets(member.content, self._known):
            yield f"{member.name} {title}".strip(), records

    def _text(self, member: Member) -> Iterator[Record]:
        start, text = decode(member)
        yield from read_json(start, text) or read_delimited(start, text, self._known)

    def _table(self, name: str, records: Iterator[Record]) -> Table:
        sample = list(islice(records, SAMPLE))
        objects = [record.fields for record in sample if type(record.fields) is dict]
        if not objects:
            raise _empty(sample[0] if sample else None)
        columns = tuple(dict.fromkeys(chain.from_iterable(map(column_names, objects))))
        native = not self._options.mapping and any(map(_is_native, objects))
        dialect = None if native else dialects.recognise(columns, self._options.mapping)
        return Table(name, dialect, columns, chain(sample, records))

    def _settle_date_order(self) -> str:
        """Any row may hold the date that decides, so this reads the file for its dates alone."""
        if self._options.date_order:
            return self._options.date_order
        if not self.file.path.is_file():
            raise Refusal("ambiguous_dates", "A pipe cannot be read twice. Give --date-order.")
        again = Reading(self.file.path, self._options, self._reader)
        times = (
            (line, translator.time_in(flatten(fields)))
            for table in again.tables()
            if table.dialect and (translator := again._translator(table.dialect))
            for line, fields, _ in table.records
            if type(fields) is dict
        )
        return settle_date_order(islice(times, self._look_ahead))


def _is_native(fields: dict[str, object]) -> bool:
    """Even a faulty one, which should be rejected with its cause and not read as a log's row."""
    numbers = (type(fields.get(name)) in (int, float) for name in ("schemaVersion", "sequence"))
    return (
        "eventType" in fields
        and bool({"schemaVersion", "studyId"} & fields.keys())
        and any(numbers)
    )


def _empty(first: Record | None = None) -> NotEvents:
    cause = f" Line {first.line}: {first.problem}." if first and first.problem else ""
    return NotEvents(
        "unknown_format",
        f"Found no events. Give JSON objects, or a table with a header and rows below it.{cause}",
    )
