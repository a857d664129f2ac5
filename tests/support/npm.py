"""Browsers' scripts, fetched from npm on first use."""

import subprocess
import tarfile
from functools import cache

from platformdirs import user_cache_path

from tests.support.programs import find_program, missing


@cache
def package_files(name, version):
    """What the package holds, by path."""
    folder = user_cache_path("darwin-tests")
    package = folder / f"{name.lstrip('@').replace('/', '-')}-{version}.tgz"
    if not package.exists():
        npm = find_program("npm", hint=f"install Node.js, which fetches {name}")
        folder.mkdir(parents=True, exist_ok=True)
        pack = [npm, "pack", "--silent", "--ignore-scripts", f"{name}@{version}"]
        if subprocess.run(pack, cwd=folder, capture_output=True, timeout=120).returncode:
            missing(f"npm could not fetch {name}: check its registry")
    with tarfile.open(package) as archive:
        return {
            member.name.removeprefix("package/"): archive.extractfile(member).read()
            for member in archive
            if member.isfile() and member.name.endswith((".js", ".mjs"))
        }
