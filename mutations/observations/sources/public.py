"""The routes of PostHog's and Segment's SDKs, under the rules of Darwin's own."""

import json
import re
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.utils.cache import patch_cache_control
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods
from django.views.decorators.vary import vary_on_headers

from darwin_site.access.http import open_to_visitors
from darwin_site.errors import Refusal
from darwin_site.lib.addresses import ingest_url, is_reachable_by_visitors
from mutations.observations.ingest.batches import MAX_BYTES, Batch
from mutations.observations.sources.rules import dialects, envelopes
from mutations.observations.sources.rules.envelopes import Envelope
from mutations.observations.sources.services import live
from mutations.observations.views import public

View = Callable[..., HttpResponse]

SEGMENT_CALLS = ("track", "page", "screen", "identify", "group", "alias")
SETTINGS_SECONDS = 300
_RENDERS = re.compile(r"AppleWebKit/|Gecko/")

# Clicks are wanted. Whatever records the page, or loads a script into it, stays off.
# Surveys go unmentioned: posthog-js fetches their script even when told that there are none.
_CONFIG = {
    "supportedCompression": ["gzip", "gzip-js"],
    "autocapture_opt_out": False,
    "elementsChainAsString": True,
    "hasFeatureFlags": True,
    "sessionRecording": False,
    "heatmaps": False,
    "capturePerformance": False,
    "autocaptureExceptions": False,
    "captureDeadClicks": False,
    "siteApps": [],
}


def posthog_settings(flags: dict[str, bool]) -> dict[str, Any]:
    """With the flags in both forms: older SDKs read `featureFlags`."""
    detailed = {
        key: {"key": key, "enabled": is_on, "variant": None, "metadata": {"payload": None}}
        for key, is_on in flags.items()
    }
    return _CONFIG | {"flags": detailed, "featureFlags": flags, "errorsWhileComputingFlags": False}


def for_sdks(*methods: str) -> Callable[[View], View]:
    """A key may be in the body, so any page may ask. Only production's events are kept."""

    def decorate(view: View) -> View:
        @open_to_visitors
        @csrf_exempt
        @require_http_methods([*methods, "OPTIONS"])
        @vary_on_headers("Origin")
        @wraps(view)
        def route(request: HttpRequest, **arguments: str) -> HttpResponse:
            try:
                asking = request.method == "OPTIONS"
                response = public.preflight() if asking else view(request, **arguments)
            except Refusal as refusal:
                response = public.refused(refusal)
            # A beacon always offers cookies, and fails without this. None is ever read here.
            response["Access-Control-Allow-Credentials"] = "true"
            return public.readable_by_its_page(request, response)

        return route

    return decorate


@for_sdks("POST")
def posthog(request: HttpRequest) -> HttpResponse:
    sent_at = request.headers.get("PostHog-Request-Timestamp")
    opener = partial(envelopes.open_posthog, query=request.GET, sent_at=sent_at)
    batch, answer = _receive(request, dialects.POSTHOG, opener)
    dropped = (
        (event.get("uuid"), rejection["reason"])
        for rejection in answer["rejections"]
        if type(event := batch.events[rejection["index"]]) is dict
    )
    # Newer clients take an event that `results` does not list as delivered.
    results = {
        uuid: {"result": "drop", "details": why} for uuid, why in dropped if type(uuid) is str
    }
    return JsonResponse({"status": 1, "results": results, **answer})


@for_sdks("POST")
def segment(request: HttpRequest, call: str) -> HttpResponse:
    single = next((name for name in SEGMENT_CALLS if call in (name, name[0])), None)
    _, answer = _receive(request, dialects.SEGMENT, partial(envelopes.open_segment, call=single))
    return JsonResponse({"success": True, **answer})


@for_sdks("GET")
def segment_settings(request: HttpRequest, key: str) -> HttpResponse:
    """analytics-next loads only with these, and learns from them where to send.

    They name no other destination, and switch off the reports on itself that it sends to Segment.
    """
    api = ingest_url("/v1") if is_reachable_by_visitors() else request.build_absolute_uri("/v1")
    protocol, _, host = api.partition("://")
    destination = {"apiKey": key, "apiHost": host, "protocol": protocol}
    response = JsonResponse(
        {"integrations": {"Segment.io": destination}, "metrics": {"sampleRate": 0}}
    )
    patch_cache_control(response, max_age=SETTINGS_SECONDS)
    return response


@for_sdks("GET", "POST")
def posthog_config(request: HttpRequest, key: str = "") -> HttpResponse:
    """The same for every key, so it tells nothing and costs no query."""
    return JsonResponse(posthog_settings({}))


@for_sdks("GET")
def posthog_config_script(request: HttpRequest, key: str) -> HttpResponse:
    entry = json.dumps({key: {"config": _CONFIG, "siteApps": []}})
    return HttpResponse(
        f"window._POSTHOG_REMOTE_CONFIG = Object.assign({entry}, window._POSTHOG_REMOTE_CONFIG);",
        content_type="text/javascript; charset=utf-8",
    )


@for_sdks("GET")
def posthog_surveys(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"surveys": []})


def _receive(
    request: HttpRequest, dialect: dialects.Dialect, opener: Callable[[bytes], Envelope]
) -> tuple[Batch, dict[str, Any]]:
    envelope = None
    if not (key := envelopes.key_in(request.headers.get("Authorization", ""))):
        envelope = opener(request.read(MAX_BYTES + 1))
        key = envelope.key
    sender = public.sender_of(request, key)
    with public.refusals_noted(sender.target):
        batch = (envelope or opener(request.read(MAX_BYTES + 1))).batch
        return batch, live.receive(sender, dialect, batch, _browser(request), now=timezone.now())


def _browser(request: HttpRequest) -> live.RequestFacts | None:
    """Only browsers name an origin, or a rendering engine.

    The address only tells visitors apart, and a sender may call itself anything. So even a proxy
    that Darwin does not know, such as the application's own, is believed.
    """
    agent = request.headers.get("User-Agent", "")
    if "Origin" not in request.headers and not _RENDERS.search(agent):
        return None
    forwarded = request.headers.get("X-Forwarded-For", "").partition(",")[0].strip()
    return live.RequestFacts(agent, forwarded or request.META["REMOTE_ADDR"])
