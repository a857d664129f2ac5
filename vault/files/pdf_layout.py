"""A PDF holds only placed glyphs. These rules find its paragraphs, headings, lists and tables.

Glyphs are taken in the order that they were drawn, which is reading order even across columns.
They join into lines, lines into blocks, and blocks that stand side by side into rows. Distances
are in units of the text's height.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from vault.files import markup

WORD_GAP = 0.15
CELL_GAP = 0.85
LINE_GAP = 0.55
HEADING_SIZE = 1.15

_BREAK = "\xad"  # a hyphen at the end of a line
_BULLET = "[\u2022\u25aa\u25cf\u25e6\u2013\uf0a7\uf0b7\ufffd]"
_PAGE_NUMBER = re.compile(r"(?:page )?-?\d+(?: of \d+)?")
_MARKER = re.compile(rf"(?:{_BULLET}|-|\d{{1,2}}[.)])(?: |$)")


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def around(self, other: "Box") -> "Box":
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def shared_width(self, other: "Box") -> float:
        return min(self.right, other.right) - max(self.left, other.left)

    def is_level_with(self, other: "Box") -> bool:
        shared = min(self.top, other.top) - max(self.bottom, other.bottom)
        return shared > min(self.height, other.height) / 3


class Glyph(NamedTuple):
    text: str
    box: Box
    target: str


@dataclass
class Block:
    """A line, or several. Its pieces are (text, link target)."""

    pieces: list[tuple[str, str]]
    box: Box
    size: float

    @property
    def text(self) -> str:
        return " ".join("".join(text for text, _ in self.pieces).split())

    @property
    def markdown(self) -> str:
        return " ".join(markup.linked(self.pieces).split())

    def extend(self, other: "Block") -> None:
        text, target = self.pieces[-1]
        if re.search(r"[^\W\d]-$", text) and other.text[:1].islower():
            self.pieces[-1] = (text[:-1] + _BREAK, target)
        elif not re.search(r"\w-$", text):
            self.pieces.append((" ", target if target == other.pieces[0][1] else ""))
        self.pieces += other.pieces
        self.box = self.box.around(other.box)


Row = list[Block]


def rows_of(glyphs: list[Glyph]) -> list[Row]:
    rows: list[Row] = []
    for block in _blocks(list(_lines(glyphs))):
        if rows and _is_beside(rows[-1], block):
            rows[-1].append(block)
        else:
            rows.append([block])
    return rows


def to_markdown(pages: list[list[Row]]) -> str:
    rows = list(_without_running_heads(pages))
    sizes: Counter[int] = Counter()
    for block in (block for row in rows for block in row):
        sizes[round(block.size)] += len(block.text)
    body = max(sizes, key=sizes.__getitem__, default=0)
    headings = sorted((size for size in sizes if size > HEADING_SIZE * body), reverse=True)
    parts: list[str] = []
    for has_cells, group in groupby(rows, key=lambda row: len(row) > 1):
        run = list(group)
        if has_cells and len(run) > 1:
            parts.append(_table(run))
            continue
        for row in run:
            text = _paragraph(row, headings)
            if parts and text[:1].islower() and re.fullmatch(r"[^#|].{60,}[a-z,]", parts[-1]):
                parts[-1] += f" {text}"  # it goes on in the next column or page
            else:
                parts.append(text)
    return _rejoined(markup.blocks(parts))


def _rejoined(text: str) -> str:
    """A break may split one word or a hyphenated pair. The rest of the text shows which."""
    broken = re.compile(rf"\b(\w+){_BREAK}(\w+)")
    words = set(re.findall(r"[\w-]+", broken.sub(" ", text).lower()))

    def evidence(left: str, right: str) -> int:
        return (f"{left}{right}".lower() in words) - (f"{left}-{right}".lower() in words)

    habit = sum(evidence(*halves) for halves in broken.findall(text))
    return broken.sub(
        lambda word: ("" if (evidence(*word.groups()) or habit) > 0 else "-").join(word.groups()),
        text,
    )


def _lines(glyphs: list[Glyph]) -> Iterator[Block]:
    """A wide gap ends a line too, unless only a list's marker stands before it."""
    line: list[Glyph] = []
    for glyph in glyphs:
        if line:
            last = line[-1]
            gap = (glyph.box.left - last.box.right) / max(last.box.height, glyph.box.height, 1)
            is_apart = gap > CELL_GAP and not (
                len(line) < 5 and gap < 3 and _MARKER.fullmatch("".join(g.text for g in line))
            )
            if is_apart or gap < -2 or not last.box.is_level_with(glyph.box):
                yield from _line(line)
                line = []
            elif gap > WORD_GAP:
                line.append(Glyph(" ", last.box, last.target))
        line.append(glyph)
    yield from _line(line)


def _line(glyphs: list[Glyph]) -> Iterator[Block]:
    if inked := [glyph.box for glyph in glyphs if glyph.text.strip()]:
        middle = inked[len(inked) // 2]
        pieces = [
            ("".join(glyph.text for glyph in group), target)
            for target, group in groupby(glyphs, key=lambda glyph: glyph.target)
        ]
        yield Block(
            pieces, Box(inked[0].left, middle.bottom, inked[-1].right, middle.top), middle.height
        )


def _blocks(lines: list[Block]) -> Iterator[Block]:
    block = None
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        if block and _continues(block, line, following):
            block.extend(line)
            continue
        if block:
            yield block
        block = line
    if block:
        yield block


def _continues(block: Block, line: Block, following: Block | None) -> bool:
    starts_a_row = (
        following is not None
        and following.box.is_level_with(line.box)
        and line.box.right < following.box.left < block.box.right
    )
    return (
        -0.5 < (block.box.bottom - line.box.top) / max(line.size, 1) < LINE_GAP
        and abs(block.size - line.size) < 1
        and block.box.shared_width(line.box) > 0
        and not starts_a_row
        and not _MARKER.match(line.text)
    )


def _is_beside(row: Row, block: Block) -> bool:
    return block.box.left >= row[-1].box.right and any(
        cell.box.is_level_with(block.box) for cell in row
    )


def _without_running_heads(pages: list[list[Row]]) -> Iterator[Row]:
    """Leaves out page numbers, and repeats of a line that tops or ends several pages."""
    margins: dict[int, tuple[str, int]] = {}
    for number, page in enumerate(pages):
        ordered = sorted(page, key=lambda row: row[0].box.top)
        margins |= {id(row): _shape(row, number) for row in ordered[:1] + ordered[-1:]}
    repeats = Counter(margins.values())
    enough = 2 if len(pages) < 4 else 3
    seen = set()
    for row in (row for page in pages for row in page):
        shape = margins.get(id(row))
        if shape is None or repeats[shape] < enough:
            yield row
        elif shape not in seen and not _PAGE_NUMBER.fullmatch(shape[0]):
            seen.add(shape)
            yield row


def _shape(row: Row, page: int) -> tuple[str, int]:
    """Its words and its place, which are the same for a page number on every page."""
    texts = [
        re.sub(r"^\d{1,4}$|(?<=page )\d{1,4}", lambda n: str(int(n[0]) - page), block.text.lower())
        for block in row
    ]
    return " ".join(texts), round(row[0].box.top)


def _paragraph(row: Row, headings: list[int]) -> str:
    text = " ".join(block.markdown for block in row)
    if round(row[0].size) in headings and len(text) < 200:
        return markup.heading(text, headings.index(round(row[0].size)) + 1)
    return re.sub(rf"^{_BULLET} ?", "- ", text)


def _table(rows: list[Row]) -> str:
    """The fullest row gives the columns, so that an empty cell shifts none of its neighbours."""
    columns = [block.box for block in max(rows, key=len)]
    cells = [[""] * len(columns) for _ in rows]
    for row, texts in zip(rows, cells, strict=True):
        for position, block in enumerate(row):
            shared = [column.shared_width(block.box) for column in columns]
            nearest = position if len(row) == len(columns) else shared.index(max(shared))
            texts[nearest] += f" {block.markdown}"
    return markup.table(cells)
