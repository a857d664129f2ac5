"""The table of parsers. To add one, give it a name, a function of bytes and valid samples."""

from pathlib import Path

from benchmarks.fuzz import (
    of_events,
    of_harness,
    of_learning,
    of_models,
    of_sign_on,
    of_site,
    of_targets,
    of_vault,
)
from benchmarks.fuzz.engine import Parser


def parsers(scratch: Path) -> list[Parser]:
    parts = (
        of_events,
        of_targets,
        of_vault,
        of_harness,
        of_learning,
        of_models,
        of_sign_on,
        of_site,
    )
    return [parser for part in parts for parser in part.parsers(scratch)]
