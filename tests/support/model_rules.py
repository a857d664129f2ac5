"""What each model service refuses, from its own documentation, SDK and error messages."""

import json
import re
from functools import cache


class Refused(Exception):
    """The service answers 400 with this message."""


def require(condition, message):
    if not condition:
        raise Refused(message)


def nodes_in(schema):
    if isinstance(schema, dict):
        yield schema
        named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
        listed = [
            one for key in ("anyOf", "oneOf", "allOf", "prefixItems") for one in schema.get(key, ())
        ]
        for inner in [*named, *listed, schema.get("items"), schema.get("additionalProperties")]:
            yield from nodes_in(inner)


def keywords_in(schema):
    return {keyword for node in nodes_in(schema) for keyword in node}


def check_parameters(request, parameters):
    """Against an SDK's TypedDict, to any depth. pydantic drops what it does not know."""

    def compare(sent, known):
        if isinstance(sent, dict):
            for name, value in sent.items():
                require(name in known, f"Unknown parameter: '{name}'.")
                compare(value, known[name])
        elif isinstance(sent, list):
            for pair in zip(sent, known, strict=True):  # an Iterable is checked as it is read
                compare(*pair)

    compare(request, _adapter(parameters).validate_python(request))


@cache
def _adapter(parameters):
    from pydantic import ConfigDict, TypeAdapter

    # Wrapped, since a TypedDict takes no configuration of its own.
    return TypeAdapter(parameters | None, config=ConfigDict(arbitrary_types_allowed=True))


COMMON = {
    *("type", "description", "title", "enum", "anyOf", "$ref", "$defs", "items"),
    *("properties", "required", "additionalProperties"),
}
OPENAI_KEYWORDS = COMMON | {
    *("const", "pattern", "format", "minLength", "maxLength", "minItems", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
ANTHROPIC_KEYWORDS = COMMON | {"const", "allOf", "default", "format", "pattern", "minItems"}
GEMINI_ITEM_BUDGET = 960


def check_openai_schema(named):
    def holds(condition, problem):
        require(condition, f"Invalid schema for response_format '{named['name']}': {problem}.")

    schema = named["schema"]
    holds(schema.get("type") == "object", "schema must be a JSON Schema of 'type: \"object\"'")
    if not named.get("strict"):
        return
    nodes = list(nodes_in(schema))
    holds(sum(len(node.get("enum", ())) for node in nodes) <= 1_000, "too many enum values")
    for node in nodes:
        holds(node.keys() <= OPENAI_KEYWORDS, f"{node.keys() - OPENAI_KEYWORDS} is not permitted")
        holds(node.keys() & {"type", "anyOf", "$ref"}, "schema must have a 'type' key")
        holds("$ref" not in node or len(node) == 1, "$ref cannot have keywords")
        holds(not re.search(r"\(\?[=!<]", node.get("pattern", "")), "lookaround is not supported")
        if "object" in node.get("type", ()):
            holds(node.get("additionalProperties") is False, "'additionalProperties' must be false")
            holds("properties" in node, "object schema missing properties")
            holds(set(node.get("required", ())) == set(node["properties"]), "'required' lacks keys")
        holds("array" not in node.get("type", ()) or node.get("items"), "array missing items")
        for literal in [*node.get("enum", ()), node.get("const"), *node.get("properties", ())]:
            found = re.search(r'["\n]', str(literal))
            holds(not found, f"{found and found[0]} is not allowed in string literals")
        objects = [one["properties"] for one in node.get("anyOf", ()) if one.get("properties")]
        firsts = [json.dumps(next(iter(properties.items()))) for properties in objects]
        holds(len(set(firsts)) == len(firsts), "anyOf must not share identical first keys")


def check_openai_options(request, model):
    """`model` is the one that answers, which a deployment's name need not give away."""
    if model.startswith(("gpt-5", "gpt-6")):
        require(
            "max_tokens" not in request,
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
        )
    marks = json.dumps(request).count('"prompt_cache_breakpoint":')
    if marks or "prompt_cache_options" in request:
        require(has_breakpoints(model), "prompt_cache_options is not supported on this model")
        require("prompt_cache_retention" not in request, "Send one of the prompt_cache fields.")
        require(marks <= 4, "At most 4 of prompt_cache_breakpoint are allowed.")


def has_breakpoints(model):
    return model.startswith(("gpt-5.6", "gpt-6"))


def check_anthropic_schema(schema):
    def holds(condition, problem):
        require(condition, f"output_config.format.schema: {problem}")

    nodes = list(nodes_in(schema))
    unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes)
    holds(unions <= 16, "Schemas contains too many parameters with union types")
    for node in nodes:
        refused = node.keys() - ANTHROPIC_KEYWORDS
        holds(not refused, f"properties {sorted(refused)} are not supported")
        holds(node.get("minItems", 0) <= 1, "'minItems' values other than 0 or 1 are not supported")
        holds(not ("anyOf" in node and node.keys() & {"type", "properties"}), "anyOf has siblings")
        holds(not any(isinstance(v, dict | list) for v in node.get("enum", ())), "complex enum")
        if "object" in node.get("type", ()):
            holds(node.get("additionalProperties") is False, "'additionalProperties' must be false")

    def follow(node, within):
        for name in (one["$ref"].rpartition("/")[2] for one in nodes_in(node) if "$ref" in one):
            holds(name not in within, "recursive schemas are not supported")
            follow(schema["$defs"][name], {*within, name})

    follow(schema, set())


def check_gemini_schema(schema):
    """Its budget is not published. This is the figure that its users measured, nesting included."""

    def items(node):
        if "$ref" in node:
            return items(schema["$defs"][node["$ref"].rpartition("/")[2]])
        if "items" in node:
            return node.get("maxItems", 1) * max(1, items(node["items"]))
        return sum(map(items, [*node.get("properties", {}).values(), *node.get("anyOf", ())]))

    nested = any(
        "maxItems" in node and items(node["items"]) > 1
        for node in nodes_in(schema)
        if "items" in node
    )
    is_within = items(schema) <= GEMINI_ITEM_BUDGET and not nested
    require(is_within, "Request contains an invalid argument.")


def check_vllm_schema(schema):
    refused = {"multipleOf", "uniqueItems", "contains", "patternProperties", "propertyNames"}
    require(
        not keywords_in(schema) & refused,
        "The provided JSON schema contains features not supported by xgrammar.",
    )
