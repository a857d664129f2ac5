"""Darwin's own format: JSON Lines, one event on each."""

from collections.abc import Iterator
from pathlib import Path

from pydantic_core import from_json

from darwin_site.errors import Refusal
from mutations.observations.formats.files import MAX_LINE, Row, lines

PATIENCE = 1_000
"""How many lines may pass before the first JSON object."""


def read(path: Path) -> Iterator[Row]:
    recognised = False
    for seen, (number, line) in enumerate(lines(path), 1):
        row = _parse(number, line)
        recognised = recognised or type(row.event) is dict
        if not recognised and seen >= PATIENCE:
            break
        yield row
    if not recognised:
        raise Refusal(
            "unknown_format",
            f"Found no events in {path.name}. It must be JSON Lines: one JSON object on each "
            "line, with no list around them.",
        )


def _parse(number: int, line: str | None) -> Row:
    if line is None:
        return Row(number, None, f"the line is over {MAX_LINE:,} characters")
    try:
        return Row(number, from_json(line.encode()))
    except UnicodeEncodeError:
        return Row(number, None, "the line is not UTF-8; save the file as UTF-8")
    except ValueError as error:
        return Row(number, None, f"not valid JSON: {str(error).replace('line 1 ', '')}")
