"""MCP over streamable HTTP. Nothing outlives a request, so any process can answer the next."""

import asyncio
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt

from darwin_site.api import TokenAuth
from darwin_site.core import api
from darwin_site.core.error_pages import own_origins

if TYPE_CHECKING:
    from darwin_site.mcp.server import Server

_token: ContextVar[str] = ContextVar("token")


@login_not_required
@csrf_exempt
@never_cache
def mcp(request: HttpRequest) -> HttpResponse:
    if request.headers.get("Origin") not in (None, *own_origins(request)):
        return api.error(403, "foreign_origin", "Another site's page may not call these tools.")
    if not TokenAuth()(request):
        return api.unknown_caller(request)
    if request.method != "POST":  # with no session there is no stream to open, and none to end
        return api.wrong_method("POST")
    try:
        body = request.body
    except RequestDataTooBig:
        return api.too_large(request)
    return asyncio.run(_exchange(_server(), request, body))


@cache
def _server() -> "Server":
    from darwin_site.mcp.server import Server  # the SDK is large, and most processes never need it

    return Server(_token.get)


async def _exchange(server: "Server", request: HttpRequest, body: bytes) -> HttpResponse:
    """The SDK speaks ASGI, so it gets an event loop for the length of this one request."""
    import httpx
    from mcp.server.transport_security import TransportSecuritySettings

    _token.set(request.headers["Authorization"].partition(" ")[2])
    application = server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        max_request_body_size=settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
        # Django has checked the host, and the view the origin.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    headers = [
        (name.encode("latin-1"), value.encode("latin-1"))
        for name, value in request.headers.items()
        if name.startswith(("Accept", "Content-Type", "Mcp-"))
    ]
    asked = httpx.Request("POST", "http://darwin/mcp", headers=headers, content=body)
    async with application.router.lifespan_context(application):
        reply = await httpx.ASGITransport(application).handle_async_request(asked)
        content = await reply.aread()
    kind = reply.headers.get("Content-Type", "application/json")
    return HttpResponse(content, status=reply.status_code, content_type=kind)
