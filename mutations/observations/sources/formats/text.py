"""Text in whichever encoding it was saved."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from darwin_site.errors import Refusal
from mutations.observations.sources.formats.files import Member

MAX_RECORD = 2**20
TOO_LONG = f"the row is over {MAX_RECORD:,} characters"
PADDING = " \t\r\n\ufeff\xa0\u200b\x1a\0"

_GIVE_UP_AFTER = 16 * MAX_RECORD
_CODE_PAGES = ["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"]
_CODE_PAGES += ["cp932", "gb18030", "cp949", "cp950"]
# Western text has few accents in a row, and no symbols inside its words.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[a-z][\xa3\xa5\xaf\xb3\xb9\xbf\x9f\x8f\x9d][a-z]")
_CONTROL = re.compile(r"[\0-\x08\x0e-\x19]")
_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": "an old or locked Excel workbook",
    b"PAR1": "Parquet",
    b"%PDF": "a PDF",
    b"SQLite format": "a database",
}


class Record(NamedTuple):
    """What one row holds, or the reason why it cannot be read."""

    line: int
    fields: Any
    problem: str = ""


class NotEvents(Refusal):
    """`columns` may be a person's data, so they stay out of the message, which is stored."""

    def __init__(self, code: str, message: str, columns: tuple[str, ...] = ()) -> None:
        super().__init__(code, message)
        self.columns = columns


def _as_western(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("western", _as_western)


def decode(member: Member) -> tuple[str, io.TextIOWrapper]:
    """The start of the text, and all of it."""
    encoding = _encoding(member.head)
    errors = "western" if encoding == "utf-8-sig" else "replace"
    start = member.head.decode(encoding, errors)
    kind = next((kind for mark, kind in _OTHER_FILES.items() if member.head.startswith(mark)), "")
    if kind or len(_CONTROL.findall(top := start[:1_000].rstrip("\0"))) > len(top) / 20:
        raise NotEvents(
            "unknown_format", f"This is {kind or 'not text'}. Export CSV, xlsx or JSON instead."
        )
    return start, io.TextIOWrapper(member.content, encoding, errors)


def lines(text: io.TextIOWrapper) -> Iterator[tuple[int, str | None]]:
    """Each line with its number. One over the limit comes as None."""
    number = 0
    while line := text.readline(MAX_RECORD + 1):
        number += 1
        if len(line) > MAX_RECORD:
            _skip_rest(line, text, number)
            yield number, None
        else:
            yield number, line


def _skip_rest(piece: str, text: io.TextIOWrapper, number: int) -> None:
    for _ in range(_GIVE_UP_AFTER // MAX_RECORD):
        if not piece or piece.endswith("\n"):
            return
        piece = text.readline(MAX_RECORD)
    raise Refusal(
        "unknown_format",
        f"Line {number:,} runs past {_GIVE_UP_AFTER:,} characters. Write one event on each line.",
    )


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head[:4].count(0) == 2 and b"\0\0" not in head[:4]:  # Half of a Latin character is zero.
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    foreign = b"\n".join(line for line in head.splitlines()[:-1] or [head] if not _is_utf8(line))
    if not _NOT_WESTERN.search(foreign):
        return "utf-8-sig"
    from charset_normalizer import from_bytes

    # Only the cells in question: the ASCII around them says nothing about their language.
    cells = [cell for cell in re.split(rb'[,;\t"\n]', foreign) if not cell.isascii()]
    guess = from_bytes(b" ".join(cells), cp_isolation=_CODE_PAGES).best()
    return guess.encoding if guess else "utf-8-sig"


def _is_utf8(line: bytes) -> bool:
    return line.isascii() or line.decode(errors="ignore").encode() == line
