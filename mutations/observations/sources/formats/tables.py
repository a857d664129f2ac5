"""Delimited text and workbooks: find the header, then name each row's cells."""

import csv
import io
import warnings
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import IO, Any

from darwin_site.errors import Refusal
from mutations.observations.sources.columns import key_of
from mutations.observations.sources.formats.files import printable
from mutations.observations.sources.formats.text import MAX_RECORD, PADDING, TOO_LONG, Record, lines

HEADER_WITHIN = 50
MAX_COLUMNS = 2_000
MAX_LINES_IN_A_ROW = 200
_LAST_ROW_OF_A_SHEET = 1_048_576

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))


def read_delimited(start: str, text: io.TextIOWrapper, known: Collection[str]) -> Iterator[Record]:
    """`known` holds the keys of the column names that mark a header."""
    top = [line[:65_536] for line in start.split("\n") if line.strip(PADDING)][:HEADER_WITHIN]

    def fit(delimiter: str) -> tuple[int, int]:
        rows = (_split(line, delimiter) for line in chain.from_iterable(map(str.splitlines, top)))
        return max((_likeness(row, known) for row in islice(rows, HEADER_WITHIN)), default=(0, 0))

    return _named(_rows(text, max(",;\t|", key=fit)), known)


def read_sheets(
    content: IO[bytes], known: Collection[str]
) -> Iterator[tuple[str, Iterator[Record]]]:
    from openpyxl import load_workbook

    def rows(sheet: Any) -> Iterator[Record]:
        with _refusing_damage():
            sheet.reset_dimensions()  # Some programs write them wrongly.
            every = islice(sheet.iter_rows(values_only=True), _LAST_ROW_OF_A_SHEET)
            for number, cells in enumerate(every, 1):
                yield Record(number, ["" if cell is None else cell for cell in cells])

    with _refusing_damage(), warnings.catch_warnings(action="ignore"):
        book = load_workbook(content, read_only=True, data_only=True, keep_links=False)
    with closing(book):
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                yield printable(sheet.title), _named(rows(sheet), known)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise Refusal("damaged_file", "The workbook is damaged. Save it again.") from error


def _named(rows: Iterable[Record], known: Collection[str]) -> Iterator[Record]:
    filled = (row for row in rows if row.problem or _any_filled(row.fields))
    top = list(islice(filled, HEADER_WITHIN))
    candidates = [row for row in top if not row.problem]
    if not candidates:
        return
    header = max(candidates, key=lambda row: _likeness(row.fields, known))
    if len(header.fields) > MAX_COLUMNS:
        raise Refusal("too_many_columns", f"A table may have up to {MAX_COLUMNS:,} columns.")
    names = [str(cell).strip(PADDING) for cell in header.fields]
    names = [f"{n} {i + 1}" if n and n in names[:i] else n for i, n in enumerate(names)]
    for row in chain(top[top.index(header) + 1 :], filled):
        line, cells, problem = row
        if problem:
            yield row
        elif _any_filled(cells[len(names) :]):
            yield Record(line, None, f"the row has {len(cells)} cells for {len(names)} columns")
        elif cells != header.fields:  # Files that were joined repeat their header.
            yield Record(line, dict(zip(names, chain(cells, [""] * len(names)), strict=False)))


def _likeness(cells: Sequence[Any], known: Collection[str]) -> tuple[int, int]:
    """How much a row looks like the header. Data may hold a known word too, so it takes two."""
    keys = {key_of(cell) for cell in cells if type(cell) is str}
    matches = sum(key in known for key in keys)
    return matches if matches > 1 else 0, sum(key[:1].isalpha() for key in keys)


def _any_filled(cells: Sequence[Any]) -> bool:
    return any(type(cell) is not str or cell.strip(PADDING) for cell in cells)


def _rows(text: io.TextIOWrapper, delimiter: str) -> Iterator[Record]:
    """A quote that never closes costs its own row, and not the rest of the file."""
    source = lines(text)
    ahead: deque[tuple[int, str | None]] = deque()
    while entry := ahead.popleft() if ahead else next(source, None):
        number, line = entry
        if line is None:
            yield Record(number, None, TOO_LONG)
            continue
        line = line.lstrip("\ufeff")
        if '"' not in line:
            yield Record(number, line.rstrip("\n").split(delimiter))
            continue
        row = chain([line], _looking_ahead(source, ahead))
        reader = csv.reader(row, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield Record(number, next(reader))
        except csv.Error:
            unclosed = "a quote opens and does not close" if line.count('"') % 2 else ""
            yield Record(number, _split(line, delimiter), unclosed)
        else:
            for _ in range(reader.line_num - 1):
                ahead.popleft()


def _looking_ahead(
    source: Iterator[tuple[int, str | None]], ahead: deque[tuple[int, str | None]]
) -> Iterator[str]:
    """The lines that a quoted cell may run on to. They stay in `ahead`."""
    size = 0
    for index in range(MAX_LINES_IN_A_ROW):
        if index == len(ahead):
            ahead.extend(islice(source, 1))
        line = ahead[index][1] if index < len(ahead) else None
        if line is None or (size := size + len(line)) > MAX_RECORD:
            return
        yield line


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True), [])
