"""Open a text file however it was saved, and hand out its lines."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from darwin_site.errors import Refusal

MAX_LINE = 65_536
_GIVE_UP_AFTER = 256 * MAX_LINE


class Row(NamedTuple):
    """A native event, or the reason why this line is not one."""

    line: int
    event: Any
    problem: str = ""


def lines(path: Path) -> Iterator[tuple[int, str | None]]:
    """Each line that is not blank, with its number. One over the limit comes as None."""
    number = 0
    try:
        with path.open("rb") as file:
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            content = io.BufferedReader(gzip.GzipFile(fileobj=file)) if zipped else file
            text = io.TextIOWrapper(content, _encoding(content.peek(4)), "surrogateescape")
            while line := text.readline(MAX_LINE + 1):
                number += 1
                if len(line) > MAX_LINE and not line.endswith("\n"):
                    _skip_rest_of_line(text, number)
                    yield number, None
                elif line := line.strip(" \t\n\ufeff\xa0\x1a"):
                    yield number, line
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError):
        raise Refusal(
            "damaged_file", f"{path.name} is damaged or cut off after line {number:,}."
        ) from None
    except OSError as error:
        raise Refusal("unreadable_file", f"Cannot read {path}: {error.strerror}.") from None


def _encoding(start: bytes) -> str:
    if start.startswith(b"PK\x03\x04"):
        raise Refusal("unknown_format", "This is a zip archive. Unpack it, or use gzip.")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in start[:2]:  # UTF-16 with no mark: half of a Latin character is zero.
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def _skip_rest_of_line(text: io.TextIOBase, number: int) -> None:
    for _ in range(_GIVE_UP_AFTER // MAX_LINE):
        piece = text.readline(MAX_LINE)
        if not piece or piece.endswith("\n"):
            return
    raise Refusal(
        "unknown_format",
        f"Line {number:,} runs past {_GIVE_UP_AFTER:,} characters. Write one event on each line.",
    )
