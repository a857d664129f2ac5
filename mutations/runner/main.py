"""One request in; JSON Lines out. The last line that holds a `result` is the answer."""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from .errors import RunnerError
from .job import RunnerJob
from .preview import serve
from .rehearsal import rehearse

USAGE = "Usage: python -I path/to/runner REQUEST.json | actions STEP"


class Supervisor:
    """Whoever started the runner. Work ends when they signal it to, or die."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._signalled = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._note_signal)

    def wants_to_stop(self) -> bool:
        return self._signalled or os.getppid() != self._pid

    def emit(self, event: dict[str, Any]) -> None:
        line = f"{json.dumps(event)}\n".encode()
        with suppress(BrokenPipeError):
            while line:
                line = line[os.write(sys.stdout.fileno(), line) :]

    def _note_signal(self, *_: object) -> None:
        self._signalled = True


def main(arguments: list[str]) -> int | str:
    if len(arguments) == 2 and arguments[0] == "actions":
        return _run_workflow_step(arguments[1])
    if len(arguments) != 1:
        return USAGE
    try:
        source = arguments[0]
        request = json.loads(
            sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
        )
    except (OSError, ValueError) as error:
        return f"The request cannot be read: {error}\n{USAGE}"
    supervisor = Supervisor(request.get("supervisor") or os.getppid())
    if "preview" in request:
        return 0 if serve(request, supervisor.emit, supervisor.wants_to_stop) else 1
    if "rehearsal" in request:
        return 0 if rehearse(request, supervisor.emit, supervisor.wants_to_stop) else 1
    return 0 if RunnerJob(request, supervisor.emit, supervisor.wants_to_stop).run() else 1


def _run_workflow_step(name: str) -> int | str:
    from .actions import STEPS  # which a run on a worker would load for nothing

    if name not in STEPS:
        return f"{USAGE}\nThe steps are: {', '.join(STEPS)}."
    try:
        STEPS[name](Supervisor(os.getppid()).wants_to_stop)
    except RunnerError as failure:
        return "::error::" + " ".join(f"{failure.message} ({failure.code})".split())
    return 0
