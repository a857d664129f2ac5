"""Whether a change stays within what a repository allows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .changes import SUBMODULE, SYMLINK, Change
from .failure import Failure, naming
from .paths import PathRules, fold


@dataclass(frozen=True)
class Policy:
    paths: PathRules
    maximum_files: int
    maximum_lines: int

    def enforce_on_rollback(self, changes: Sequence[Change]) -> None:
        """A rollback restores what was there, so it is held only to the deny-list."""
        if not changes:
            raise Failure("empty_patch", "Nothing was changed.")
        _refuse(
            "protected_path",
            "The change touches protected paths",
            (change.path for change in changes if self.paths.protects(change.path)),
        )

    def enforce(self, changes: Sequence[Change]) -> None:
        self.enforce_on_rollback(changes)
        _refuse(
            "path_not_allowed",
            "The change touches paths outside mutablePaths",
            (change.path for change in changes if not self.paths.allows(change.path)),
        )
        _refuse(
            "unsafe_path",
            "These names have a backslash or a character that cannot be shown",
            (c.path for c in changes if "\\" in c.path or not c.path.isprintable()),
        )
        _refuse(
            "link_not_allowed",
            "A symbolic link or submodule brings in content that the patch does not show",
            (change.path for change in changes if change.modes[1] in (SYMLINK, SUBMODULE)),
        )
        if len(changes) > self.maximum_files:
            raise Failure(
                "too_many_files",
                f"The change touches {len(changes):,} files; the limit is {self.maximum_files:,}.",
            )
        if (lines := sum(change.added + change.removed for change in changes)) > self.maximum_lines:
            raise Failure(
                "too_many_lines",
                f"The change touches {lines:,} lines; the limit is {self.maximum_lines:,}.",
            )


def refuse_lookalikes(changes: Sequence[Change], tree: Iterable[str]) -> None:
    """`tree` lists the result's files and folders. No new one may be another's twin on macOS."""
    spellings = Counter(map(fold, tree))

    def collides(path: str) -> bool:
        names = fold(path).split("/")
        return any(spellings["/".join(names[: n + 1])] > 1 for n in range(len(names)))

    _refuse(
        "unsafe_path",
        "These paths differ from others only in letter case or in the encoding of an accent",
        (change.path for change in changes if change.status == "added" and collides(change.path)),
    )


def _refuse(code: str, cause: str, paths: Iterable[str]) -> None:
    if offending := list(paths):
        raise Failure(code, f"{cause}: {naming(offending)}.")
