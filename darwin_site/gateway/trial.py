"""One small call in the form of an analysis: the same schema keywords, and the same options."""

from darwin_site.access.actors import Actor
from darwin_site.errors import Refusal
from darwin_site.gateway.calls import ask
from darwin_site.gateway.models import ModelCall, ModelProfile, Provider
from darwin_site.gateway.protocols import PROTOCOLS
from darwin_site.gateway.rules import Question, Schema, closed_object
from darwin_site.gateway.windows import served_window

# Nothing here names a key or a value, so only a server that applies schemas passes.
INSTRUCTIONS = "Answer in JSON, as briefly as you can."
SHARED_TEXT, OWN_TEXT = "This is a trial.\n", "Choose."

_COLOUR = {"$ref": "#/$defs/Colour"}
_COLOURS = {"type": "string", "enum": ["red", "green", "blue"]}
_SCORE = {"type": "integer", "minimum": 0, "maximum": 100}
_SHADE = closed_object(of={"type": "array", "items": _COLOUR, "minItems": 1, "maxItems": 2})

SCHEMA = closed_object(
    colour=_COLOUR,
    name={"anyOf": [{"type": "string", "minLength": 1, "maxLength": 20}, {"type": "null"}]},
    shades={"type": "array", "items": _SHADE, "minItems": 2, "maxItems": 2},
    score=_SCORE,
) | {"$defs": {"Colour": _COLOURS}}

GRAMMAR: Schema = {
    "anyOf": [
        closed_object(
            colour={"const": colour},
            name={"type": "string", "pattern": r'^[A-Z][^"\\\x00-\x1f]{2,9}$'},
            shades={"type": "array", "prefixItems": [_SHADE] * 2, "minItems": 2, "items": False},
            score=_SCORE,
        )
        for colour in ("red", "green")
    ],
    "$defs": {"Colour": _COLOURS},
}


def question_for(profile: ModelProfile) -> Question:
    # The server is on trial and not the model, so a limit that it is only told of is not judged.
    dialect = PROTOCOLS[profile.provider](profile).dialect
    is_translated = profile.provider != Provider.OLLAMA
    return Question(
        "trial",
        INSTRUCTIONS,
        SHARED_TEXT + OWN_TEXT,
        dialect.translate(SCHEMA).schema if is_translated else SCHEMA,
        cache_key="trial",
        breakpoints=(len(SHARED_TEXT),),
        grammar=GRAMMAR if profile.is_guided else None,
    )


def run(actor: Actor, profile: ModelProfile) -> ModelCall:
    # The trial itself would fit, and then every analysis would be refused.
    if (window := served_window(profile)) and window < profile.context_tokens:
        raise Refusal(
            "context_too_small",
            f"The server's context window is {window:,} tokens, and the profile's is "
            f"{profile.context_tokens:,}. Lower the profile's under Admin, Models, or start the "
            "server with a larger one.",
        )
    try:
        return ask(actor, profile, question_for(profile), read=lambda reply: reply)[1]
    except Refusal as refusal:
        if refusal.code not in ("malformed_reply", "invalid_reply"):
            raise
        cause = "The server does not hold this model to a JSON Schema. Choose another model."
        raise Refusal(refusal.code, f"{refusal.message} {cause}") from None
