"""A question for a model, and how the call can fail."""

import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from pydantic import ValidationError

from darwin_site.errors import Refusal
from darwin_site.lib.files import strict_json
from darwin_site.lib.wording import quoted

_FINAL = {
    401: ("key_refused", "Check the profile's API key."),
    403: ("key_refused", "Check that the profile's API key may use this model."),
    404: ("unknown_model", "Check the profile's address and the model's name."),
}

Schema = dict[str, Any]

# Anthropic and Gemini say these with a 400.
_NO_CREDIT = re.compile("credit balance is too low|reached your specified .*usage limits")
_BAD_KEY = re.compile("API key not valid|API key expired|pass a valid API key")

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
    breakpoints: tuple[int, ...] = ()
    """Up to three lengths of `text` at which a start that they may share ends."""
    shared_schema: Schema | None = None
    """A wider schema that they all have, for providers that cache it as part of the prompt."""
    grammar: Schema | None = None
    """For a guided model: a narrower schema to write by. The reply is still judged by `schema`."""
    local: Local | None = None

    @property
    def tokens(self) -> int:
        """A cautious estimate, since each model counts in its own way."""
        if self.grammar:
            return estimate_tokens(self.instructions + self.text)
        schema = json.dumps(self.schema, separators=(",", ":"))
        return estimate_tokens(self.instructions + self.text + schema)


def estimate_tokens(text: str) -> int:
    return math.ceil(len(text.encode()) / BYTES_PER_TOKEN)


def closed_object(**properties: Schema) -> Schema:
    """With exactly these properties, which a model writes in this order."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def validate_reply(document: Any, schema: Schema) -> None:
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    if error := best_match(Draft202012Validator(schema).iter_errors(document)):
        rule = f"{error.validator} {quoted(error.validator_value)}"
        raise Rejection("invalid_reply", path_of(error.absolute_path), f"it breaks the rule {rule}")


class TurnedAway(Refusal):
    """The provider did not take the request on, so sending it again repeats nothing."""

    def __init__(self, code: str, message: str, retry_after: timedelta | None) -> None:
        super().__init__(code, message)
        self.retry_after = retry_after


class Rejection(Refusal):
    """What is wrong with one place in a document."""

    def __init__(self, code: str, path: str, problem: str) -> None:
        super().__init__(code, f"{path}: {problem}" if path else problem)
        self.path = path
        self.problem = problem


def rejection_of(error: ValidationError, code: str) -> Rejection:
    first = error.errors(include_input=False)[0]
    return Rejection(code, path_of(first["loc"]), first["msg"].removeprefix("Value error, "))


def path_of(keys: Iterable[str | int]) -> str:
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{quoted(key)[:60]}" for key in keys)
    return path.lstrip(".")


def error_in(reply: Any) -> dict[str, Any]:
    """A failure's details, wherever in its reply a provider puts them."""
    if isinstance(reply, list) and reply:  # Gemini
        reply = reply[0]
    if not isinstance(reply, dict):
        return {}
    error = reply.get("error") or reply  # vLLM has no wrapper, and Ollama gives only a sentence
    return error if isinstance(error, dict) else {"message": error}


def _reason(error: dict[str, Any]) -> str:
    """OpenRouter says only "Provider returned error", and encloses that provider's own reply."""
    said = quoted(error.get("message") or error.get("detail") or "").rstrip(".")
    metadata = error.get("metadata")
    if not isinstance(metadata, dict) or not (raw := metadata.get("raw")):
        return said
    with suppress(ValueError):
        raw = strict_json.parse(raw) if isinstance(raw, str) else raw
    upstream = quoted(error_in(raw).get("message") or raw).rstrip(".")
    return f"{said}. {quoted(metadata.get('provider_name') or 'Its provider')} said: {upstream}"


def refusal_for_status(
    status: int, error: dict[str, Any], retry_after: timedelta | None
) -> Refusal:
    said = _reason(error)
    cause = f"The model's server answered {status}{f': {said}' if said else ''}."
    is_spent = "insufficient_quota" in (error.get("code"), error.get("type"))
    if is_spent or status == 402 or _NO_CREDIT.search(said):
        return Refusal("quota_exhausted", f"{cause} Add credit, or use another profile.")
    if status == 400 and _BAD_KEY.search(said):
        status = 401
    if status == 429:
        return TurnedAway("rate_limited", cause, retry_after)
    if status == 408 or status >= 500:
        return TurnedAway("provider_unavailable", cause, retry_after)
    code, fix = _FINAL.get(status, ("request_refused", "Check the profile's address and limits."))
    return Refusal(code, f"{cause} {fix}")


def read_retry_after(header: str, now: datetime) -> timedelta | None:
    """The header holds either seconds or a date."""
    try:
        if header.replace(".", "", 1).isdecimal():
            return timedelta(seconds=float(header))
        moment = parsedate_to_datetime(header)
        return max(moment.replace(tzinfo=moment.tzinfo or UTC) - now, timedelta())
    except (ValueError, OverflowError):
        return None
