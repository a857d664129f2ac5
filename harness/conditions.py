"""The value that each kind of postcondition and forbidden state takes."""

import json
import re
from collections.abc import Callable
from typing import Any, Literal

from harness.skills.portable.program import REFERENCE

PostconditionKind = Literal[
    "url_contains",
    "url_matches",
    "text_contains",
    "dom_contains",
    "network_response_shape",
    "extracted_data_schema",
]
ForbiddenKind = Literal[
    "url_contains",
    "url_matches",
    "text_contains",
    "url_status",
    "captcha_screen",
    "payment_screen",
    "login_redirect",
]

MAX_TEXT = 2_000
MAX_SCHEMA = 16_000


_STATUS = re.compile(r"[1-5](\d\d|xx)")
_TYPES = ("string", "number", "boolean", "null", "object", "array", "any")


def validate(kind: str, value: Any) -> None:
    """Raises a `ValueError` that says what `kind` takes."""
    _VALIDATORS[kind](value)


def _text(value: Any) -> None:
    if not isinstance(value, str) or not value.strip() or len(value) > MAX_TEXT or "\0" in value:
        raise ValueError(f"must be text of 1 to {MAX_TEXT:,} characters")


def _pattern(value: Any) -> None:
    _text(value)
    try:
        re.compile(REFERENCE.sub("x", value))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression ({error})") from None


def _schema(value: Any) -> None:
    from jsonschema import Draft202012Validator, SchemaError

    text = json.dumps(value)
    if not isinstance(value, dict) or not value or len(text) > MAX_SCHEMA:
        raise ValueError(f"must be a JSON Schema object of at most {MAX_SCHEMA:,} characters")
    if re.search(r'"\$(ref|dynamicRef)": "', text):
        raise ValueError("must be a JSON Schema written out in full, with no $ref")
    try:
        Draft202012Validator.check_schema(value)
    except SchemaError as error:
        raise ValueError(f"is not a JSON Schema, at {error.json_path[:100]}") from None


def _response_shape(value: Any) -> None:
    if not isinstance(value, dict) or not value:
        _text(value)
    elif not value.keys() <= _RESPONSE_PARTS.keys():
        _shape(value)
    else:
        for part, inner in value.items():
            try:
                _RESPONSE_PARTS[part](inner)
            except ValueError as error:
                raise ValueError(f"its {part} {error}") from None


def _shape(value: Any) -> None:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _shape(inner)
    elif value not in _TYPES:
        raise ValueError(f"must give each field a type: {', '.join(_TYPES)}")


def _status(value: Any) -> None:
    if not _STATUS.fullmatch(str(value)):
        raise ValueError('must be an HTTP status, such as 404 or "5xx"')


def _statuses(value: Any) -> None:
    for status in value if isinstance(value, list) and value else [value]:
        _status(status)


def _nothing(value: Any) -> None:
    if value not in (None, True, ""):
        raise ValueError("is not used by this kind, so leave it out")


_RESPONSE_PARTS = {"url_contains": _text, "method": _text, "status": _status, "shape": _shape}
_VALIDATORS: dict[str, Callable[[Any], None]] = {
    "url_contains": _text,
    "text_contains": _text,
    "dom_contains": _text,
    "url_matches": _pattern,
    "network_response_shape": _response_shape,
    "extracted_data_schema": _schema,
    "url_status": _statuses,
    "captcha_screen": _nothing,
    "payment_screen": _nothing,
    "login_redirect": _nothing,
}
