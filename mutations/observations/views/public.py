"""The two routes that browsers reach from an application. Neither uses a login or a cookie."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.cache import cache_control
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import conditional_page, require_http_methods, require_safe
from django.views.decorators.vary import vary_on_headers

from darwin_site.access.http import open_to_visitors
from darwin_site.errors import Forbidden, Refusal
from mutations.observations.ingest import refusals, telemetry
from mutations.observations.ingest.batches import MAX_BYTES, is_crawler, open_batch
from mutations.observations.ingest.telemetry import Sender
from mutations.observations.ingest.throttle import TooManyRequests
from mutations.observations.labels.reports import names_are_on
from mutations.observations.rules.events import to_ms
from mutations.observations.rules.visits import facts_in_request
from mutations.observations.tracker import tracker_source
from mutations.targets.models import Target


def tracker_settings(target: Target) -> dict[str, Any]:
    """What the tracker is to load and do. Anybody can read it, as the ingest key is public."""
    from mutations import lifecycle

    wanted = {
        "describe": True,
        "replays": target.replay_tool,
        "variants": lifecycle.serves_flags(target),
    }
    settings: dict[str, Any] = {
        "modules": [module for module, is_wanted in wanted.items() if is_wanted],
        "namesAt": names_are_on(target) and to_ms(timezone.now()),
        "replay": target.replay_tool,
    }
    return {name: value for name, value in settings.items() if value}


@open_to_visitors
@csrf_exempt
@require_http_methods(["POST", "OPTIONS"])
@vary_on_headers("Origin")
def events(request: HttpRequest) -> HttpResponse:
    try:
        sender = sender_of(request, request.GET.get("key", ""))
    except Refusal as refusal:
        return refused(refusal)
    try:
        response = preflight() if request.method == "OPTIONS" else _receive(request, sender)
    except Refusal as refusal:
        response = refused(refusal)
    return readable_by_its_page(request, response)


@open_to_visitors
@require_safe
@cache_control(public=True, max_age=3_600, stale_while_revalidate=86_400)
@vary_on_headers("Accept-Encoding")
@conditional_page
def tracker(request: HttpRequest) -> HttpResponse:
    plain, zipped = tracker_source()
    headers = {
        "Content-Type": "text/javascript; charset=utf-8",
        "Access-Control-Allow-Origin": "*",
        "Cross-Origin-Resource-Policy": "cross-origin",
    }
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(zipped, headers={**headers, "Content-Encoding": "gzip"})
    return HttpResponse(plain, headers=headers)


def sender_of(request: HttpRequest, key: str) -> Sender:
    """Browsers always name their origin in a POST, so a request with none is from a server.

    A server's user agent says nothing about the visitor.
    """
    found = Target.objects.raw("SELECT * FROM targets_target WHERE ingest_key = %s", [key])
    target = next(iter(found), None) if key.isprintable() else None
    if target is None:
        raise Forbidden("unknown_key", "Send the target's ingest key. Its snippet has it.")
    origin = request.headers.get("Origin")
    if origin is not None and origin not in target.production_origins:
        from mutations import lifecycle

        # A preview has the snippet too, and nothing is lost when its events are refused.
        with nullcontext() if lifecycle.is_preview(target, origin) else refusals_noted(target):
            raise Forbidden(
                "origin_not_allowed",
                "This page is not on one of the target's production origins. Add it under Setup.",
            )
    crawls = origin is not None and is_crawler(request.headers.get("User-Agent", ""))
    facts = {} if origin is None else facts_in_request(request.META)
    return Sender(target, request.META.get("REMOTE_ADDR", ""), crawls, facts)


@contextmanager
def refusals_noted(target: Target) -> Iterator[None]:
    """The sender may never read the reply, so the target's pages say what was refused."""
    try:
        yield
    except Refusal as refusal:
        refusals.note(target, refusal.code, now=timezone.now())
        raise


def _receive(request: HttpRequest, sender: Sender) -> HttpResponse:
    with refusals_noted(sender.target):
        batch = open_batch(request.read(MAX_BYTES + 1))
        receipt = telemetry.receive(sender, batch, now=timezone.now())
    if "Origin" in request.headers:  # A server has no tracker.
        receipt["settings"] = tracker_settings(sender.target)
    return JsonResponse(receipt)


def preflight() -> HttpResponse:
    """The tracker never asks, but a page's own code may send JSON as JSON."""
    allowed = {"Access-Control-Allow-Headers": "Authorization, Content-Type, Content-Encoding"}
    return HttpResponse(status=204, headers={**allowed, "Access-Control-Max-Age": "7200"})


def readable_by_its_page(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    if origin := request.headers.get("Origin"):
        response["Access-Control-Allow-Origin"] = origin
        response["Access-Control-Expose-Headers"] = "Retry-After"
    return response


def refused(refusal: Refusal, headers: dict[str, str] | None = None) -> HttpResponse:
    response = JsonResponse(refusal.as_json(), status=refusal.status, headers=headers)
    if isinstance(refusal, TooManyRequests):
        response["Retry-After"] = refusal.retry_after
    return response
