"""Flags for an application, by OpenFeature's remote evaluation protocol (OFREP) or PostHog's."""

import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseNotModified, JsonResponse
from django.utils import timezone
from django.utils.http import parse_etags
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods
from django.views.decorators.vary import vary_on_headers

from darwin_site.access.http import open_to_visitors
from darwin_site.errors import NotFound, Refusal
from darwin_site.lib.hashing import sha256
from mutations.experiments import flags
from mutations.experiments.flags import Flag, Person
from mutations.experiments.models import Serves
from mutations.observations.ingest.batches import MAX_BYTES, parse, unpack
from mutations.observations.ingest.telemetry import Sender
from mutations.observations.ingest.throttle import IngestLimits, TooManyRequests
from mutations.observations.rules import exposures
from mutations.observations.rules.events import InvalidEvent, opaque
from mutations.observations.sources import public as sdks
from mutations.observations.sources.rules import envelopes
from mutations.observations.views import public
from mutations.portfolio.rules.flags import is_key

View = Callable[..., HttpResponse]

_REASONS: dict[str, str] = {
    Serves.NOBODY: "DISABLED",
    Serves.SHARE: "SPLIT",
    Serves.EVERYBODY: "STATIC",
}
_ERROR_CODES = {
    "invalid_json": "PARSE_ERROR",
    "no_person": "TARGETING_KEY_MISSING",
    "invalid_context": "INVALID_CONTEXT",
    "unknown_flag": "FLAG_NOT_FOUND",
}

limits = IngestLimits(settings.DARWIN_INGEST_RATE)
"""Apart from the allowance for events, with a person in the place of a session."""


def _ofrep(view: View) -> View:
    """The key is in a header, so any page may send a preflight. Only production's get answers."""

    @open_to_visitors
    @csrf_exempt
    @require_http_methods(["POST", "OPTIONS"])
    @vary_on_headers("Origin")
    @wraps(view)
    def route(request: HttpRequest, **flag: str) -> HttpResponse:
        if request.method == "OPTIONS":
            response = public.preflight()
            response["Access-Control-Allow-Headers"] += ", If-None-Match, X-API-Key"
        else:
            try:
                sender = public.sender_of(request, _key_in(request))
                response = view(request, sender, _admitted(sender, _person_in(request)), **flag)
            except Refusal as refusal:
                response = _failure(refusal, flag)
        response = public.readable_by_its_page(request, response)
        response["Access-Control-Expose-Headers"] = "ETag, Retry-After"
        return response

    return route


@_ofrep
def one_flag(request: HttpRequest, sender: Sender, person: Person, key: str) -> HttpResponse:
    """Whoever asks for one flag is about to use it, so this is an exposure."""
    if not (found := is_key(key) and flags.evaluate(sender.target, person, key)):
        raise NotFound("unknown_flag", "The target has no experiment with this key.")
    flags.expose(sender, person, found[0], now=timezone.now())
    return JsonResponse(_evaluation(found[0]))


@_ofrep
def all_flags(request: HttpRequest, sender: Sender, person: Person) -> HttpResponse:
    response: HttpResponse = JsonResponse(
        {"flags": [_evaluation(flag) for flag in flags.evaluate(sender.target, person)]}
    )
    etag = f'"{sha256(response.content.decode())[:32]}"'
    # Django's own check answers a POST with 412. A proxy that compresses makes a tag weak.
    if {etag, f"W/{etag}"} & set(parse_etags(request.headers.get("If-None-Match", ""))):
        response = HttpResponseNotModified()
    response["ETag"] = etag
    return response


@sdks.for_sdks("GET", "POST")
def posthog(request: HttpRequest) -> HttpResponse:
    """It also tells the SDKs what is switched off, so a request that names nobody is no error."""
    try:
        asked = envelopes.posthog_document(request.read(MAX_BYTES + 1))
        key = envelopes.key_in(request.headers.get("Authorization", ""))
        sender = public.sender_of(request, key or envelopes.posthog_key(asked))
        earlier = asked.get("$anon_distinct_id") or asked.get("device_id")
        person = Person(_id("distinct_id", asked.get("distinct_id")), _id("device_id", earlier))
    except Refusal:
        return JsonResponse(sdks.posthog_settings({}))
    now = timezone.now()
    found = (
        flags.evaluate_for_posthog(sender, _admitted(sender, person), now=now) if person.id else []
    )
    return JsonResponse(sdks.posthog_settings({flag.experiment.key: flag.value for flag in found}))


def _key_in(request: HttpRequest) -> str:
    """The tracker puts it in the query, which needs no preflight."""
    given = envelopes.key_in(request.headers.get("Authorization", ""))
    return given or request.headers.get("X-API-Key") or request.GET.get("key", "")


def _person_in(request: HttpRequest) -> Person:
    try:
        document = parse(unpack(request.read(MAX_BYTES + 1)) or b"{}")
    except Refusal:
        message = f"The body must be JSON, of up to {MAX_BYTES:,} bytes and 20 levels."
        raise Refusal("invalid_json", message) from None
    context = document.get("context", {}) if type(document) is dict else None
    if type(context) is not dict:
        raise Refusal(
            "invalid_context", 'The body must be like {"context": {"targetingKey": ...}}.'
        )
    own, browser, earlier = (
        _id(name, context.get(name)) for name in ("targetingKey", "participantId", "anonymousId")
    )
    if not own:
        raise Refusal("no_person", "Give the person's id as the context's targetingKey.")
    return Person(own, browser or earlier, is_in_browser=bool(browser))


def _id(name: str, value: Any) -> str:
    try:
        return (
            "" if value in (None, "") else opaque(name, str(value) if type(value) is int else value)
        )
    except InvalidEvent as problem:
        raise Refusal("invalid_context", f"{problem}.") from None


def _admitted(sender: Sender, person: Person) -> Person:
    limits.admit(sender.target.pk, sender.address, person.id, time.monotonic())
    return person


def _evaluation(flag: Flag) -> dict[str, Any]:
    return {
        "key": flag.experiment.key,
        "value": flag.value,
        "variant": exposures.CHANGE if flag.value else exposures.CONTROL,
        "reason": _REASONS[flag.experiment.serves],
        "metadata": {"counted": flag.is_counted},
    }


def _failure(refusal: Refusal, flag: dict[str, str]) -> HttpResponse:
    code = _ERROR_CODES.get(refusal.code, "GENERAL")
    body = {**flag, "errorCode": code, "errorDetails": refusal.message}
    response = JsonResponse(body, status=refusal.status)
    if refusal.code == "unknown_key":
        response.status_code, response["WWW-Authenticate"] = 401, "Bearer"
    if isinstance(refusal, TooManyRequests):
        response["Retry-After"] = refusal.retry_after
    return response
