"""The two tools under test. Each gives its snippet, and keeps what the browser sends it."""

import base64
import gzip
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import httpx
from django.template.loader import render_to_string

from benchmarks.servers import DARWIN, Process, free_port, wait_for
from benchmarks.troubles.proxy import Answer, Spoiler, proxy_for
from tests.support.http import serving
from tests.support.sdks import posthog_scripts

INGEST = "/api/telemetry/events"
WATCHING_FOR_TROUBLE = {
    "capture_dead_clicks": True,
    "capture_exceptions": True,
    "capture_performance": {"web_vitals": True},
    "rageclick": True,
}
"""Whatever of posthog-js bears on trouble, short of recording the page."""


class Darwin:
    def __init__(self, url: str, origin: str) -> None:
        self.url, self.origin = url, origin
        self.events: list[dict[str, Any]] = []
        self.scripts: set[str] = set()

    def snippet(self, key: str, version: str) -> str:
        context = {"tracker_url": f"{self.url}/tracker.js", "ingest_key": key}
        tags = render_to_string("observations/snippet.html", context)
        return f'<meta name="darwin-app-version" content="{version}">{tags}'

    def keep(self, request: Any, forward: Callable[[], Answer]) -> Answer:
        self.events += json.loads(request.body)["events"]
        return forward()

    def note_script(self, request: Any, forward: Callable[[], Answer]) -> Answer:
        self.scripts.add(request.path)
        return forward()

    def gzipped(self, path: str) -> int:
        reply = httpx.get(self.origin + path, headers={"Accept-Encoding": "gzip"}, trust_env=False)
        return min(reply.num_bytes_downloaded, len(gzip.compress(reply.content)))


@contextmanager
def darwin(log: Path) -> Iterator[Darwin]:
    """A real `darwin serve` on this process's home, behind a proxy that copies the events."""
    port = free_port()
    server = Process([*DARWIN, "serve", "--port", str(port)], log)
    try:
        wait_for(lambda: "is running" in log.read_text(), "Darwin to start", seconds=300)
        with proxy_for(f"http://127.0.0.1:{port}") as proxy:
            tool = Darwin(proxy.url, proxy.origin)
            proxy.spoilers.append(Spoiler("POST", INGEST, tool.keep))
            proxy.spoilers.append(Spoiler("GET", r".*\.js", tool.note_script))
            yield tool
    finally:
        server.process.terminate()
        server.process.wait()
        server.kill()


class PostHog:
    """Stands for PostHog's server: it hands out the scripts, and takes the events."""

    def __init__(self) -> None:
        self.url = ""
        self.events: list[dict[str, Any]] = []
        self.scripts: set[str] = set()

    def snippet(self, **options: object) -> str:
        hosts = dict.fromkeys(["api_host", "ui_host", "flags_api_host", "asset_host"], self.url)
        given = json.dumps({**hosts, "capture_pageview": "history_change", **options})
        start = f'posthog.init("key", {given})'
        return f"<script async src='{self.url}/static/array.js' onload='{start}'></script>"

    def answer(self, request: Any) -> Answer:
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        path = request.path.partition("?")[0]
        headers = {
            "Access-Control-Allow-Origin": request.headers.get("Origin", "*"),
            "Access-Control-Allow-Credentials": "true",
        }
        config = {"supportedCompression": ["gzip-js"], "autocapture_opt_out": False}
        config |= {"hasFeatureFlags": False, "sessionRecording": False}
        if path.endswith(".js"):
            headers |= {"Content-Type": "text/javascript", "Cache-Control": "max-age=3600"}
            if path.endswith("/config.js"):
                remote = json.dumps({"key": {"config": config, "siteApps": []}})
                return Answer(200, headers, f"window._POSTHOG_REMOTE_CONFIG = {remote}".encode())
            self.scripts.add(name := path.rpartition("/")[2])
            return Answer(200, headers, posthog_scripts()[name])
        if path.endswith("/e/"):
            self.events += _events_in(body)
        return Answer(200, headers, json.dumps(config).encode())

    def gzipped(self, name: str) -> int:
        return len(gzip.compress(posthog_scripts()[name]))


@contextmanager
def posthog() -> Iterator[PostHog]:
    tool = PostHog()
    with serving(tool.answer) as tool.url:
        yield tool


def _events_in(body: bytes) -> list[dict[str, Any]]:
    if body.startswith(b"\x1f\x8b"):
        body = gzip.decompress(body)
    elif body.startswith(b"data="):
        body = base64.b64decode(parse_qs(body.decode())["data"][0])
    sent = json.loads(body)
    return sent if isinstance(sent, list) else sent.get("batch", [sent])
