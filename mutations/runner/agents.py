"""The coding agents that Darwin knows how to run, by the name of their program."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from . import claude, codex
from .errors import RunnerError
from .workspace import CommandResult, Workspace

Implementer = Callable[[Workspace, Mapping[str, str], float], CommandResult]


@dataclass(frozen=True)
class Agent:
    """`key`, `address` and `model` name its variables."""

    program: str
    name: str
    install: str
    key: str
    address: str
    model: str
    implement: Implementer

    def require(self, variables: Mapping[str, str]) -> None:
        """Said before set-up, which can take minutes."""
        if shutil.which(self.program) is None:
            message = f"{self.name} is not on PATH. Install it with `{self.install}`."
            raise RunnerError(f"{self.program}_missing", message)
        if not (variables.get(self.key) or variables.get(self.address)):
            message = f"{self.name} needs {self.key} among the implementer's variables."
            raise RunnerError(f"{self.program}_key_missing", message)


READY = {
    program: Agent(program, name, own.INSTALL, own.KEY, own.ADDRESS, own.MODEL, own.implement)
    for program, name, own in [("codex", "Codex", codex), ("claude", "Claude Code", claude)]
}
