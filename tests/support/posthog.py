"""posthog-js, fetched from npm on first use."""

from pathlib import Path

from tests.support.npm import package_files

VERSION = "1.455.2"


def posthog_scripts():
    """By name. `array.js` is the one that a page loads, and it loads the others that it needs."""
    files = {Path(name): text for name, text in package_files("posthog-js", VERSION).items()}
    return {path.name: text for path, text in files.items() if path.parent == Path("dist")}
