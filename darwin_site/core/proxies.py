"""Believing a proxy about who is calling, and believing nobody else."""

from collections.abc import Callable, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any

from django.conf import settings
from django.core import checks
from django.http import HttpRequest, HttpResponse

Handler = Callable[[HttpRequest], HttpResponse]
Networks = Sequence[IPv4Network | IPv6Network]


def behind_trusted_proxies(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        meta, trusted = request.META, settings.DARWIN_TRUSTED_PROXIES
        peer = meta.get("REMOTE_ADDR", "")
        if _is_among(_parse(peer), trusted):
            meta["REMOTE_ADDR"] = client_behind(peer, meta.get("HTTP_X_FORWARDED_FOR", ""), trusted)
        else:
            meta.pop("HTTP_X_FORWARDED_PROTO", None)
        return get_response(request)

    return middleware


def client_behind(peer: str, forwarded_for: str, trusted: Networks) -> str:
    """Each proxy appends whom it heard, so all to the left of the first stranger is hearsay."""
    client = peer
    for hop in reversed(forwarded_for.split(",")):
        if not (_is_among(_parse(client), trusted) and (address := _parse(hop))):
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


def _parse(text: str) -> IPv4Address | IPv6Address | None:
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
