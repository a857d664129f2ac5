"""The runner as a child process on this machine: its request, its events and its result."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from darwin_site.environment import data_folders
from darwin_site.lib.subprocesses import Child, Deadline, DeadlinePassed
from mutations import runner
from mutations.runner import git, languages, toolchains, workspace
from mutations.runner.git import scratch_folder
from mutations.runner.job import COMMAND_SECONDS, IMPLEMENTER_SECONDS
from mutations.runner.workspace import Output
from mutations.targets.models import Target

GRACE_SECONDS = 10

RUN_SECONDS = 3_600


@dataclass(frozen=True, kw_only=True)
class Confinement:
    """Commands see the system and their toolchains, but nothing in `hide`.

    Where no sandbox works they run only if `allow_unsandboxed`. The refusal names `target`.
    """

    hide: Sequence[Path] = ()
    allow_unsandboxed: bool = False
    target: str = ""

    def permission(self) -> dict[str, Any]:
        """The part that holds on another machine too."""
        return {"allowUnsandboxed": self.allow_unsandboxed, "target": self.target}

    def as_json(self) -> dict[str, Any]:
        return {"hide": list(map(str, self.hide)), **self.permission()}


def confinement_of(target: Target) -> Confinement:
    return Confinement(
        hide=data_folders(), allow_unsandboxed=target.allow_unsandboxed, target=target.slug
    )


@dataclass(frozen=True)
class CommandSource:
    """A shell command that edits a checkout of `onto`, which by default is the manifest's base."""

    command: str
    onto: str = ""


@dataclass(frozen=True)
class AgentSource:
    """One of `agents.READY`. Its key, model and address are among the implementer's variables."""

    agent: str
    onto: str = ""


@dataclass(frozen=True)
class PatchSource:
    """A person's patch against `onto`, which by default is the manifest's base."""

    patch: str
    onto: str = ""


@dataclass(frozen=True)
class RevertSource:
    """The inverse of a released `commit`, or of `since..commit`, made on the commit `onto`."""

    commit: str
    onto: str
    since: str = ""


@dataclass(frozen=True)
class MergeSource:
    """An existing `head`, as it would be once merged into the default branch's commit `onto`."""

    head: str
    onto: str
    rollback: bool = False


Source = CommandSource | AgentSource | PatchSource | RevertSource | MergeSource


@dataclass(frozen=True)
class Revision:
    """The previous round, for a command or an agent to carry on from.

    The checkout starts with `patch` applied. The brief gains the reviewer's `note`, and the
    `output` of what failed.
    """

    patch: str = ""
    note: str = ""
    output: str = ""


@dataclass(frozen=True, kw_only=True)
class RunnerRequest:
    repository: Path
    manifest: str
    manifest_hash: str
    implementer: Source
    confinement: Confinement
    revision: Revision | None = None
    implementer_variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    validation_variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    seconds: float = RUN_SECONDS
    implementer_seconds: float = IMPLEMENTER_SECONDS
    command_seconds: float = COMMAND_SECONDS


class _Reported(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, frozen=True)


class ReportedFile(_Reported):
    path: str
    status: Literal["added", "modified", "deleted"]
    added: int
    removed: int


class ReportedCheck(_Reported):
    """A set-up or validation command. `exit_code` is None if it had to be stopped."""

    command: str
    exit_code: int | None
    output: str
    seconds: float
    passed: bool


class RunnerResult(_Reported):
    """Whatever was produced, also when the run failed. `patch` applies to `base_sha`."""

    ok: bool = False
    code: str = ""
    message: str = ""
    base_sha: str = ""
    patch: str = ""
    files: list[ReportedFile] = []
    checks: list[ReportedCheck] = []
    report: str = ""
    sandboxed: bool = False


class RunnerProcess:
    def __init__(self, request: dict[str, Any], *, pass_fds: Sequence[int] = ()) -> None:
        names = {*git.INHERITED, *git.PERSONAL, *workspace.INHERITED}
        names |= {*toolchains.VARIABLES, *languages.VARIABLES}
        self.process = Child(
            [sys.executable, "-I", "-B", str(Path(runner.__file__).parent), "-"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={name: value for name, value in os.environ.items() if name in names},
            pass_fds=pass_fds,
        )
        assert self.process.stdin is not None
        self._stray = Output()
        # The request holds secrets, so it is never a file or an argument.
        with suppress(BrokenPipeError), self.process.stdin as stdin:
            stdin.write(json.dumps({**request, "supervisor": os.getpid()}).encode())

    @property
    def stray_output(self) -> str:
        """Whatever the runner printed that was no event, such as a traceback."""
        return str(self._stray)[-2_000:].strip()

    def events(
        self, seconds: float, pulse: Callable[[], None] = lambda: None
    ) -> Iterator[dict[str, Any]]:
        """Events until the runner ends, or `DeadlinePassed` after `seconds`."""
        deadline = Deadline(seconds, pulse)
        while line := self.process.read_line(deadline):
            if line.startswith(b'{"'):
                yield json.loads(line)
            else:
                self._stray.add(line)

    def stop(self) -> list[dict[str, Any]]:
        """End the runner, first giving it time to end its commands. Returns its last events."""
        events = []
        with self.process, suppress(DeadlinePassed):
            self.process.terminate()
            for event in self.events(GRACE_SECONDS):
                events.append(event)
        return events

    def reap(self) -> None:
        assert self.process.stdout is not None
        self.process.stdout.close()
        self.process.wait()


def run(
    request: RunnerRequest,
    *,
    on_stage: Callable[[str], None],
    pulse: Callable[[], None] = lambda: None,
) -> RunnerResult:
    """`pulse` is called often. A callback cancels the run by raising an exception."""
    latest: dict[str, Any] = {}
    late = False
    with scratch_folder() as folder:
        runner = RunnerProcess(_as_json(request, folder))
        try:
            for event in runner.events(request.seconds, pulse):
                latest |= event
                if "stage" in event:
                    on_stage(event["stage"])
        except DeadlinePassed:
            late = True
        finally:
            for event in runner.stop():
                latest |= event

    result = RunnerResult.model_validate(latest.get("result", {}))
    if result.ok or (result.code and not late):
        return result
    if late:
        code, message = "timeout", f"The run was stopped at its limit of {request.seconds:g} s."
    else:
        code, message = "runner_crashed", f"The runner ended unexpectedly. {runner.stray_output}"
    return result.model_copy(update={"code": code, "message": message.strip()})


def _as_json(request: RunnerRequest, folder: Path) -> dict[str, Any]:
    return {
        "repository": str(request.repository),
        "manifest": request.manifest,
        "manifestHash": request.manifest_hash,
        "implementer": asdict(request.implementer),
        "revision": request.revision and asdict(request.revision),
        "folder": str(folder),
        **request.confinement.as_json(),
        "implementerVariables": dict(request.implementer_variables),
        "validationVariables": dict(request.validation_variables),
        "implementerSeconds": request.implementer_seconds,
        "commandSeconds": request.command_seconds,
    }
