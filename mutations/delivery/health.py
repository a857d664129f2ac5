import tempfile
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings

from darwin_site.registry import Finding
from mutations.targets.runner.sandbox import sandbox


def check() -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as room:
        works = sandbox(Path(room), hide=[str(settings.DARWIN_HOME)])
    if works:
        yield Finding("Sandbox", "ok", "bubblewrap hides DARWIN_HOME from a target's commands")
    else:
        yield Finding(
            "Sandbox",
            "missing",
            "a target's commands can read DARWIN_HOME",
            "On Linux, install bubblewrap and allow unprivileged user namespaces.",
        )
