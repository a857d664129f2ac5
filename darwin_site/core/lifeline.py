"""A pipe from `darwin serve` to its children, which closes even if it is killed outright."""

import os
import signal
import threading

VARIABLE = "DARWIN_LIFELINE"


def end_with_supervisor() -> None:
    """Does nothing in a process that was started on its own."""
    if descriptor := os.environ.pop(VARIABLE, None):

        def watch() -> None:
            os.read(int(descriptor), 1)
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=watch, name="lifeline", daemon=True).start()
