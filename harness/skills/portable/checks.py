"""Postconditions and forbidden states, judged on an observation."""

import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote, unquote_plus

from .program import Check, Inputs, expand
from .reports import Call, Observation


def holds(check: Check, seen: Observation, inputs: Inputs) -> bool:
    if check.kind == "url_matches":
        pattern = expand(check.value, inputs, re.escape)
        return any(re.search(pattern, url) for url in _spellings(seen.url))
    value = expanded(check.value, inputs)
    if isinstance(value, str) and not value.strip():
        return False  # an empty input would be found on any page
    match check.kind:
        case "url_contains":
            return any(value in url for url in _spellings(seen.url))
        case "text_contains":
            return _plain(value) in _plain(seen.text)
        case "dom_contains":
            return value in seen.selectors or value in seen.html
        case "network_response_shape":
            return any(_answers(call, value) for call in seen.calls)
        case "extracted_data_schema":
            return _fits_schema(seen.extracted, value)
    raise ValueError(f"“{check.kind}” is not a kind of postcondition.")


def is_reached(state: Check, seen: Observation, inputs: Inputs) -> bool:
    match state.kind:
        case "captcha_screen":
            return seen.captcha
        case "payment_screen":
            return seen.payment
        case "login_redirect":
            return seen.login_redirect
        case "url_status":
            statuses = state.value if isinstance(state.value, list | tuple) else [state.value]
            return any(_is_status(seen.status, status) for status in statuses)
    return holds(state, seen, inputs)


def missed(checks: Iterable[Check], seen: Observation, inputs: Inputs) -> list[Check]:
    return [check for check in checks if check.required and not holds(check, seen, inputs)]


def describe(check: Check) -> str:
    return check.kind if check.value in (None, "") else f"{check.kind} “{check.value}”"


def expanded(value: Any, inputs: Inputs, escape: Callable[[str], str] = str) -> Any:
    if isinstance(value, dict):
        return {
            key: expanded(item, inputs, re.escape if key == "pattern" else escape)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [expanded(item, inputs, escape) for item in value]
    return expand(value, inputs, escape) if isinstance(value, str) else value


def has_shape(shape: Any, wanted: Any) -> bool:
    """Whether a shape has at least the wanted keys and types. "any" stands for every type."""
    if isinstance(wanted, dict):
        return isinstance(shape, dict) and all(
            key in shape and has_shape(shape[key], item) for key, item in wanted.items()
        )
    if isinstance(wanted, list):
        return isinstance(shape, list) and all(
            any(has_shape(item, each) for item in shape) for each in wanted
        )
    kind = "object" if isinstance(shape, dict) else "array" if isinstance(shape, list) else shape
    return wanted in ("any", kind)


def _answers(call: Call, wanted: Any) -> bool:
    """`wanted` is part of an address, or {url_contains, method, status, shape}, each optional."""
    if isinstance(wanted, str):
        wanted = {"url_contains": wanted}
    if not wanted.keys() <= {"url_contains", "method", "status", "shape"}:
        wanted = {"shape": wanted}
    return (
        any(wanted.get("url_contains", "") in url for url in _spellings(call.url))
        and wanted.get("method", call.method).upper() == call.method
        and _is_status(call.status, wanted.get("status", "2xx"))
        and ("shape" not in wanted or has_shape(call.response_shape, wanted["shape"]))
    )


def _fits_schema(extracted: dict[str, Any], schema: Any) -> bool:
    from jsonschema import Draft202012Validator
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:  # with an empty registry, no $ref is ever fetched
        validator = Draft202012Validator(schema, registry=Registry())
        return bool(extracted) and validator.is_valid(extracted)
    except Unresolvable:
        return False


def _is_status(status: int | None, wanted: object) -> bool:
    return status is not None and str(wanted).lower() in (str(status), f"{status // 100}xx")


def _spellings(url: str) -> set[str]:
    return {url, unquote(url), unquote_plus(url)}


def _plain(text: str) -> str:
    return " ".join(text.split()).casefold()
