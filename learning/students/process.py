"""Fitting in another process, which can run out of time or memory without harm to the worker."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress

from darwin_site.children import bare_environment
from darwin_site.errors import Refusal
from learning.students.examples import Example, to_lines

logger = logging.getLogger(__name__)

MAX_SECONDS = 1_800
LOOK_EVERY_SECONDS = 2


def fit_apart(kind: str, examples: Sequence[Example], *, watch: Callable[[], None]) -> bytes:
    """`watch` is called while the process runs. If it raises, the process is killed."""
    with tempfile.TemporaryFile() as lines:
        lines.writelines(to_lines(examples))
        lines.seek(0)
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "learning.students.fitting", kind, str(MAX_SECONDS)],
            stdin=lines,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=bare_environment() | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
        ) as process:
            try:
                weights, complaints = _wait(process, watch)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode == -signal.SIGALRM:
        raise _failure("training_too_slow", f"took over {MAX_SECONDS:,} s")
    if process.returncode:
        logger.warning("Training stopped: %s", complaints[-2_000:].decode(errors="replace"))
        raise _failure("training_stopped", f"stopped with status {process.returncode}")
    return weights


def _wait(process: subprocess.Popen[bytes], watch: Callable[[], None]) -> tuple[bytes, bytes]:
    for _ in range(MAX_SECONDS // LOOK_EVERY_SECONDS + 1):
        watch()
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=LOOK_EVERY_SECONDS)
    raise _failure("training_too_slow", f"took over {MAX_SECONDS:,} s")


def _failure(code: str, what: str) -> Refusal:
    return Refusal(
        code, f"Training {what}, and the student is unchanged. Check the worker's memory and log."
    )
