"""Running the web server, the workers and the scheduler together on one machine."""

import logging
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable

from django.db import connections

from darwin_site import outbound
from darwin_site.commands import PROGRAM
from darwin_site.core.lifeline import VARIABLE as LIFELINE
from darwin_site.errors import Refusal
from darwin_site.jobs.models import Queue
from darwin_site.jobs.processes import run_scheduler

logger = logging.getLogger(__name__)

START_SECONDS = 60
STOP_SECONDS = 5
RESTART_PAUSE_SECONDS = 1


def require_free_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port)).close()
    except (OSError, OverflowError) as error:
        raise Refusal(
            "port_unavailable", f"Cannot listen on {host}:{port}. Choose another with --port."
        ) from error


def serve(host: str, port: int, *, on_ready: Callable[[], None]) -> None:
    """Run until interrupted, starting again any part that dies."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())

    # A worker for each queue, so that long jobs cannot starve short ones.
    commands = [
        ("web", "--host", host, "--port", str(port)),
        *(("worker", "--queue", queue) for queue in Queue.values),
    ]
    lifeline, _held_until_this_process_ends = os.pipe()
    children = {command: _start(command, lifeline) for command in commands}
    threading.Thread(target=run_scheduler, name="scheduler", daemon=True).start()
    try:
        if _wait_until_healthy(host, port, children[commands[0]], stopping):
            on_ready()
            connections.close_all()
        while not stopping.wait(RESTART_PAUSE_SECONDS):
            for command, child in children.items():
                if child.poll() is not None:
                    logger.warning("`darwin %s` ended; starting it again", " ".join(command))
                    children[command] = _start(command, lifeline)
    finally:
        _stop(list(children.values()))


def _start(command: tuple[str, ...], lifeline: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [*PROGRAM, *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,  # only Celery's farewells go there; logs go to stderr
        pass_fds=[lifeline],
        env={**os.environ, LIFELINE: str(lifeline)},
    )


def _wait_until_healthy(
    host: str, port: int, web: subprocess.Popen[bytes], stopping: threading.Event
) -> bool:
    url = f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}/healthz"
    deadline = time.monotonic() + START_SECONDS
    while not stopping.wait(0.1):
        if web.poll() is not None or time.monotonic() > deadline:
            raise Refusal("web_failed", "The web server did not start. Run `darwin doctor`.")
        try:
            if outbound.send("GET", url, seconds=5, headers={"Host": "127.0.0.1"}).status == 200:
                return True
        except outbound.Unreachable:
            continue
    return False


def _stop(children: list[subprocess.Popen[bytes]]) -> None:
    for child in children:
        child.terminate()
    deadline = time.monotonic() + STOP_SECONDS
    for child in children:
        try:
            child.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            child.kill()  # the sweep picks its job up again at the next start
            child.wait()
