"""The git program, with a time limit, no prompts and no hooks."""

import os
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .failure import Failure

SECONDS = 120
SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "i18n.logOutputEncoding": "UTF-8",
}
INHERITED = ("PATH", "TMPDIR", "DEVELOPER_DIR")
PERSONAL = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")


@dataclass(frozen=True)
class Git:
    """Runs git in `folder`.

    Only a `personal` one reads the user's configuration. Their own repository needs it, for
    `safe.directory` and for the filters of their working tree.
    """

    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    personal: bool = False

    def attempt(self, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        settings = [word for item in SETTINGS.items() for word in ("-c", "=".join(item))]
        try:
            return subprocess.run(
                ["git", "-C", str(self.folder), *settings, *arguments],
                input=stdin,
                capture_output=True,
                env=self._environment(),
                timeout=SECONDS,
            )
        except FileNotFoundError:
            raise Failure("git_missing", "git is not installed, or not on PATH.") from None
        except subprocess.TimeoutExpired:
            raise Failure("git_timeout", f"A git command took over {SECONDS} s.") from None

    def run(self, *arguments: str, stdin: bytes = b"", accept: Collection[int] = (0,)) -> bytes:
        done = self.attempt(*arguments, stdin=stdin)
        if done.returncode not in accept:
            raise Failure("git_failed", f"git failed: {complaint(done)}")
        return done.stdout

    def text(self, *arguments: str, stdin: bytes = b"", accept: Collection[int] = (0,)) -> str:
        return self.run(*arguments, stdin=stdin, accept=accept).decode(errors="replace").strip()

    def records(self, *arguments: str, accept: Collection[int] = (0,)) -> list[str]:
        """The output of a command that was given `-z`, in which paths are never quoted."""
        output = self.run(*arguments, accept=accept)
        return output.decode(errors="backslashreplace").split("\0")[:-1]

    def find_commit(self, ref: str) -> str | None:
        if not ref.isprintable():
            return None
        query = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        return self.text(*query, accept=(0, 1)) or None

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return not self.text("rev-list", "-1", ancestor, f"^{descendant}", "--")

    def _environment(self) -> dict[str, str]:
        names = INHERITED + PERSONAL if self.personal else INHERITED
        return {
            **{name: os.environ[name] for name in names if name in os.environ},
            **({} if self.personal else {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}),
            # A folder that is no repository must not be taken for the one around it.
            "GIT_CEILING_DIRECTORIES": str(self.folder.resolve().parent),
            "GIT_LITERAL_PATHSPECS": "1",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
            **self.variables,
        }


def complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    """What git said, as one line."""
    return " ".join((done.stderr or done.stdout).decode(errors="replace").split())[:1000]
