"""Answers every request to a preview's host name. None of them goes on to Darwin's own pages."""

import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import httpx
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from darwin_site.lib.addresses import dashboard_url, remote_preview_id, remote_preview_url
from mutations.delivery.models import Execution
from mutations.delivery.remote_previews import passes
from mutations.delivery.remote_previews.rules import (
    PASS_COOKIE,
    STATE_COOKIE,
    Header,
    Origins,
    own_path,
)
from mutations.delivery.states import IN_REVIEW
from mutations.runner.relay import SOCKET
from mutations.targets.access import restrict

ENTER = "/.darwin/enter"
REPLY_SECONDS = 60
MAX_BYTES = 50_000_000
TOO_LARGE = f"Darwin passes on at most {MAX_BYTES // 10**6} MB to or from a preview at a time."

Handler = Callable[[HttpRequest], HttpResponse]


def serve_previews(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        if not (execution_id := remote_preview_id(request.META.get("HTTP_HOST", ""))):
            return get_response(request)
        if request.path == ENTER:
            return _enter(request, execution_id)
        return _serve(request, execution_id)

    return middleware


def _serve(request: HttpRequest, execution_id: str) -> HttpResponse:
    public = remote_preview_url(execution_id)
    if _is_from_elsewhere(request, public):
        return _explain(403, "A preview takes requests only from its own pages.")
    user = passes.holder_of(request.COOKIES.get(_named(PASS_COOKIE), ""), execution_id)
    execution = user and restrict(Execution.objects.filter(public_id=execution_id), user).first()
    if not execution:
        return _ask_to_sign_in(request, execution_id)
    if _outlasts_a_request(request):
        return _explain(501, "WebSockets, event streams and service workers do not pass here.")
    review = dashboard_url(execution.get_absolute_url())
    if execution.state not in IN_REVIEW:
        return _explain(410, "This change is not in review, so it has no preview.", review)
    round_ = execution.current_round
    try:
        origins = Origins(public, round_.preview_url.rstrip("/"))
        return _forward(request, origins, round_.preview_folder)
    except httpx.TimeoutException:
        return _explain(504, f"The preview gave no whole reply in {REPLY_SECONDS} s.", review)
    except (httpx.HTTPError, httpx.InvalidURL, OSError):
        return _explain(502, "The preview is not running. Start it again from the review.", review)


def _is_from_elsewhere(request: HttpRequest, public: str) -> bool:
    """Previews share a domain, so a browser would send one's cookies with another's requests."""
    origin = request.headers.get("Origin", public)
    if origin == "null":  # as any page that withholds its referrer sends, its own or a neighbour's
        return request.headers.get("Sec-Fetch-Site") == "same-site"
    return origin != public


def _outlasts_a_request(request: HttpRequest) -> bool:
    """The first two would hold one of the web server's few threads for good."""
    headers = request.headers
    streams = "Sec-WebSocket-Key" in headers or headers.get("Accept") == "text/event-stream"
    return streams or "Service-Worker" in headers


def _ask_to_sign_in(request: HttpRequest, execution_id: str) -> HttpResponse:
    if request.method != "GET" or request.headers.get("Sec-Fetch-Mode", "navigate") != "navigate":
        return _explain(403, "Reload the page, to sign in to Darwin.")
    state = secrets.token_urlsafe()
    query = urlencode({"state": state, "next": request.get_full_path()})
    admit = reverse("delivery:admit_to_preview", args=[execution_id])
    return _redirect(dashboard_url(f"{admit}?{query}"), STATE_COOKIE, state)


def _enter(request: HttpRequest, execution_id: str) -> HttpResponse:
    ticket, state = request.GET.get("ticket", ""), request.COOKIES.get(_named(STATE_COOKIE), "")
    if not (sealed := passes.redeem(ticket, execution_id, state, now=timezone.now())):
        review = dashboard_url(reverse("delivery:admit_to_preview", args=[execution_id]))
        return _explain(403, "This link has expired, or was made for another browser.", review)
    return _redirect(own_path(request.GET.get("next", "")), PASS_COOKIE, sealed)


def _redirect(url: str, cookie: str, value: str) -> HttpResponse:
    response = HttpResponseRedirect(url, headers={"Cache-Control": "no-store"})
    response["Referrer-Policy"] = "no-referrer"
    response.set_cookie(_named(cookie), value, secure=_is_https(), httponly=True, samesite="Lax")
    return response


def _is_https() -> bool:
    return str(settings.DARWIN_PREVIEW_URL).startswith("https:")


def _named(cookie: str) -> str:
    """With this prefix, a browser lets no other preview set it."""
    return f"__Host-{cookie}" if _is_https() else cookie


def _explain(status: int, message: str, review: str = "") -> HttpResponse:
    page = render_to_string("delivery/no_preview.html", {"message": message, "review": review})
    headers = {"Cache-Control": "no-store", "Content-Security-Policy": "default-src 'none'"}
    return HttpResponse(page, status=status, headers=headers)


class Relayed(HttpResponse):
    """Django keeps one value for each header, and a preview may set several cookies."""

    def __init__(self, body: bytes, status: int, headers: list[Header]) -> None:
        super().__init__(body, status=status, headers={"Content-Length": len(body)})
        del self["Content-Type"]
        self._relayed = headers

    def items(self) -> Any:
        return [*super().items(), *self._relayed]


def _forward(request: HttpRequest, origins: Origins, folder: Path) -> HttpResponse:
    if len(sent := request.read(MAX_BYTES + 1)) > MAX_BYTES:
        return _explain(413, TOO_LARGE)
    deadline = time.monotonic() + REPLY_SECONDS
    raw = request.META.get("RAW_URI", "")  # gunicorn's, in which %2F is still itself
    address = origins.local + (raw if raw.startswith("/") else request.get_full_path())
    headers = httpx.Headers(list(origins.for_the_preview(request.headers.items())), "latin-1")
    with (
        _socket_in(folder) as socket,
        httpx.Client(
            transport=httpx.HTTPTransport(uds=socket, verify=False),  # a socket has no TLS
            timeout=REPLY_SECONDS,
            trust_env=False,
        ) as client,
        client.stream(str(request.method), address, headers=headers, content=sent) as reply,
    ):
        received = bytearray()
        for chunk in reply.iter_raw():
            received += chunk
            if len(received) > MAX_BYTES:
                return _explain(502, TOO_LARGE)
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("the reply came too slowly")
    if not 200 <= reply.status_code < 600:
        return _explain(502, f"The preview answered with status {reply.status_code}.")
    kind = "" if "Content-Encoding" in reply.headers else reply.headers.get("Content-Type", "")
    given = ((name.decode("latin-1"), value.decode("latin-1")) for name, value in reply.headers.raw)
    body = origins.rewrite(bytes(received), kind)
    return Relayed(body, reply.status_code, list(origins.for_the_browser(given)))


@contextmanager
def _socket_in(folder: Path) -> Iterator[str]:
    """A socket's path may have only about 100 bytes. Linux has a short one to any open folder."""
    opened = os.open(folder, os.O_RDONLY)
    try:
        yield f"{f'/proc/self/fd/{opened}' if sys.platform == 'linux' else folder}/{SOCKET}"
    finally:
        os.close(opened)
