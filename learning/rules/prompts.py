"""What a language model is asked, as teacher or as student, and how its reply is read."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from darwin_site.gateway.rules import Question, Schema
from darwin_site.lib.hashing import sha256
from learning.rules import outputs
from learning.rules.masking import map_text, placeholders_in
from learning.rules.outputs import as_text, folded, identity
from learning.students.cases import Fields


@dataclass(frozen=True)
class MaskedRequest:
    """Already masked."""

    input: Any
    instructions: str = ""
    context: Fields = field(default_factory=dict)
    briefing: Any = None

    @property
    def text(self) -> str:
        if self.briefing is None:
            return as_text(self.input)
        return as_text({"journey_so_far": self.briefing, "input": self.input})

    @property
    def key(self) -> str:
        """The same for requests that differ only in case and spacing."""
        return sha256(identity(map_text([self.input, self.instructions, self.context], folded)))

    @property
    def placeholders(self) -> set[str]:
        return placeholders_in([self.text, self.instructions])

    def can_fill(self, output: Any) -> bool:
        """An answer that copies another request's placeholder would be served with a hole in it."""
        return placeholders_in(output) <= self.placeholders


def question_for(
    purpose: str,
    instructions: str,
    schema: Schema,
    request: MaskedRequest,
    examples: Sequence[tuple[MaskedRequest, Any]] = (),
) -> Question:
    """Examples are quoted as JSON, so that no input can pass itself off as an instruction."""
    reply_schema = outputs.as_object(schema)
    parts = [
        instructions,
        request.instructions,
        "The user's message is the input to work on. Copy placeholders such as [EMAIL_1] as they "
        f"are. Reply with JSON that fits this schema: {json.dumps(reply_schema)}",
    ]
    if examples:
        parts.append("Good replies to similar inputs:")
        for example, output in examples:
            reply = {outputs.WRAPPER: output} if outputs.is_wrapped(schema) else output
            parts.append(f"Input: {json.dumps(example.text)}\nReply: {as_text(reply)}")
    told = "\n\n".join(filter(None, parts))
    cache_key = "" if examples else sha256(told)
    return Question(purpose, told, request.text, reply_schema, cache_key=cache_key)


def output_in(reply: Any, schema: Schema) -> Any:
    return reply[outputs.WRAPPER] if outputs.is_wrapped(schema) else reply


@dataclass(frozen=True)
class StoryContext:
    """Where a request stands in a story. `fields` are for the linear student."""

    story_type: str
    fields: Fields = field(default_factory=dict)
    briefing: Any = None
    """For the teacher, and for a student that is a language model."""
