"""PostHog's and Segment's browser SDKs, fetched from npm on first use."""

import subprocess
import tarfile
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from tests.support.programs import find_program, missing


def posthog_scripts():
    """By name. `array.js` is the one that a page loads, and it loads the others that it needs."""
    return _scripts("posthog-js", "1.455.2", "dist")


def analytics_next():
    return _scripts("@segment/analytics-next", "1.84.3", "dist/umd")["index.js"]


@cache
def _scripts(name, version, within):
    folder = user_cache_path("darwin-tests", ensure_exists=True)
    package = folder / f"{name.removeprefix('@').replace('/', '-')}-{version}.tgz"
    if not package.exists():
        npm = find_program("npm", hint=f"install Node.js, which fetches {name}")
        pack = [npm, "pack", "--silent", "--ignore-scripts", f"{name}@{version}"]
        if subprocess.run(pack, cwd=folder, capture_output=True, timeout=120).returncode:
            missing(f"npm could not fetch {name}: check its registry")
    with tarfile.open(package) as archive:
        return {
            path.name: archive.extractfile(member).read()
            for member in archive
            if (path := Path(member.name)).match(f"package/{within}/*.js")
        }
