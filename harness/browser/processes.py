"""Ending a browser's processes, from either side."""

import os
import shutil
import signal
import sys
import threading
from contextlib import suppress
from select import select


def kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS says EPERM for a group of zombies
        os.killpg(group, signal.SIGKILL)


def watch_parent(seconds: float, groups: list[int], scratch: str) -> threading.Thread:
    """Kill `groups`, then this process's own, at the deadline or when the parent's pipe closes."""

    def watch() -> None:
        select([sys.stdin], [], [], max(seconds, 0))
        for group in groups:
            kill_group(group)
        shutil.rmtree(scratch, ignore_errors=True)
        kill_group(os.getpgrp())

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    return watcher
