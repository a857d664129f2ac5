"""Where people reach Darwin, and the other host name that code under review is given."""

import os
from urllib.parse import urlsplit

from django.conf import settings


def dashboard_url(path: str = "") -> str:
    return (settings.DARWIN_PUBLIC_URL or f"http://127.0.0.1:{settings.DARWIN_PORT}") + path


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


def use_port(port: int) -> None:
    """Make this process, and those that it starts, give out addresses on `port`."""
    settings.DARWIN_PORT = port
    os.environ["DARWIN_PORT"] = str(port)
