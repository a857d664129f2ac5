"""Cutting a text into passages, and those into the sentences, rows and items that are quoted.

Everything is an offset into the text, so a quote is always the document's own characters.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from vault.retrieval.terms import plain, words

MAX_QUOTE = 400
MAX_PASSAGE = 1200
"""About as much as the embedding model reads."""
MIN_PASSAGE = 300
MAX_HEADING = 300

Kind = Literal["sentence", "item", "row"]

_MARGIN = re.compile(r"[^\S\n]+")
_HTML_ROW = re.compile(r"<tr\b(?:(?!<tr\b).){0,2000}?</tr>", re.S | re.I)
_ROW = re.compile(r"\|.*\||<tr\b.*", re.S | re.I)
_HEADING = re.compile(r"(#{1,6})(?: +|(?=[A-Z][^.]{0,80}$))(.*)")
_FRONT_MATTER = re.compile(r"---\n\w+:.{0,2000}?\n---\n", re.S)
_CELL_END = re.compile(r"(?<!\\)\||</t[dh]>", re.I)
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_LINK_ITEM = re.compile(r"^[-*+\d.) \t]{0,20}\[[^\]\n]+\]\([^()\s]+\) *$", re.M)
_ITEM = re.compile(r"(?:[-*+•]|\d{1,3}[.)])\s")
_SENTENCE_END = re.compile(
    r"[.!?][\"'\u201d\u2019)*_]{0,3}(?:\[[\w ]{1,20}\]){0,5}\s+(?=[^a-z\s])|。"
)
_ABBREVIATION = re.compile(
    r"(?:\b(?:[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Jr|Sr|No|Inc|Ltd|Co|vs|ca|approx)|^\d{1,3})$"
)


class Unit(NamedTuple):
    """The least that is quoted. It is never longer than a quote."""

    start: int
    end: int
    kind: Kind


@dataclass(frozen=True)
class Cut:
    start: int
    text: str
    heading: str
    opens: bool
    """It is the first of its section."""
    columns: str
    """The first row of the table that began before this passage, if one runs into it."""
    units: list[Unit]
    """Counted from the start of the passage."""


def cut(text: str, left_out: Sequence[tuple[int, int]] = ()) -> list[Cut]:
    """No passage holds or spans any of `left_out`."""
    cuts: list[Cut] = []
    headings: dict[int, str] = {}
    front_matter = _FRONT_MATTER.match(text)
    for start, end in kept(len(text), left_out):
        start = max(start, front_matter.end() if front_matter else 0)
        section: list[list[Unit]] = []
        for block in _blocks(text, start, end):
            if isinstance(block, list):
                section.append(block)
                continue
            cuts += _passages(text, section, headings)
            level, section = len(block[1]), []
            headings = {depth: name for depth, name in headings.items() if depth < level}
            headings[level] = plain(block[2]).strip("#*_ ")[:MAX_HEADING]
        cuts += _passages(text, section, headings)
    return cuts


def cells(row: str) -> list[str]:
    return [" ".join(plain(cell).split()) for cell in _CELL_END.split(row.removeprefix("|"))[:-1]]


def is_signpost(passage: Cut) -> bool:
    """Mostly links, as a table of contents is: it names subjects and says nothing of them."""
    return 2 * len(_LINK_ITEM.findall(passage.text)) > len(passage.units)


def readings(passage: Cut) -> list[str]:
    """Each unit as it is matched. A cell is read with the name of its column."""
    read, names = [], cells(passage.columns)
    for unit in passage.units:
        text = passage.text[unit.start : unit.end]
        row = cells(text) if unit.kind == "row" else []
        if row and len(row) == len(names) and text.startswith("|"):
            read.append(", ".join(f"{name}: {cell}" for name, cell in zip(names, row, strict=True)))
        else:
            read.append(", ".join(row) or plain(text))
            names = row
    return read


def kept(length: int, left_out: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    at = 0
    for start, end in sorted(left_out):
        if start > at:
            yield at, start
        at = max(at, end)
    yield at, length


def _lines(text: str, start: int, end: int) -> Iterator[tuple[int, int, str]]:
    """Lines without their margins. An HTML table's row is one line, however it is written."""
    while start < end:
        first = margin.end() if (margin := _MARGIN.match(text, start, end)) else start
        if row := _HTML_ROW.match(text, first, end):
            stop = row.end()  # without looking for the line's end, which may be a whole table away
        elif (stop := text.find("\n", first, end)) < 0:
            stop = end
        line = text[first:stop].rstrip()
        yield first, first + len(line), line
        start = stop + text.startswith("\n", stop)


def _blocks(text: str, start: int, end: int) -> Iterator[list[Unit] | re.Match[str]]:
    """Headings, and the units of each paragraph, list or table."""
    runs: list[Unit] = []
    fenced = False
    for first, last, line in _lines(text, start, end):
        fenced ^= line.startswith("```")
        if runs and runs[-1].kind == "sentence" and _UNDERLINE.fullmatch(line) and not fenced:
            title = runs.pop()
            marks = "#" if "=" in line else "##"
            line = " ".join([marks, *text[title.start : title.end].split()])
        heading = None if fenced else _HEADING.fullmatch(line)
        if heading or not line:
            yield [unit for run in runs for unit in _units(text, run)]
            runs = []
            if heading:
                yield heading
        elif not words(plain(line)):
            continue
        elif _ROW.fullmatch(line):
            runs.append(Unit(first, last, "row"))
        elif _ITEM.match(line):
            runs.append(Unit(first, last, "item"))
        elif runs and runs[-1].kind != "row" and not fenced:
            runs[-1] = runs[-1]._replace(end=last)
        else:
            runs.append(Unit(first, last, "sentence"))
    yield [unit for run in runs for unit in _units(text, run)]


def _units(text: str, run: Unit) -> Iterator[Unit]:
    body = text[run.start : run.end]
    whole = run.kind == "row" or (run.kind == "item" and len(body) <= MAX_QUOTE)
    ends = [
        match.end()
        for match in (() if whole else _SENTENCE_END.finditer(body))
        if not _ABBREVIATION.search(body, max(0, match.start() - 8), match.start())
    ]
    for start, end in pairwise([0, *ends, len(body)]):
        while start < end:
            stop = end if end - start <= MAX_QUOTE else _pause(body, start, end)
            if piece := body[start:stop].strip():
                first = run.start + body.index(piece, start)
                yield Unit(first, first + len(piece), run.kind)
            start = stop


def _pause(body: str, start: int, end: int) -> int:
    """Where to break a sentence that is too long to quote."""
    limit = start + min(MAX_QUOTE, (end - start) * 2 // 3)
    for mark in ("\n", "; ", ": ", ", ", " "):
        if (at := body.rfind(mark, start + MAX_QUOTE // 4, limit)) > 0:
            return at + len(mark)
    return limit


def _passages(text: str, blocks: list[list[Unit]], headings: dict[int, str]) -> Iterator[Cut]:
    """A paragraph is a passage. Short ones are joined, and a list stays with its opening."""
    joined: list[list[Unit]] = []
    for block in filter(None, blocks):
        last = joined[-1] if joined else []
        if last and (
            block[0].kind != "sentence"
            or (
                min(_length(last), _length(block)) < MIN_PASSAGE
                and block[-1].end - last[0].start <= MAX_PASSAGE
            )
        ):
            last += block
        else:
            joined.append(block)
    heading = " > ".join(headings.values())[-MAX_HEADING:]
    for units in joined:
        columns = ""
        for part in _parts(units):
            start = part[0].start
            within = [Unit(unit.start - start, unit.end - start, unit.kind) for unit in part]
            columns = columns if part[0].kind == "row" else ""
            opens = start == joined[0][0].start
            yield Cut(start, text[start : part[-1].end], heading, opens, columns, within)
            for unit in part:
                columns = (columns or text[unit.start : unit.end]) if unit.kind == "row" else ""


def _parts(units: list[Unit]) -> Iterator[list[Unit]]:
    """Parts of about equal length, so that none is a stray last sentence."""
    aim = _length(units) / -(-_length(units) // MAX_PASSAGE)
    part: list[Unit] = []
    for unit in units:
        if part and (_length(part) >= aim or unit.end - part[0].start > MAX_PASSAGE):
            yield part
            part = []
        part.append(unit)
    yield part


def _length(units: list[Unit]) -> int:
    return units[-1].end - units[0].start
