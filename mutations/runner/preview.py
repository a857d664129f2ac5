"""The watchdog of one preview. It holds the lease for exactly as long as the preview lives."""

import http.client
import os
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from .database import free_port
from .errors import RunnerError
from .git import Store, scratch_folder
from .job import COMMAND_SECONDS
from .policy import Needs
from .relay import relaying
from .workspace import Workspace

LEASE = "preview.lease"
ANSWER_SECONDS = 5
OUTPUT_SHOWN = 2_000
OUTPUT_KEPT = 8_000


def serve(
    request: dict[str, Any],
    emit: Callable[[dict[str, Any]], None],
    interrupted: Callable[[], bool],
) -> bool:
    folder, preview = Path(request["folder"]), request["preview"]

    def leased() -> bool:
        try:
            return os.path.samestat(os.fstat(preview["lease"]), (folder / LEASE).stat())
        except OSError:
            return False

    def stopped() -> bool:
        return interrupted() or not leased()

    try:
        with scratch_folder(folder) as scratch:
            store = Store(Path(request["repository"]), scratch)
            place = (scratch / "preview", store, preview["sha"], preview.get("folder", ""))
            with Workspace(*place, Needs.read(preview), request, stopped) as workspace:
                variables = request["validationVariables"]
                _set_up(workspace, preview["setupCommands"], variables, stopped)
                _watch(workspace, folder, preview, emit, stopped)
    except RunnerError as failure:
        emit({"code": failure.code, "message": failure.message})
        return False
    finally:
        with suppress(OSError):
            if leased():
                (folder / LEASE).unlink()
                folder.rmdir()
    return True


def _set_up(
    workspace: Workspace,
    commands: list[str],
    variables: dict[str, str],
    stopped: Callable[[], bool],
) -> None:
    for command in commands:
        check = workspace.run(command, variables, COMMAND_SECONDS)
        if stopped() or not check.passed:
            raise _failure(f"Set-up failed: {check.summary}", check.output, stopped())


def _watch(
    workspace: Workspace,
    folder: Path,
    preview: dict[str, Any],
    emit: Callable[[dict[str, Any]], None],
    stopped: Callable[[], bool],
) -> None:
    host, start_seconds = preview["host"], preview["startSeconds"]
    port = _free_port(host)
    # A preview ends by being killed, so whatever Python had yet to print would be lost.
    variables = {"HOST": host, "PORT": str(port), "PYTHONUNBUFFERED": "1"}
    with workspace.start(preview["command"], variables) as server:
        is_up = (
            server.wait(start_seconds, lambda: stopped() or _answers(host, port)) and not stopped()
        )
        if is_up:
            with relaying(folder, host, port):
                emit({"port": port})
                server.wait(preview["seconds"], until=stopped)
        code = server.process.poll()
    if is_up:
        with suppress(OSError), Path(preview.get("log") or os.devnull).open("r+b") as log:
            log.write(str(server.output)[-OUTPUT_KEPT:].encode())
        return
    cause = (
        f"did not answer on $HOST:$PORT within {start_seconds:g} s"
        if code is None
        else f"exited with status {code} before it answered"
    )
    raise _failure(f"`{preview['command']}` {cause}.", str(server.output), stopped())


def _failure(cause: str, output: str, stopped: bool) -> RunnerError:
    if stopped:
        return RunnerError("preview_stopped", "The preview was stopped before it was ready.")
    message = f"The preview did not start. {cause}\n{output[-OUTPUT_SHOWN:]}"
    return RunnerError("preview_failed", message.strip())


def _free_port(host: str) -> int:
    try:
        return free_port(host)
    except OSError as error:
        raise RunnerError("preview_failed", f"A preview cannot listen on {host}: {error}") from None


def _answers(host: str, port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(host, port, timeout=ANSWER_SECONDS)) as connection:
            connection.request("GET", "/")
            connection.getresponse().close()
    except (OSError, http.client.HTTPException):
        return False
    return True
