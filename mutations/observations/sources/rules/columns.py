"""One flat shape for every record: `context.page.url` and `Context Page URL` are one column."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import lru_cache, partial
from typing import Any

from mutations.observations.rules.properties import key_of

Cells = dict[str, Any]
"""The values that are not blank, by their column's key."""

MAX_NESTING = 4
_MAX_OBJECTS, _MAX_NAMES, _LONGEST_NAME = 100, 1_000, 80

_PADDING = " \t\r\n\ufeff\xa0\u200b\0"
_BLANKS = frozenset(
    {"", "-", "null", "none", "nan", "nat", "na", "n/a", "#n/a", "\\n", "undefined", "(not set)"}
)
HOLD_JSON = frozenset(
    {"properties", "eventproperties", "eventparams", "context", "device", "appinfo"}
)
_WHOLE = re.compile(r"\d+\.0")


class Wanted:
    """The keys that matter, or with None all. An export has many more, which need no cleaning."""

    def __init__(self, keys: Collection[str] | None, may_be_none: Collection[str] = ()) -> None:
        self.may_be_none = may_be_none
        """Where "none" is somebody's word. A program's blank is "None"."""
        starts = keys and {key[:end] for key in keys for end in range(len(key) + 1)}
        self.inside = lru_cache(_MAX_OBJECTS)(partial(_Keys, starts=starts))


class _Keys(dict[str, tuple[str, str] | None]):
    """By a name in one object: its own key and its cell's, or None if it does not matter."""

    def __init__(self, prefix: str, starts: Collection[str] | None) -> None:
        self._prefix, self._starts = prefix, starts

    def __missing__(self, name: str) -> tuple[str, str] | None:
        cell = self._prefix + (key := key_of(name))
        keys = (key, cell) if key and (self._starts is None or cell in self._starts) else None
        if len(self) < _MAX_NAMES and len(name) < _LONGEST_NAME:
            self[name] = keys
        return keys


_ALL = Wanted(None)


def flatten(record: dict[str, Any], only: Wanted | None = None) -> Cells:
    cells: Cells = {}
    _add(cells, "", record, 1, only or _ALL)
    return cells


def column_names(record: dict[str, Any], depth: int = 1) -> Iterator[str]:
    """As a person would write them, blank ones included."""
    for name, value in record.items():
        if depth < MAX_NESTING and (inner := _opened(key_of(name), value)):
            yield from (f"{name}.{rest}" for rest in column_names(inner, depth + 1))
        elif key_of(name):
            yield name


def as_text(value: Any) -> str:
    """A spreadsheet or a data frame turns the id 42 into 42.0."""
    if type(value) is str:
        return value[:-2] if ".0" in value and _WHOLE.fullmatch(value) else value
    if type(value) is float and value.is_integer():
        return str(int(value))
    return "" if value is None or type(value) in (list, dict) else str(value)


def _add(cells: Cells, prefix: str, record: dict[str, Any], depth: int, only: Wanted) -> None:
    known = only.inside(prefix)
    for name, value in record.items():
        if not (keys := known[name]) or value is None:
            continue
        key, cell = keys
        if type(value) is dict or key in HOLD_JSON:
            if depth < MAX_NESTING and (inner := _opened(key, value)):
                _add(cells, cell, inner, depth + 1, only)
            if type(value) is not str or value.startswith(("{", "[")):
                continue
        if type(value) is str:
            value = value.strip(_PADDING)
            if (
                len(value) < 10
                and value.lower() in _BLANKS
                and not (value == "none" and cell in only.may_be_none)
            ):
                continue
            if not value.isascii():
                value = unicodedata.normalize("NFC", value.encode(errors="replace").decode())
        cells.setdefault(cell, value)


def _opened(key: str, value: Any) -> dict[str, Any] | None:
    """The object in a cell: itself, JSON in a table's cell, or GA4's list of keys and values."""
    if key in HOLD_JSON and type(value) is str and value.startswith(("{", "[")):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return None
    if type(value) is dict and key == "eventparams":
        value = value.get("event_params", value)  # BigQuery's CSV wraps it in its own name.
    if type(value) is list and key == "eventparams":
        return {
            str(item.get("key")): next((v for v in item["value"].values() if v is not None), None)
            for item in value
            if type(item) is dict and type(item.get("value")) is dict
        }
    return value if type(value) is dict else None
