"""The routes that the overlay reaches from the application's pages. None uses a cookie.

Its calls are plain-text POSTs: they need no preflight, always name their origin, and keep the
secret out of the addresses and headers that proxies log.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from django.contrib.staticfiles import finders
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.gzip import gzip_page
from django.views.decorators.http import conditional_page, require_POST, require_safe
from pydantic import BaseModel, Field, ValidationError

from darwin_site.access.http import open_to_visitors, record_refusal
from darwin_site.access.roles import Role
from darwin_site.core.concurrency import CODE, editing
from darwin_site.errors import Refusal, first_problem
from mutations.observations.ingest.throttle import Throttle
from mutations.observations.labels import passes
from mutations.observations.labels.models import Pass
from mutations.observations.labels.rules import (
    MAX_FILTERS,
    MAX_LABEL,
    USAGE,
    can_be_opened,
    names_a_place,
)
from mutations.observations.labels.services import Labels, set_label
from mutations.observations.labels.usage import drawn
from mutations.observations.queries.scope import scope_of
from mutations.observations.rules.privacy import MAX_ROUTE, clean_route
from mutations.observations.views.public import refused

MAX_BYTES = 4_096
_FOR_VISITORS = {"describe", "names", "replays", "variants"}
"""The tracker loads these on every page, so browsers may keep them as long as they keep it."""
_TYPES = {"js": "text/javascript", "css": "text/css"}
# Any page may read the answers: only a pass, used from its own target's origin, gets one.
_SHARED = {"Access-Control-Allow-Origin": "*", "Cross-Origin-Resource-Policy": "cross-origin"}

throttle = Throttle(per_second=5, burst=100)


class OverlayCall(BaseModel):
    secret: str
    route: Annotated[str, Field(max_length=MAX_ROUTE)] = "/"
    control: str = ""
    text: str = ""
    shown: str | None = None
    """The label that the overlay knew of, in the place that it writes."""
    only_here: bool | None = Field(default=None, alias="onlyHere")
    filters: Annotated[str, Field(max_length=MAX_FILTERS)] = ""
    page: str = ""
    """The address to come back to with a new ticket."""


Answer = dict[str, Any]


@open_to_visitors
@require_safe
@gzip_page
@conditional_page
def asset(request: HttpRequest, name: str, kind: str) -> HttpResponse:
    if not (path := finders.find(f"labels/overlay/{name}.{kind}")):
        raise Http404
    caching = "public, max-age=3600" if name in _FOR_VISITORS else "no-cache"
    headers = {
        **_SHARED,
        "Content-Type": f"{_TYPES[kind]}; charset=utf-8",
        "Cache-Control": caching,
    }
    return HttpResponse(Path(str(path)).read_bytes(), headers=headers)


def _route(
    answer: Callable[[HttpRequest, OverlayCall], Answer],
) -> Callable[[HttpRequest], HttpResponse]:
    @open_to_visitors
    @csrf_exempt
    @require_POST
    @never_cache
    def view(request: HttpRequest) -> HttpResponse:
        try:
            return JsonResponse(answer(request, _read(request)), headers=_SHARED)
        except Refusal as refusal:
            record_refusal(request, refusal)
            return refused(refusal, _SHARED)

    return view


@_route
def start(request: HttpRequest, call: OverlayCall) -> Answer:
    origin = request.headers.get("Origin", "")
    secret, target, sought = passes.redeem(call.secret, origin, now=timezone.now())
    place = {
        "control": sought.control,
        "route": sought.route,
        "page": sought.route and Labels(target).page_of(sought.route),
        "canBeOpened": can_be_opened(sought.route),
    }
    shown = {"filters": sought.filters, "showsUsage": sought.view == USAGE}
    return {"secret": secret, "sought": place, **shown}


@_route
def resume(request: HttpRequest, call: OverlayCall) -> Answer:
    return {"url": passes.way_back(call.secret, call.page, now=timezone.now())}


@_route
def usage(request: HttpRequest, call: OverlayCall) -> Answer:
    scope = scope_of(_admit(request, call).target, QueryDict(call.filters))
    return drawn(scope, clean_route(call.route))


@_route
def read(request: HttpRequest, call: OverlayCall) -> Answer:
    return _page(_admit(request, call), call.route)


@_route
def write(request: HttpRequest, call: OverlayCall) -> Answer:
    granted = _admit(request, call)
    only_here = names_a_place(call.control) if call.only_here is None else call.only_here
    route = Labels(granted.target).page_of(clean_route(call.route)) if only_here else ""
    with editing(request, granted.target):
        known = _page(granted, call.route)["here" if only_here else "everywhere"]
        stored = known.get(call.control, "")
        if call.shown not in (None, stored) and call.text != stored:
            now = f"changed to “{stored}”" if stored else "removed"
            raise Refusal(CODE, f"Meanwhile this label was {now}. Save again to replace that.")
        set_label(granted.user, granted.target, call.control, call.text, route=route)
    return _page(granted, call.route)


@_route
def end(request: HttpRequest, call: OverlayCall) -> Answer:
    passes.end(_admit(request, call), now=timezone.now())
    return {}


def _read(request: HttpRequest) -> OverlayCall:
    body = request.read(MAX_BYTES + 1)
    if len(body) > MAX_BYTES:
        raise Refusal("request_too_large", f"A request may be up to {MAX_BYTES:,} bytes.")
    try:
        return OverlayCall.model_validate_json(body)
    except ValidationError as error:
        raise Refusal("invalid_request", f"{first_problem(error)}.") from None


def _admit(request: HttpRequest, call: OverlayCall) -> Pass:
    granted = passes.presented(call.secret, request.headers.get("Origin", ""), now=timezone.now())
    throttle.admit(granted.user.public_id, time.monotonic())
    request.user = granted.user  # so that a refusal is audited as theirs
    return granted


def _page(granted: Pass, address: str) -> Answer:
    labels = Labels(granted.target)
    route = labels.page_of(clean_route(address))
    return {
        "target": granted.target.name,
        "canLabel": granted.user.has_role(Role.OPERATOR),
        "maxLength": MAX_LABEL,
        "route": route,
        "everywhere": labels.everywhere,
        "here": labels.only_on(route),
    }
