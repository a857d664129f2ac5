"""Pieces of the JSON Schemas that Ollama writes by."""

from darwin_site.gateway.schemas import Schema

LAST_WORD = 14
MARGIN = 24
"""Room for a sentence's opening, last word and stop."""

# A grammar matches the JSON as written, so a pattern must keep out quotes and escapes itself.
_LETTER = r'[^"\\\x00-\x1f\x7f-\xa0?.{}]'


def record(**properties: Schema) -> Schema:
    """A model writes the properties in this order."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def exactly(items: list[Schema]) -> Schema:
    return {"type": "array", "prefixItems": items, "minItems": len(items), "maxItems": len(items)}


def ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def text(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^{pattern}$"}


def sentence(opening: str, letters: int, stop: str) -> Schema:
    """At its limit the sentence may finish its word, which `maxLength` would cut in two."""
    return text(f"{opening}{_LETTER}{{8,{letters}}}[a-z]{{0,{LAST_WORD}}}[{stop}]")
