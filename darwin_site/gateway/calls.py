"""The one way to call a model.

    answer, call = ask(actor, default_profile(), question, read=Answer.model_validate)

Call it outside any transaction. A model is asked once; on `TurnedAway` the caller may ask again.
"""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from django.utils import timezone
from pydantic import ValidationError

from darwin_site.access.actors import Actor, person
from darwin_site.errors import Refusal
from darwin_site.gateway import dialects, hosts, ollama, rules
from darwin_site.gateway.models import ModelCall, ModelProfile, Provider, key_for
from darwin_site.gateway.protocols import PROTOCOLS, Protocol
from darwin_site.gateway.rules import Question, Rejection
from darwin_site.lib import outbound
from darwin_site.lib.files import strict_json

T = TypeVar("T")

MAX_ADAPTATIONS = 3


def default_profile() -> ModelProfile:
    if profile := ModelProfile.objects.default():
        return profile
    raise Refusal(
        "no_model", "Darwin has no model to ask. An admin can add one under Admin, Models."
    )


def ask(
    actor: Actor,
    profile: ModelProfile,
    question: Question,
    *,
    read: Callable[[Any], T],
    on_call: Callable[[ModelCall], None] = lambda call: None,
    on_text: Callable[[str], None] = lambda text: None,
) -> tuple[T, ModelCall]:
    """`read` makes the reply's JSON into a value, or raises `Rejection` or `ValidationError`.

    `on_call` is given the row before the request leaves, and `on_text` the reply before it is
    parsed. Either may refuse.
    """
    if question.tokens > profile.input_tokens:
        raise Refusal(
            "context_too_small",
            f"The request takes about {question.tokens:,} tokens, and {profile} has room for "
            f"{profile.input_tokens:,}. Raise its context window.",
        )
    key = key_for(profile)
    protocol = PROTOCOLS[profile.provider](profile)
    body = _body(protocol, question)
    call = ModelCall.objects.create(
        profile=profile,
        provider=profile.provider,
        model=profile.model,
        purpose=question.purpose,
        asked_by=person(actor),
        request_hash=hashlib.sha256(body).hexdigest(),
        request_bytes=len(body),
    )
    try:
        on_call(call)
        reply = _exchange(call, protocol, question, body, key)
        on_text(text := _text(call, protocol, reply, key))
        value = _accept(text, question, read)
    except Refusal as refusal:
        call.outcome = refusal.code
        raise
    else:
        call.outcome = ModelCall.OK
    finally:
        call.save()
    return value, call


def _body(protocol: Protocol, question: Question) -> bytes:
    return json.dumps(protocol.request(question), ensure_ascii=False).encode()


def _exchange(
    call: ModelCall, protocol: Protocol, question: Question, body: bytes, key: str
) -> bytes:
    profile = protocol.profile

    def send(method: str, path: str, content: bytes | None = None) -> outbound.HttpReply:
        return outbound.send(
            method,
            hosts.endpoint(profile.address, path),
            seconds=profile.timeout_seconds,
            headers={"Content-Type": "application/json", **protocol.headers(key)},
            content=content,
            loopback_only=question.local is not None and question.local.loopback_only,
        )

    started = time.monotonic()
    try:
        if profile.provider == Provider.OLLAMA:
            listed = ollama.read_models(_successful(send("GET", "/api/tags"), key))
            ollama.refuse_forwarded(profile.model, listed)
        reply = send("POST", protocol.path, body)
        # A request that was refused for its form cost nothing, so it can be put another way.
        refused = {body}
        while reply.status in (400, 422) and len(refused) <= MAX_ADAPTATIONS:
            protocol.adapt(reply.body.decode(errors="replace").lower())
            if (body := _body(protocol, question)) in refused:
                break
            refused.add(body)
            call.request_hash, call.request_bytes = hashlib.sha256(body).hexdigest(), len(body)
            reply = send("POST", protocol.path, body)
    finally:
        call.latency_ms = round(1_000 * (time.monotonic() - started))
    call.http_status, call.reply_bytes = reply.status, len(reply.body)
    call.reply_hash = hashlib.sha256(reply.body).hexdigest()
    return _successful(reply, key)


def _successful(reply: outbound.HttpReply, key: str) -> bytes:
    if reply.status == 200:
        return reply.body
    error = {}
    with suppress(ValueError):
        error = rules.error_in(_without_key(reply.body, key))
    wait = rules.read_retry_after(reply.headers.get("Retry-After", ""), timezone.now())
    raise rules.refusal_for_status(reply.status, error, wait)


def _without_key(body: bytes, key: str) -> Any:
    """A server may quote the key that it refuses, and its message is stored and shown."""
    return strict_json.parse(body.replace(key.encode(), b"[key]") if key else body)


def _text(call: ModelCall, protocol: Protocol, body: bytes, key: str) -> str:
    try:
        reply = strict_json.parse(body)
        _record_usage(call, protocol, reply)
        if _late_error(reply):
            error = _late_error(_without_key(body, key))
            status = error.get("code")
            raise rules.refusal_for_status(status if isinstance(status, int) else 200, error, None)
        return protocol.json_in(protocol.text(reply))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Refusal(
            "unexpected_reply",
            f"The server does not answer as {protocol.profile.get_provider_display()}. "
            "Check the profile's provider and address.",
        ) from None


def _late_error(reply: Any) -> dict[str, Any]:
    """OpenRouter has already said 200 by the time that the model behind it fails."""
    if "status" in reply:  # the Responses API, which has a way of its own
        return {}
    places = [reply, *(reply.get("choices") or ())]
    return next((rules.error_in(place) for place in places if place.get("error")), {})


def _record_usage(call: ModelCall, protocol: Protocol, reply: Any) -> None:
    usage = protocol.usage(reply)
    call.input_tokens, call.output_tokens = usage.input_tokens, usage.output_tokens
    call.cached_tokens, call.cache_write_tokens = usage.cached_tokens, usage.cache_write_tokens
    if usage.cost is not None:
        call.cost = usage.cost
    elif usage.input_tokens is not None and usage.output_tokens is not None:
        call.cost = protocol.profile.cost(
            usage.input_tokens,
            usage.output_tokens,
            cached=usage.cached_tokens or 0,
            stored=usage.cache_write_tokens or 0,
        )


def _accept(text: str, question: Question, read: Callable[[Any], T]) -> T:
    try:
        document = strict_json.parse(text)
    except ValueError as error:
        raise _rejected(Rejection("malformed_reply", "", str(error))) from None
    dialects.restore_spelling(document, question.schema)
    try:
        # The reader goes first: it can give a more exact cause than "not in the enum".
        value = read(document)
        rules.validate_reply(document, question.schema)
    except ValidationError as error:
        raise _rejected(rules.rejection_of(error, "invalid_reply")) from None
    except Rejection as rejection:
        raise _rejected(rejection) from None
    return value


def _rejected(rejection: Rejection) -> Refusal:
    place = f" at {rejection.path}" if rejection.path else ""
    return Refusal(rejection.code, f"The model's reply was rejected{place}: {rejection.problem}.")
