"""A pipe from `darwin serve` to its children, which closes even if it is killed outright."""

import os
import signal
import sys
import threading

# -P keeps a package in the current folder from standing in for one of Darwin's.
PROGRAM = (sys.executable, "-P", "-m", "darwin_site")
VARIABLE = "DARWIN_LIFELINE"


def end_with_supervisor() -> None:
    """Does nothing in a process that was started on its own."""
    if descriptor := os.environ.pop(VARIABLE, None):

        def watch() -> None:
            os.read(int(descriptor), 1)
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=watch, name="lifeline", daemon=True).start()
