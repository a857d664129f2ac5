"""The requests of PostHog's and Segment's SDKs, opened into a key and a batch."""

import base64
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from darwin_site.errors import Refusal
from mutations.observations.ingest.batches import MAX_READ, Batch, parse, unpack
from mutations.observations.rules.events import InvalidEvent
from mutations.observations.rules.privacy import MAX_ADDRESS
from mutations.observations.sources.rules.columns import as_text, flatten
from mutations.observations.sources.rules.dialects import KNOWN_COLUMNS
from mutations.observations.sources.rules.facts import context_keys
from mutations.observations.sources.rules.times import Clock

_MAX_SHARED = 50
_FORM_DATA = re.compile(rb"(?:\w+=[^&]*&){0,5}data=([^&]*)")


class Envelope(NamedTuple):
    key: str
    batch: Batch


def key_in(authorization: str) -> str:
    """PostHog sends the key as a bearer token, and Segment as a user name."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() != "basic":
        return value
    try:
        return base64.b64decode(value).decode().partition(":")[0]
    except ValueError:
        return ""


def open_posthog(body: bytes, query: Mapping[str, Any], sent_at: str | None) -> Envelope:
    """One event, a list, or an object with a `batch`; as JSON, gzip or base64."""
    document = parse(_without_base64(unpack(body)))
    outer, events = _events_in(document)
    first = _object(events[0] if events else None)
    key = posthog_key(outer) or posthog_key(first)
    sent = outer.get("sent_at") or first.get("sent_at") or _first(query, "sent_at", "_") or sent_at
    return Envelope(
        key or _first(_object(first.get("properties")), "token"), Batch(events, _time(sent))
    )


def posthog_document(body: bytes) -> dict[str, Any]:
    """A request for flags, which is packed as events are."""
    return _object(parse(_without_base64(unpack(body))))


def posthog_key(fields: Mapping[str, Any]) -> str:
    return _first(fields, "api_key", "token")


def open_segment(body: bytes, call: str | None) -> Envelope:
    """`call` is the type of the one event that a route such as /v1/track takes."""
    outer, events = _events_in(parse(unpack(body)))
    # Only what is read of the batch's context, as every event gets a copy. An event's own wins.
    context = flatten({"context": outer.get("context")})
    wanted = (context.keys() & KNOWN_COLUMNS).union(islice(context_keys(context), _MAX_SHARED))
    shared = {key: as_text(context[key])[:MAX_ADDRESS] for key in wanted}
    shared |= {"type": call} if call else {}
    events = [event | shared if type(event) is dict else event for event in events]
    return Envelope(_first(outer, "writeKey"), Batch(events, _time(outer.get("sentAt"))))


def _events_in(document: Any) -> tuple[dict[str, Any], list[Any]]:
    if type(document) is list:
        return {}, document[:MAX_READ]
    if type(document) is dict and type(events := document.get("batch", [document])) is list:
        return document, events[:MAX_READ]
    raise Refusal("invalid_batch", 'The body must be an event, a list or {"batch": [...]}.')


def _without_base64(body: bytes) -> bytes:
    if form := _FORM_DATA.match(body):
        body = unquote_to_bytes(form[1])
    if not body.startswith((b"ey", b"W3", b"W1", b"H4sI")):  # {" or [{ or [] or gzip
        return body
    try:
        return unpack(base64.b64decode(body + b"=="))
    except ValueError:
        raise Refusal("invalid_batch", "The body is damaged base64.") from None


def _time(value: Any) -> int | None:
    try:
        return Clock().read(value) if value else None
    except InvalidEvent:
        raise Refusal("invalid_batch", "The batch's time of sending is not a time.") from None


def _object(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {}


def _first(fields: Mapping[str, Any], *names: str) -> str:
    return next((value for name in names if type(value := fields.get(name)) is str), "")
