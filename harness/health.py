import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress

from django.conf import settings

from darwin_site.errors import Refusal
from darwin_site.registry import Finding
from harness.browser.session import Browser
from harness.skills.portable.chromium import find_chromium

START_SECONDS = 30


def check() -> Iterator[Finding]:
    if program := find_chromium(settings.HARNESS_CHROMIUM):
        yield _started(program)
    else:
        fix = "Install Chromium or Google Chrome, or give its path in HARNESS_CHROMIUM."
        yield Finding("Browser", "missing", "the harness can make only mock runs", fix)

    if settings.HARNESS_VERIFIER != "programmatic":
        if command := _verifier_program():
            yield Finding("Verifier", "ok", command)
        else:
            fix = "Set HARNESS_UV_COMMAND to a program, or HARNESS_VERIFIER to programmatic."
            yield Finding("Verifier", "missing", "every uv verdict will be unverified", fix)


def _started(program: str) -> Finding:
    """Being installed is not enough: Chromium and Playwright each need system libraries."""
    try:
        with Browser(seconds=START_SECONDS, executable=program):
            return Finding("Browser", "ok", program)
    except Refusal as refusal:
        fix = "Install what it lacks. On Debian, Playwright needs the package libatomic1."
        return Finding("Browser", "missing", refusal.message, fix)


def _verifier_program() -> str | None:
    with suppress(ValueError, IndexError):
        return shutil.which(shlex.split(settings.HARNESS_UV_COMMAND)[0])
    return None
