"""Finding and starting Chromium."""

import os
import shutil
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Playwright

NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
FLAGS = (
    # Outside a context no name resolves, so the browser itself calls nobody.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # UDP would go round a context's proxy.
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)


def find_chromium(setting: str = "") -> str | None:
    return next(filter(None, map(shutil.which, [setting] if setting else NAMES)), None)


def launch(playwright: "Playwright", executable: str | None) -> "Browser":
    """With Chromium's sandbox where it can start: it cannot as root, or in most containers."""
    from playwright.sync_api import Error

    start = playwright.chromium.launch
    if os.geteuid() != 0:
        with suppress(Error):
            return start(executable_path=executable, args=FLAGS, chromium_sandbox=True)
    return start(executable_path=executable, args=FLAGS)
