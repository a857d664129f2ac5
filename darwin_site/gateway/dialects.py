"""A JSON Schema as each provider will take it.

A limit that a provider refuses is told to its model in words instead. The reply is always checked
against the original schema.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import TYPE_CHECKING, Any, NamedTuple

from darwin_site.gateway.rules import Schema

if TYPE_CHECKING:
    from jsonschema import ValidationError

MAX_GRAMMAR_LENGTH = 2_000
MAX_ENUM_VALUES = 1_000
MAX_DEPTH = 10

_STRUCTURE = {
    *("type", "enum", "description", "properties", "required", "additionalProperties"),
    *("items", "prefixItems", "anyOf", "allOf", "$ref", "$defs"),
}
_NOTES = {"title", "default", "examples", "deprecated", "discriminator", "$comment", "$schema"}
# With any of these, requiring every listed property and no other could rule out each good reply.
_OPEN = {"patternProperties", "minProperties", "maxProperties", "dependentSchemas", "not", "if"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_IN_WORDS = {
    "minLength": "At least {} characters.",
    "maxLength": "At most {} characters.",
    "minItems": "At least {} items.",
    "maxItems": "At most {} items.",
    "minimum": "At least {}.",
    "maximum": "At most {}.",
    "enum": "One of {}.",
}

_GRAMMAR_ESCAPE = re.compile(r"\\(\\|x[0-9a-f]{2})")
_BEYOND_REGULAR = re.compile(r"\(\?[=!<]|\\[1-9bB]")
# OpenAI refuses a literal that JSON has to escape.
_LOOK_ALIKES = {
    ord('"'): "\N{RIGHT DOUBLE QUOTATION MARK}",
    ord("\\"): "\N{REVERSE SOLIDUS OPERATOR}",
} | dict.fromkeys(range(0x20), " ")


class Translation(NamedTuple):
    schema: Schema
    is_strict: bool
    """False for a shape that strict modes cannot express, such as a map or a tree."""


@dataclass(frozen=True)
class Dialect:
    takes: Callable[[str, Any], bool]
    """Whether it accepts this limit, with this value."""
    max_unions: float = math.inf

    def translate(self, schema: Schema) -> Translation:
        schema = _rewritten(schema, _simplified)
        nodes = list(_nodes(schema))
        is_strict = (
            all(map(_is_closed, nodes))
            and _depth(schema, schema.get("$defs", {}), {}) <= MAX_DEPTH
            and sum(len(node.get("enum", ())) for node in nodes) <= MAX_ENUM_VALUES
            and sum(map(_is_union, nodes)) <= self.max_unions
        )
        if is_strict:
            schema = _rewritten(schema, _closed)
        return Translation(_rewritten(schema, self._with_limits_in_words), is_strict)

    def _with_limits_in_words(self, node: Schema) -> Schema:
        refused = [
            keyword
            for keyword, value in node.items()
            if keyword not in _STRUCTURE and not self.takes(keyword, value)
        ]
        has_items = "minItems" in refused
        return _told(node, *refused) | ({"minItems": 1} if has_items else {})


def _openai_takes(keyword: str, value: Any) -> bool:
    if keyword == "pattern":
        return not _BEYOND_REGULAR.search(value)
    return keyword in _BOUNDS or (keyword == "format" and value in _FORMATS)


def _grammar_takes(keyword: str, value: Any) -> bool:
    if keyword == "pattern":
        is_whole = value.startswith("^") and value.endswith("$")
        return is_whole and "(?" not in value and not _has_escapes(value)
    if keyword in ("minLength", "maxLength"):
        return bool(value < MAX_GRAMMAR_LENGTH)
    return _openai_takes(keyword, value)


OPENAI = Dialect(_openai_takes)
GRAMMAR = Dialect(_grammar_takes)
"""llama.cpp and vLLM. Their models never see the schema, so a limit counts only if it is kept."""
PLAIN = Dialect(lambda keyword, value: keyword == "minItems" and value <= 1, max_unions=16)
"""Anthropic refuses any other limit, and Gemini counts each against an unstated budget."""


def for_ollama(schema: Schema) -> Schema:
    """Ollama compiles a schema to a grammar, and a few keywords crash its runner."""

    def rewrite(node: Schema) -> Schema:
        if node.get("maxLength", 0) > MAX_GRAMMAR_LENGTH:
            del node["maxLength"]
        if _has_escapes(node.get("pattern", "")):
            del node["pattern"]
        if node.get("items") is False:
            del node["items"]
            node["maxItems"] = len(node.get("prefixItems", []))
        return node

    return _rewritten(schema, rewrite)


def restore_spelling(document: Any, schema: Schema) -> None:
    """Give each choice in a reply the spelling that its schema has.

    A quote in it was sent as a look-alike, and Claude may change its capitals.
    """
    from jsonschema import Draft202012Validator

    for error in list(Draft202012Validator(schema).iter_errors(document)):
        for (*inside, last), value in _respellings(error):
            reduce(getitem, inside, document)[last] = value


def _respellings(error: "ValidationError") -> list[tuple[list[str | int], str]]:
    """Nothing, unless they mend the whole of this error."""
    if error.validator in ("anyOf", "oneOf"):
        branches: dict[Any, list[Any]] = {}
        for inner in error.context or ():
            branches.setdefault(inner.relative_schema_path[0], []).append(_respellings(inner))
        mended = next(filter(all, branches.values()), [])
        return [respelling for respellings in mended for respelling in respellings]
    if error.validator in ("enum", "const") and isinstance(error.instance, str):
        given: Any = error.validator_value
        choices = [one for one in (given if error.validator == "enum" else [given]) if _text(one)]
        for fold in (str, str.casefold):
            alike = [one for one in choices if fold(_sendable(one)) == fold(error.instance)]
            if len(alike) == 1 and error.absolute_path:
                return [(list(error.absolute_path), alike[0])]
    return []


def _simplified(node: Schema) -> Schema:
    """With one way to say each thing."""
    node = {keyword: value for keyword, value in node.items() if keyword not in _NOTES}
    if len(node.get("allOf", ())) == 1 and isinstance(node["allOf"][0], dict):
        inner = node.pop("allOf")[0]
        node = inner | node
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "enum" in node and "type" not in node:
        kinds = list(dict.fromkeys(_TYPES.get(type(value)) for value in node["enum"]))
        if kinds and None not in kinds:
            node["type"] = kinds if len(kinds) > 1 else kinds[0]
    if node.get("minLength") in (0, 1):
        del node["minLength"]  # not worth a sentence on every string
    return node


def _is_closed(node: Schema) -> bool:
    """Whether it names all that its value may hold."""
    members = [*node.get("properties", {}).values(), *node.get("anyOf", ()), node.get("items")]
    if node.keys() & {*_OPEN, "prefixItems", "allOf"} or any(type(one) is bool for one in members):
        return False
    if "$ref" in node:
        return True
    if "anyOf" in node:
        return node.keys() <= {"anyOf", "description"}
    if "type" not in node or any(type(value) not in _TYPES for value in node.get("enum", ())):
        return False
    kinds = node["type"] if isinstance(node["type"], list) else [node["type"]]
    names = node.get("properties", {})
    return ("array" not in kinds or "items" in node) and (
        "object" not in kinds
        or (
            bool(names)
            and not isinstance(node.get("additionalProperties"), dict)
            and set(node.get("required", ())) <= set(names)
            and all(name == _sendable(name) for name in names)
        )
    )


def _closed(node: Schema) -> Schema:
    """Strict modes want every property required, no others allowed, and a `$ref` by itself."""
    if "$ref" in node:
        return {"$ref": node["$ref"]}
    if "properties" in node:
        node |= {"required": list(node["properties"]), "additionalProperties": False}
    if "anyOf" in node:
        node["anyOf"] = list(_told_apart(node["anyOf"]))
    if "enum" in node:
        sendable = [_sendable(value) if _text(value) else value for value in node["enum"]]
        are_distinct = len(set(sendable)) == len(set(node["enum"]))
        node = node | {"enum": sendable} if are_distinct else _told(node, "enum")
    return node


def _told_apart(branches: list[Schema]) -> Iterator[Schema]:
    """OpenAI wants the objects in an `anyOf` to differ in their first key, or its one value."""
    openings = []
    for branch in branches:
        for name, inner in branch.get("properties", {}).items():
            opening = (name, inner["enum"] if len(inner.get("enum", ())) == 1 else None)
            if opening not in openings:
                openings.append(opening)
                properties = {name: inner} | branch["properties"]
                yield branch | {"properties": properties, "required": list(properties)}
                break
        else:
            yield branch


def _told(node: Schema, *keywords: str) -> Schema:
    if not keywords:
        return node
    sentences = [
        _IN_WORDS.get(keyword, "Keep to {1}: {0}.").format(
            json.dumps(node[keyword], ensure_ascii=False), keyword
        )
        for keyword in keywords
    ]
    rest = {keyword: value for keyword, value in node.items() if keyword not in keywords}
    return rest | {"description": " ".join([node.get("description", ""), *sentences]).strip()}


def _depth(node: Schema, definitions: Schema, known: dict[str, float]) -> float:
    """Levels of objects, which are endless in a schema that refers to itself."""
    if "$ref" not in node:
        inner = (_depth(one, definitions, known) for one in _members(node))
        return ("properties" in node) + max(inner, default=0)
    name = node["$ref"].removeprefix("#/$defs/")
    if name not in known:
        known[name] = math.inf
        if isinstance(definitions.get(name), dict):
            known[name] = _depth(definitions[name], definitions, known)
    return known[name]


def _members(node: Schema) -> list[Schema]:
    members = [*node.get("properties", {}).values(), *node.get("anyOf", ()), node.get("items")]
    return [one for one in members if isinstance(one, dict)]


def _nodes(node: Schema) -> Iterator[Schema]:
    yield node
    for inner in (*_members(node), *node.get("$defs", {}).values()):
        if isinstance(inner, dict):
            yield from _nodes(inner)


def _rewritten(node: Schema, rewrite: Callable[[Schema], Schema]) -> Schema:
    """Visits schemas only, so that a property called "title" is not taken for the keyword."""
    if isinstance(node, bool):
        return node
    copy = dict(node)
    for keyword, inner in node.items():
        if keyword in ("properties", "$defs"):
            copy[keyword] = {name: _rewritten(one, rewrite) for name, one in inner.items()}
        elif keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
            copy[keyword] = [_rewritten(one, rewrite) for one in inner]
        elif keyword in ("items", "additionalProperties"):
            copy[keyword] = _rewritten(inner, rewrite)
    return rewrite(copy)


def _is_union(node: Schema) -> bool:
    return "anyOf" in node or isinstance(node.get("type"), list)


def _has_escapes(pattern: str) -> bool:
    return "\\" in _GRAMMAR_ESCAPE.sub("", pattern)


def _sendable(text: str) -> str:
    return text.translate(_LOOK_ALIKES)


def _text(value: Any) -> bool:
    return isinstance(value, str)
