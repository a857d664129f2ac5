"""Programs that some tests need. A missing one skips the test locally, and fails it in CI."""

import os
import shutil
import socket
import time

import pytest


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
