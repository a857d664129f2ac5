"""What an application's folder holds, as far as git would commit it."""

import json
import tomllib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from darwin_site.errors import Refusal
from darwin_site.lib.files.text import decode
from mutations.runner.git import Git
from mutations.runner.policy import matches
from mutations.targets.repository import as_refusal

MAX_FILES = 200_000
MAX_FILE_BYTES = 1_000_000
NOT_SOURCE = {"node_modules", "bower_components", ".venv", "venv", "__pycache__", ".darwin"}

UNSHIPPED = ("test", "tests", "__tests__", "spec", "e2e", "cypress", "playwright", "docs", "vendor")


class Project:
    """`folder` is the application's place in the working tree at `top`: "" for all of it."""

    def __init__(self, top: Path, folder: str = "") -> None:
        self.top, self.folder, self.path = top, folder, top / folder
        self.git = Git(top, personal=True)

    @classmethod
    def at(cls, path: Path) -> "Project":
        path = path.resolve()
        if not path.is_dir():
            raise Refusal("no_such_folder", f"{path} is not a folder.")
        top = next((above for above in (path, *path.parents) if (above / ".git").exists()), None)
        if top is None:
            raise Refusal(
                "not_a_repository", f"{path} is not in a git repository. Run `git init` first."
            )
        return cls(top, "/".join(path.relative_to(top).parts))

    @cached_property
    def files(self) -> list[str]:
        """Paths from the application's folder, committed or not, without ignored ones."""
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        with as_refusal():
            found = self.git.records(*listing, "--", self.folder or ".")
        paths = {path.removeprefix(f"{self.folder}/") for path in found[:MAX_FILES]}
        return sorted(
            path for path in paths if path.isprintable() and NOT_SOURCE.isdisjoint(path.split("/"))
        )

    @cached_property
    def default_branch(self) -> str:
        with as_refusal():
            remote = self.git.symbolic_ref("refs/remotes/origin/HEAD", "refs/remotes/origin/")
            current = self.git.symbolic_ref("HEAD", "refs/heads/")
            usual = (name for name in ("main", "master") if self.git.find_commit(f"heads/{name}"))
            return remote or next(usual, "") or current or "main"

    @property
    def origin(self) -> str:
        with as_refusal():
            return self.git.text("config", "--get", "remote.origin.url", accept=(0, 1))

    def has(self, *names: str) -> bool:
        return any((self.path / name).exists() for name in names)

    def above(self, name: str) -> str | None:
        """The way up to the nearest folder with `name`, where a workspace keeps its lock file."""
        ways = ("../" * depth for depth in range(len(Path(self.folder).parts) + 1))
        return next((way for way in ways if (self.path / way / name).is_file()), None)

    def matching(self, *patterns: str) -> list[str]:
        return [path for path in self.files if any(matches(one, path) for one in patterns)]

    def named(self, *endings: str) -> list[str]:
        """Files whose path ends with one of `endings`, the shallowest first."""
        return shallowest(path for path in self.files if f"/{path}".endswith(endings))

    def text(self, name: str) -> str:
        """Nothing for a file that is missing, too large, or not a plain one."""
        file = self.path / name
        try:
            if not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
                return ""
            return decode(file.read_bytes())
        except (OSError, Refusal):
            return ""

    def document(self, name: str) -> dict[str, Any]:
        """A JSON or TOML file. One that is broken is refused, since a draft would mislead."""
        parse = tomllib.loads if name.endswith((".toml", "Pipfile")) else json.loads
        try:
            found = parse(text) if (text := self.text(name)).strip() else {}
        except (ValueError, RecursionError) as error:
            raise Refusal("unreadable_file", f"{name} is not valid: {error}. Mend it.") from None
        return found if isinstance(found, dict) else {}


def table(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    """The object under `keys`, or an empty one."""
    for key in keys:
        document = inner if isinstance(inner := document.get(key), dict) else {}
    return document


def shallowest(paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=lambda path: (path.count("/"), path))
