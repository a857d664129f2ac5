"""Programs that some tests need. A missing one skips the test locally, and fails it in CI."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from platformdirs import user_cache_path


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def find_program(*names, hint):
    for name in names:
        if path := shutil.which(name):
            return path
    return missing(f"{names[0]} is not installed: {hint}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"Gave up after {seconds} s waiting for {what}")
        time.sleep(0.1)
    return result


def npm_program(package, version):
    """The folder to put on PATH. The program is fetched on first use."""
    npm = find_program("npm", hint="install Node.js")
    name = package.rpartition("/")[2]
    folder = user_cache_path("darwin-tests", ensure_exists=True) / f"{name}-{version}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fetched = Path(scratch, name)
            command = [npm, "install", "--no-audit", f"--prefix={fetched}", f"{package}@{version}"]
            if (done := subprocess.run(command, capture_output=True)).returncode:
                missing(f"{package} could not be fetched: {done.stderr.decode()[-300:]}")
            if not folder.exists():
                fetched.rename(folder)
    return folder / "node_modules/.bin"
