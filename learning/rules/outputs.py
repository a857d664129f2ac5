"""Inputs and outputs are JSON: how they are compared, and which fit a task's schema."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from darwin_site.errors import Refusal
from darwin_site.gateway.rules import Rejection, Schema, validate_reply
from darwin_site.lib.files import strict_json
from darwin_site.lib.wording import quoted
from learning.rules.masking import Masker, map_text

if TYPE_CHECKING:
    from jsonschema import Draft202012Validator

JsonPath = tuple[str | int, ...]

MAX_SCHEMA_BYTES = 50_000
MAX_DOCUMENT_BYTES = 100_000
WRAPPER = "answer"
NOTES = {"title", "description", "examples", "default", "deprecated", "$comment", "$schema"}
NAMED_SCHEMAS = {"properties", "patternProperties", "$defs"}


def as_text(document: Any) -> str:
    return document if isinstance(document, str) else json.dumps(document, ensure_ascii=False)


def identity(document: Any) -> str:
    """Equal for documents that differ only in the order of their keys."""
    return json.dumps(document, sort_keys=True, separators=(",", ":"))


def folded(text: str) -> str:
    """Equal for texts that differ only in case, spacing and how their accents are encoded."""
    return " ".join(normalize("NFD", normalize("NFD", text).casefold()).split())


def leaves(document: Any, path: JsonPath = ()) -> Iterator[tuple[JsonPath, Any]]:
    if document and isinstance(document, dict | list):
        members = document.items() if isinstance(document, dict) else enumerate(document)
        for key, inner in members:
            yield from leaves(inner, (*path, key))
    else:
        yield path, document


def schema_for_labels(labels: Iterable[str]) -> Schema:
    return {"type": "string", "enum": list(dict.fromkeys(labels))}


def check_schema(schema: Any) -> None:
    """Raises a `ValueError` that says what is wrong."""
    from jsonschema import Draft202012Validator, SchemaError

    if not isinstance(schema, dict) or not schema.keys() & {"type", "enum"}:
        raise ValueError('it must be a JSON Schema with a "type" or an "enum"')
    text = json.dumps(schema)
    if len(text) > MAX_SCHEMA_BYTES:
        raise ValueError(f"it is over the limit of {MAX_SCHEMA_BYTES:,} bytes")
    try:
        Draft202012Validator.check_schema(strict_json.parse(text))
    except SchemaError as error:
        raise ValueError(f"it is not a JSON Schema: {quoted(error.message)}") from None
    _check_references(schema)
    if schema.get("enum") == [] or fits(None, schema):
        raise ValueError("it must allow some answer, and null may only be a field's value")


def is_closed(schema: Schema) -> bool:
    """Whether each field is one of a fixed set of values, as a linear student needs."""

    def is_choice(node: Any) -> bool:
        if not isinstance(node, dict):
            return False
        if "$ref" in node:
            return is_choice(schema["$defs"][node["$ref"].removeprefix("#/$defs/")])
        if branches := node.get("anyOf") or node.get("oneOf"):
            return all(map(is_choice, branches))
        return bool(node.keys() & {"enum", "const"}) or node.get("type") in ("boolean", "null")

    return all(map(is_choice, (schema.get("properties") or {"": schema}).values()))


def canonical_schema(schema: Any) -> str:
    """Equal for schemas that allow the same answers, and differ in their order and their notes."""
    if not isinstance(schema, dict):
        return identity(schema)
    kept: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in NAMED_SCHEMAS:
            kept[keyword] = {name: canonical_schema(one) for name, one in value.items()}
        elif keyword in ("anyOf", "oneOf", "allOf"):
            kept[keyword] = sorted(map(canonical_schema, value))
        elif keyword in ("items", "additionalProperties"):
            kept[keyword] = canonical_schema(value)
        elif keyword in ("enum", "required", "type") and isinstance(value, list):
            kept[keyword] = sorted(set(map(identity, value)))
        elif keyword not in NOTES:
            kept[keyword] = value
    if "enum" in schema and all(isinstance(label, str) for label in schema["enum"]):
        kept.setdefault("type", "string")
    return identity(kept)


def fits(output: Any, schema: Schema) -> bool:
    return bool(_validator(json.dumps(schema)).is_valid(output))


def require_json(document: Any, what: str) -> None:
    try:
        text = json.dumps(document, ensure_ascii=False)
        strict_json.parse(text)
        if len(text.encode()) > MAX_DOCUMENT_BYTES:
            raise ValueError(f"it is over the limit of {MAX_DOCUMENT_BYTES:,} bytes")
    except (TypeError, ValueError, RecursionError) as error:
        raise Refusal(f"invalid_{what}", f"The {what} cannot be used: {error}.") from None


def require_fit(output: Any, schema: Schema) -> None:
    require_json(output, "output")
    try:
        validate_reply(output, schema)
    except Rejection as rejection:
        message = f"The output does not fit the workload's schema: {rejection.message}."
        raise Refusal("invalid_output", message) from None


def masked(output: Any, schema: Schema, masker: Masker) -> Any:
    """The schema's own labels are nobody's secret, however much one looks like a phone number."""
    labels = set(_labels(schema))
    return map_text(output, lambda text: text if text in labels else masker.mask(text))


def as_object(schema: Schema) -> Schema:
    """Providers take a schema only if it describes an object."""
    if not is_wrapped(schema):
        return schema
    inner = {key: value for key, value in schema.items() if key not in ("$defs", "$schema")}
    shared = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    return {"type": "object", "properties": {WRAPPER: inner}, "required": [WRAPPER], **shared}


def is_wrapped(schema: Schema) -> bool:
    return schema.get("type") != "object"


def _check_references(schema: Schema) -> None:
    """The validator would fetch any other address, and follow a bare cycle for ever."""
    own = {f"#/$defs/{name}" for name in schema.get("$defs", {})}
    for path, value in leaves(schema):
        if {"$id", "$dynamicRef"} & {path[-1]} or (path[-1] == "$ref" and str(value) not in own):
            raise ValueError('a "$ref" may only name one of its own "$defs"')
        if path[-1] == "$ref" and path[0] == "$defs" and not {"properties", "items"} & set(path):
            raise ValueError('one of its "$defs" may use another only for a property or an item')


def _labels(schema: Schema) -> Iterator[str]:
    for path, value in leaves(schema):
        if isinstance(value, str) and {"enum", "const"} & set(path[-2:]):
            yield value


@lru_cache(maxsize=64)
def _validator(schema: str) -> "Draft202012Validator":
    from jsonschema import Draft202012Validator

    return Draft202012Validator(json.loads(schema))
