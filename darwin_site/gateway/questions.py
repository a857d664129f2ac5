"""What an app asks of a model, whichever provider answers."""

import json
import math
from dataclasses import dataclass

from darwin_site.gateway.schemas import Schema, for_strict_mode

# Prose takes about four bytes a token. JSON that is full of ids takes far fewer.
BYTES_PER_TOKEN = 2.5


@dataclass(frozen=True)
class Local:
    """How Ollama is to answer."""

    temperature: float
    seed: int
    keep_alive_seconds: int
    loopback_only: bool = True
    """The question is sent to no other host than this one."""


@dataclass(frozen=True)
class Question:
    """Ollama never shows its model the schema, so `instructions` must describe the reply too."""

    purpose: str
    """Letters and underscores. It names the schema, and the call in the log."""
    instructions: str
    text: str
    schema: Schema
    cache_key: str = ""
    """Shared by questions that begin alike, so that the provider can reuse that part."""
    grammar: Schema | None = None
    """For Ollama: a narrower schema to write by. The reply is still judged by `schema`."""
    local: Local | None = None

    @property
    def tokens(self) -> int:
        """A cautious estimate, since each model counts in its own way."""
        if self.grammar:
            return estimate_tokens(self.instructions + self.text)
        schema = json.dumps(for_strict_mode(self.schema), separators=(",", ":"))
        return estimate_tokens(self.instructions + self.text + schema)


def estimate_tokens(text: str) -> int:
    return math.ceil(len(text.encode()) / BYTES_PER_TOKEN)
