"""A throwaway checkout with a home of its own, and the commands that run in it."""

import os
import re
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .database import START_SECONDS, Postgres, find_postgres
from .errors import RunnerError
from .git import Store
from .languages import link_languages
from .policy import Needs
from .sandbox import how_to_allow, sandbox
from .toolchains import CERTIFICATES, FURTHER_PATHS, Toolchains

HEAD_BYTES = 16_000
TAIL_BYTES = 48_000
SHORTEST_SECRET = 6
MASK = "[hidden]"
TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x00")

# An allow-list, because any other variable may hold one of Darwin's secrets.
INHERITED = ("LANG", "LC_ALL", "TZ", "DEVELOPER_DIR", *CERTIFICATES)
NOT_FOUND = 127
POLL_SECONDS = 0.05
DRAIN_SECONDS = 2


class Output:
    """A command's output as it is kept: secrets masked, and the middle dropped when it is long."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        lines = {line for secret in secrets for line in (secret, *secret.splitlines())}
        long_enough = (line.encode() for line in lines if len(line) >= SHORTEST_SECRET)
        self._secrets = sorted(long_enough, key=len, reverse=True)
        self._kept = b""
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        # Masking comes before cutting, so that a cut never leaves half of a secret behind.
        kept = self._kept + chunk
        for secret in self._secrets:
            kept = kept.replace(secret, MASK.encode())
        if (excess := len(kept) - HEAD_BYTES - TAIL_BYTES) > 0:
            kept = kept[:HEAD_BYTES] + kept[-TAIL_BYTES:]
            self._dropped += excess
        self._kept = kept

    def __str__(self) -> str:
        gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        text = self._kept[:HEAD_BYTES] + gap + self._kept[HEAD_BYTES:]
        return TERMINAL_CODES.sub("", text.decode(errors="replace"))


@dataclass(frozen=True)
class CommandResult:
    """`exit_code` is None for a command that had to be stopped."""

    command: str
    exit_code: int | None
    output: str
    seconds: float
    passed: bool

    @property
    def summary(self) -> str:
        if self.exit_code is None:
            return f"`{self.command}` was stopped after {self.seconds:.0f} s."
        ending = f"`{self.command}` exited with status {self.exit_code}."
        if self.exit_code != NOT_FOUND:
            return ending
        return (
            f"{ending} A program was not found. If it is installed, put it on PATH, or name its "
            f"folder in {FURTHER_PATHS}."
        )


class RunningCommand:
    def __init__(self, process: subprocess.Popen[bytes], output: Output) -> None:
        assert process.stdout is not None
        self._pipe = process.stdout
        self.process = process
        self.output = output

    def wait(self, seconds: float, until: Callable[[], bool]) -> bool:
        """Collect output until the command ends or the time is up. True if `until` came first."""
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            if until():
                return True
            if not self._collect():
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(POLL_SECONDS)
        return False

    def end(self) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS, when only zombies are left
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        deadline = time.monotonic() + DRAIN_SECONDS  # a detached child may hold the pipe open
        while self._collect() and time.monotonic() < deadline:
            pass

    def _collect(self) -> bool:
        """False at the end of the output."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._pipe, selectors.EVENT_READ)
            if not selector.select(POLL_SECONDS):
                return True
        if chunk := os.read(self._pipe.fileno(), 1 << 16):
            self.output.add(chunk)
        return bool(chunk)


class Workspace:
    """Its database, if it needs one, runs for as long as its `with` block."""

    def __init__(
        self,
        folder: Path,
        store: Store,
        commit: str,
        start_in: str,
        needs: Needs,
        request: Mapping[str, Any],
        interrupted: Callable[[], bool],
    ) -> None:
        self.folder = folder
        self.checkout = folder / "checkout"
        self._start_in = self.checkout / start_in
        self.brief = folder / "brief.md"
        for name in ("home", "tmp", "agent", "languages", "database"):
            (folder / name).mkdir(parents=True)
        store.check_out(commit, self.checkout)
        if not self._start_in.is_dir():
            raise RunnerError("folder_missing", f"The checkout has no folder {start_in}.")
        given = [
            request.get(group, {}) for group in ("implementerVariables", "validationVariables")
        ]
        self._secrets = [value for variables in given for value in variables.values()]
        self._interrupted = interrupted

        path = request.get("validationVariables", {}).get("PATH") or self._environment()["PATH"]
        programs = link_languages(needs.languages, folder / "languages", path)
        self._needs, self._services = needs, ExitStack()
        self._provided: dict[str, str] = {}
        self._database: Postgres | None = None
        if needs.database_variable:
            self._database = Postgres(find_postgres(path), folder / "database")
            programs.append(self._database.programs)

        chosen = {"PATH": os.pathsep.join(map(str, programs))}
        toolchains = Toolchains([os.environ, *given, chosen])
        toolchains.populate_home(folder / "home")
        self._sandbox: list[str] = []
        self._refusal: RunnerError | None = None
        try:
            self._sandbox = sandbox(folder, toolchains, request.get("hide", ()))
        except RunnerError as failure:
            if request.get("allowUnsandboxed") is not True:
                cause = f"No command was run, as there is no sandbox: {failure.message}."
                advice = how_to_allow(request.get("target") or "NAME")
                self._refusal = RunnerError(failure.code, f"{cause} {advice}")

    def __enter__(self) -> Self:
        if database := self._database:
            self._provided = database.variables(self._needs.database_variable)
            with ExitStack() as starting:
                server = starting.enter_context(self.start(database.command, {}))
                server.wait(START_SECONDS, lambda: self._interrupted() or database.is_ready())
                if not database.is_ready():
                    said = " ".join(f"{server.output} {database.log}".split())[-500:]
                    raise RunnerError("database_failed", f"PostgreSQL did not start: {said}")
                self._services = starting.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._services.close()

    @property
    def sandboxed(self) -> bool:
        return bool(self._sandbox)

    def run(
        self, command: str, variables: Mapping[str, str], seconds: float, stdin: Path | None = None
    ) -> CommandResult:
        started = time.monotonic()
        with self.start(command, variables, stdin) as running:
            running.wait(seconds, until=self._interrupted)
            code = running.process.poll()
        elapsed = round(time.monotonic() - started, 2)
        return CommandResult(command, code, str(running.output), elapsed, passed=code == 0)

    @contextmanager
    def start(
        self, command: str, variables: Mapping[str, str], stdin: Path | None = None
    ) -> Iterator[RunningCommand]:
        """Whatever the command starts ends with the block."""
        if self._refusal:
            raise self._refusal
        environment = {**self._environment(), **variables, **self._provided}
        if self._needs.languages:
            environment["PATH"] = f"{self.folder / 'languages'}{os.pathsep}{environment['PATH']}"
        with (
            (stdin or Path(os.devnull)).open("rb") as source,
            subprocess.Popen(
                [*self._sandbox, "/bin/sh", "-c", command],
                cwd=self._start_in,
                env=environment,
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            ) as process,
        ):
            running = RunningCommand(process, Output(self._secrets))
            try:
                yield running
            finally:
                running.end()

    def _environment(self) -> dict[str, str]:
        return {
            "LANG": "C.UTF-8",
            **{name: os.environ[name] for name in INHERITED if name in os.environ},
            "PATH": os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)]),
            "HOME": str(self.folder / "home"),
            "TMPDIR": str(self.folder / "tmp"),
            "CI": "true",
            "NO_COLOR": "1",
        }
