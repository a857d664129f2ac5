"""The one door for outbound HTTP: every call has a deadline, a size limit and a checked address."""

import ipaddress
import socket
import ssl
import threading
import time
import zlib
from collections.abc import Mapping, Sized
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx

from darwin_site.errors import Refusal
from darwin_site.lib.cancellation import while_wanted
from darwin_site.lib.files.archives import inflate

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

MAX_REPLY_BYTES = 5_000_000
CONNECT_SECONDS = 10
KEEP_ALIVE_SECONDS = 60


class Unreachable(Refusal):
    """No usable reply. With the code `connection_failed` or `address_refused`, nothing was sent."""


@dataclass(frozen=True)
class HttpReply:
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
) -> HttpReply:
    """Make one request. Redirects are followed only when asked, and each hop is checked."""
    deadline = time.monotonic() + seconds
    target, is_local = check_address(url, loopback_only=loopback_only)
    timeout = httpx.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS))
    sent = {**(headers or {}), "Accept-Encoding": "gzip"}
    watch = _Watch(target, deadline, loopback_only=loopback_only)

    def exchange() -> HttpReply | httpx.URL:
        with (
            closing(watch),
            httpx.Client(timeout=timeout, trust_env=not is_local, verify=_tls()) as client,
            client.stream(
                method, target, headers=sent, content=content, extensions={"trace": watch.see}
            ) as response,
        ):
            if redirects and response.next_request:
                return response.next_request.url
            return HttpReply(response.status_code, response.headers, _read(response, max_bytes))

    try:
        outcome = while_wanted(exchange, stop=watch.cut)
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        where = target.netloc.decode()
        raise Unreachable("connection_failed", f"Cannot connect to {where}: {error}.") from error
    except httpx.TimeoutException as error:
        raise Unreachable("timeout", f"{target.host} gave no reply in {seconds:g} s.") from error
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, zlib.error) as error:
        raise Unreachable("connection_lost", f"The reply from {target.host} broke off.") from error
    if isinstance(outcome, HttpReply):
        return outcome
    # The headers may hold a credential, so they do not follow a redirect.
    return send(
        "GET",
        str(outcome),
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
        host = target.host  # decoding a name that starts with xn-- can fail
    except (httpx.InvalidURL, UnicodeError) as error:
        raise Unreachable("address_refused", f"The address is not valid: {error}.") from error
    if target.scheme not in ("http", "https") or not host:
        raise Unreachable("address_refused", "The address must start with http:// or https://.")
    if not 0 <= (target.port or 0) < 2**16:
        raise Unreachable("address_refused", "The address's port must be under 65536.")
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise Unreachable("connection_failed", f"Cannot find the host {host}.") from error
    addresses = [ipaddress.ip_address(entry[4][0]) for entry in found]
    if not all(is_permitted(address, loopback_only=loopback_only) for address in addresses):
        raise _not_permitted(host, loopback_only=loopback_only)
    return target, all(address.is_loopback for address in addresses)


def _not_permitted(host: str, *, loopback_only: bool) -> Unreachable:
    rule = "is not on this machine" if loopback_only else "is a reserved address"
    return Unreachable("address_refused", f"{host} {rule}, so nothing was sent.")


class _Watch:
    """Holds the connection itself to the rules.

    httpx looks the name up a second time, and its timeout starts afresh with every byte.
    """

    def __init__(self, target: httpx.URL, deadline: float, *, loopback_only: bool) -> None:
        self._host, self._loopback_only = target.raw_host.decode(), loopback_only
        self._is_direct = True
        self._socket: socket.socket | None = None
        self._is_cut = False
        self._timer = threading.Timer(deadline - time.monotonic(), self.cut)
        self._timer.daemon = True

    def see(self, event: str, facts: dict[str, Any]) -> None:
        if event.endswith(".connect_tcp.started"):
            self._is_direct = facts["host"] == self._host  # otherwise it is a proxy
        elif event.endswith(".connect_tcp.complete"):
            opened = facts["return_value"].get_extra_info("socket")
            if self._is_direct and not self._leads_somewhere_permitted(opened):
                opened.close()
                raise _not_permitted(self._host, loopback_only=self._loopback_only)
            _keep_alive(opened)
            self._socket = opened.dup()  # TLS takes the first one over
            self._timer.start()
            if self._is_cut:  # while it was connecting
                self.cut()

    def close(self) -> None:
        """A reply that was cut off can look whole, so lateness overrules any other ending."""
        self._timer.cancel()
        if self._socket:
            self._timer.join()
            self._socket.close()
        if self._is_cut:
            raise httpx.ReadTimeout("the reply came too slowly")

    def _leads_somewhere_permitted(self, opened: socket.socket) -> bool:
        try:
            peer = ipaddress.ip_address(opened.getpeername()[0])
        except OSError as error:
            opened.close()
            raise httpx.ConnectError(str(error)) from error
        return is_permitted(peer, loopback_only=self._loopback_only)

    def cut(self) -> None:
        self._is_cut = True
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)


def _keep_alive(opened: socket.socket) -> None:
    """A NAT forgets a connection that is silent for minutes, as it is while a model thinks."""
    with suppress(OSError):
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # the second is macOS's
            if hasattr(socket, name):
                opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), KEEP_ALIVE_SECONDS)


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificate authorities takes longer than most requests."""
    return httpx.create_ssl_context()


def _read(response: httpx.Response, max_bytes: int) -> bytes:
    """httpx would unpack any number of layers before the size could be looked at."""
    body = bytearray()
    for chunk in response.iter_raw():
        body += chunk
        _require_within(body, max_bytes)
    if response.headers.get("Content-Encoding", "").lower() != "gzip":
        return bytes(body)
    unpacked = inflate(bytes(body), max_bytes)
    _require_within(unpacked, max_bytes)
    return unpacked


def _require_within(body: Sized, max_bytes: int) -> None:
    if len(body) > max_bytes:
        raise Unreachable("reply_too_large", f"The reply is over {max_bytes:,} bytes.")
