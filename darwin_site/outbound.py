"""The one door for outbound HTTP: every call has a deadline, a size limit and a checked address."""

import ipaddress
import socket
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import httpx

from darwin_site.errors import Refusal

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

MAX_REPLY_BYTES = 5_000_000
CONNECT_SECONDS = 10


class Unreachable(Refusal):
    """No usable reply. With the code `connection_failed` or `address_refused`, nothing was sent."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes


def send(
    method: str,
    url: str,
    *,
    seconds: float,
    headers: Mapping[str, str] | None = None,
    content: bytes | None = None,
    max_bytes: int = MAX_REPLY_BYTES,
    redirects: int = 0,
    loopback_only: bool = False,
) -> Reply:
    """Make one request. Redirects are followed only when asked, and each hop is checked."""
    deadline = time.monotonic() + seconds
    target, is_local = check_address(url, loopback_only=loopback_only)
    timeout = httpx.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS))
    try:
        with (
            httpx.Client(timeout=timeout, trust_env=not is_local, verify=_tls()) as client,
            client.stream(method, target, headers=headers, content=content) as response,
        ):
            if not (redirects and response.next_request):
                body = _read(response, max_bytes, deadline)
                return Reply(response.status_code, response.headers, body)
            location = str(response.next_request.url)
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        where = target.netloc.decode()
        raise Unreachable("connection_failed", f"Cannot connect to {where}: {error}.") from error
    except httpx.TimeoutException as error:
        raise Unreachable("timeout", f"{target.host} gave no reply in {seconds:g} s.") from error
    except httpx.HTTPError as error:
        raise Unreachable("connection_lost", f"The reply from {target.host} broke off.") from error
    # The headers may hold a credential, so they do not follow a redirect.
    return send(
        "GET",
        location,
        seconds=max(deadline - time.monotonic(), 0.1),
        max_bytes=max_bytes,
        redirects=redirects - 1,
        loopback_only=loopback_only,
    )


def is_permitted(address: Address, *, loopback_only: bool = False) -> bool:
    """Private networks are fine for a self-hosted product. Link-local cloud services are not."""
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    if loopback_only:
        return address.is_loopback
    return not (address.is_link_local or address.is_multicast or address.is_unspecified)


def check_address(url: str, *, loopback_only: bool = False) -> tuple[httpx.URL, bool]:
    """The address, and whether it is on this machine. Whatever else connects out asks here."""
    try:
        target = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise Unreachable("address_refused", f"The address is not valid: {error}.") from error
    if target.scheme not in ("http", "https") or not target.host:
        raise Unreachable("address_refused", "The address must start with http:// or https://.")
    try:
        found = socket.getaddrinfo(target.host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise Unreachable("connection_failed", f"Cannot find the host {target.host}.") from error
    addresses = [ipaddress.ip_address(entry[4][0]) for entry in found]
    if not all(is_permitted(address, loopback_only=loopback_only) for address in addresses):
        rule = "is not on this machine" if loopback_only else "is a reserved address"
        raise Unreachable("address_refused", f"{target.host} {rule}, so nothing was sent.")
    return target, all(address.is_loopback for address in addresses)


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificate authorities takes longer than most requests."""
    return httpx.create_ssl_context()


def _read(response: httpx.Response, max_bytes: int, deadline: float) -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > max_bytes:
            raise Unreachable("reply_too_large", f"The reply is over {max_bytes:,} bytes.")
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("the reply came too slowly")
    return bytes(body)
