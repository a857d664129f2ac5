"""What every request passes: trusted proxies, host names, the content policy and upload limits."""

from collections.abc import Callable, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any

from django.conf import settings
from django.core import checks
from django.http import HttpRequest, HttpResponse, HttpResponseNotFound, HttpResponseRedirect
from django.http.request import split_domain_port
from django.shortcuts import render
from django.urls import Resolver404, resolve
from django.utils.deprecation import MiddlewareMixin

from darwin_site.access.http import View
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.lib.addresses import dashboard_url, ingest_host, preview_host

Handler = Callable[[HttpRequest], HttpResponse]

TOKEN_ROUTES = ("/api/", "/v1/", "/mcp", "/metrics", "/healthz/")
POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)

Networks = Sequence[IPv4Network | IPv6Network]
_COUNTRY_HEADERS = ("HTTP_CF_IPCOUNTRY", "HTTP_CLOUDFRONT_VIEWER_COUNTRY", "HTTP_X_COUNTRY_CODE")


def content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return middleware


def keep_the_dashboard_on_its_host(get_response: Handler) -> Handler:
    """The ingest host answers visitors' routes and no others, so the dashboard can stay private.

    Under the host name that previews use, Darwin sets no cookie, so they can receive none.
    """

    def middleware(request: HttpRequest) -> HttpResponse:
        host, _ = split_domain_port(request.get_host())
        if host not in (ingest_host(), preview_host()):
            return get_response(request)
        if not _is_for_visitors(request):
            if host == ingest_host():
                return HttpResponseNotFound()
            if not request.path.startswith(TOKEN_ROUTES):  # a token would not survive the redirect
                return HttpResponseRedirect(dashboard_url(request.get_full_path()))
        response = get_response(request)
        response.cookies.clear()
        return response

    return middleware


def _is_for_visitors(request: HttpRequest) -> bool:
    try:
        return getattr(resolve(request.path_info).func, "is_open_to_visitors", False)
    except Resolver404:
        return False


def behind_trusted_proxies(get_response: Handler) -> Handler:
    """Believe a listed proxy about who is calling, and nobody else."""

    def middleware(request: HttpRequest) -> HttpResponse:
        meta, trusted = request.META, settings.DARWIN_TRUSTED_PROXIES
        peer = meta.get("REMOTE_ADDR", "")
        if _is_among(_address_in(peer), trusted):
            meta["REMOTE_ADDR"] = client_behind(peer, meta.get("HTTP_X_FORWARDED_FOR", ""), trusted)
            meta["COUNTRY_CODE"] = next(filter(None, map(meta.get, _COUNTRY_HEADERS)), "")
        else:
            meta.pop("HTTP_X_FORWARDED_PROTO", None)
        return get_response(request)

    return middleware


def client_behind(peer: str, forwarded_for: str, trusted: Networks) -> str:
    """Each proxy appends whom it heard, so all to the left of the first stranger is hearsay."""
    client = peer
    for hop in reversed(forwarded_for.split(",")):
        if not (_is_among(_address_in(client), trusted) and (address := _address_in(hop))):
            break
        client = str(address)
    return client


def check_deployment(**kwargs: Any) -> list[checks.CheckMessage]:
    """Django's own warnings name settings that nobody can change; this names those they can."""
    if settings.SECURE_SSL_REDIRECT:
        return []
    hint = (
        "Set DARWIN_PUBLIC_URL, and DARWIN_INGEST_URL if you use it, to https addresses, and "
        "DARWIN_TRUSTED_PROXIES to the proxy's own address."
    )
    return [checks.Warning("Darwin is not set up behind a TLS proxy.", hint, id="darwin.W001")]


def _address_in(text: str) -> IPv4Address | IPv6Address | None:
    text = text.strip()
    if text.startswith("[") or text.count(":") == 1:  # some proxies add the port
        text = text.rpartition(":")[0].strip("[]") if not text.endswith("]") else text[1:-1]
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _is_among(address: IPv4Address | IPv6Address | None, networks: Networks) -> bool:
    return address is not None and any(address in network for network in networks)


def takes_files(max_bytes: int) -> Callable[[View], View]:
    """Let whoever may open a page send it `max_bytes` of files, beyond the limit on fields."""

    def mark(view: View) -> View:
        view.max_file_bytes = max_bytes  # type: ignore[attr-defined]
        return view

    return mark


class LimitUploads(MiddlewareMixin):
    """Django limits a request's fields, but writes its files to disk whatever their size.

    This stands before the CSRF check, which reads the body before anybody's role is asked for.
    """

    def process_view(
        self, request: HttpRequest, view: Callable[..., Any], args: Any, kwargs: Any
    ) -> HttpResponse | None:
        if request.content_type != "multipart/form-data":
            return None
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        role = getattr(view, "required_role", Role.VIEWER)
        if isinstance(request.user, User) and request.user.has_role(role):
            limit += getattr(view, "max_file_bytes", 0)
        if _length(request) <= limit:
            return None
        message = f"You may send this page up to {limit // 2**20:,} MB, so nothing was stored."
        context = {"message": message, "code": "upload_too_large"}
        return render(request, "refused.html", context, status=413)


def _length(request: HttpRequest) -> int:
    try:
        return int(request.META.get("CONTENT_LENGTH", ""))
    except ValueError:
        return 0  # as Django takes it, so nothing is read
