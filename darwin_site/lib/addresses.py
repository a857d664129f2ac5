"""Where people reach Darwin, and the other host name that code under review is given."""

import re
from urllib.parse import urlsplit

from django.conf import settings

DEFAULT_PORT = 8000


def dashboard_url(path: str = "") -> str:
    return (settings.DARWIN_PUBLIC_URL or f"http://127.0.0.1:{_last_port()}") + path


def ingest_url(path: str = "") -> str:
    """Where an application's visitors reach Darwin."""
    return (settings.DARWIN_INGEST_URL or dashboard_url()) + path


def ingest_host() -> str | None:
    return urlsplit(str(settings.DARWIN_INGEST_URL)).hostname


def is_reachable_by_visitors() -> bool:
    return bool(settings.DARWIN_INGEST_URL or settings.DARWIN_PUBLIC_URL)


def preview_host() -> str:
    """Cookies ignore ports, so previews and the sample application get another loopback name."""
    return "127.0.0.1" if urlsplit(dashboard_url()).hostname == "localhost" else "localhost"


def remote_preview_url(change_id: str) -> str:
    """Where a reviewer on any machine opens that change's preview. Empty if nowhere."""
    return str(settings.DARWIN_PREVIEW_URL).replace("*", change_id)


def remote_preview_id(host: str) -> str | None:
    """The change whose preview a request's Host header names, if it names one."""
    if not (pattern := urlsplit(str(settings.DARWIN_PREVIEW_URL)).hostname):
        return None
    names = re.escape(pattern).replace(r"\*", "([a-z0-9]{16})")
    found = re.fullmatch(rf"{names}(:\d+)?", host.lower())
    return found[1] if found else None


def use_port(port: int) -> None:
    """Make every process on this home, commands included, give out addresses on `port`."""
    if port != _last_port():
        (settings.DARWIN_HOME / "port").write_text(str(port))


def _last_port() -> int:
    try:
        return int((settings.DARWIN_HOME / "port").read_text())
    except (FileNotFoundError, ValueError):
        return DEFAULT_PORT
