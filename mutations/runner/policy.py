"""What a manifest and a contract allow: the paths that their patterns cover, and their limits."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Self

from .errors import RunnerError, format_paths
from .git import SUBMODULE, SYMLINK, Change, Git, Store
from .signing import sha256

CONTRACT_FILE = "darwin.target.json"
ALWAYS_PROTECTED = (f"**/{CONTRACT_FILE}", ".darwin", ".github", ".gitea", ".forgejo")

MANIFEST_FORMAT = 1


def within(folder: str, path: str) -> str:
    """A path or pattern of a monorepo's `folder`, as seen from the top of the repository."""
    return f"{folder}/{path}" if folder else path


def fold(path: str) -> str:
    """The form in which two paths are equal if a macOS disk takes them for the same file."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", path).casefold())


def matches(pattern: str, path: str) -> bool:
    """`*` and `?` match within one name, and `**` matches any number of folders.

    Everything else is literal, brackets included, because frameworks use them in file names. A
    pattern without wildcards, or one that ends in a slash, covers a folder's contents.
    """
    if pattern.endswith("/") or not {"*", "?"} & set(pattern):
        pattern = f"{pattern.rstrip('/')}/**"
    names = path.split("/")
    consumed = {0}
    for part in pattern.replace("[", "[[]").split("/"):
        if part == "**":
            consumed = set(range(min(consumed), len(names) + 1))
        else:
            consumed = {n + 1 for n in consumed if n < len(names) and fnmatchcase(names[n], part)}
        if not consumed:
            return False
    return len(names) in consumed


@dataclass(frozen=True)
class PathRules:
    """Doubt goes against a change: the allow-list is read narrowly and the deny-list widely."""

    allowed: Sequence[str]
    protected: Sequence[str]

    def protects(self, path: str) -> bool:
        folded = fold(path)
        return any(
            matches(f"{fold(pattern)}/", folded) for pattern in (*ALWAYS_PROTECTED, *self.protected)
        )

    def allows(self, path: str) -> bool:
        return any(matches(pattern, path) for pattern in self.allowed) and not self.protects(path)


@dataclass(frozen=True)
class ChangePolicy:
    paths: PathRules
    maximum_files: int
    maximum_lines: int

    def enforce_on_rollback(self, changes: Sequence[Change]) -> None:
        """A rollback restores what was there, so it is held only to the deny-list."""
        if not changes:
            raise RunnerError("empty_patch", "Nothing was changed.")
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
            raise RunnerError(
                "too_many_files",
                f"The change touches {len(changes):,} files; the limit is {self.maximum_files:,}.",
            )
        if (lines := sum(change.added + change.removed for change in changes)) > self.maximum_lines:
            raise RunnerError(
                "too_many_lines",
                f"The change touches {lines:,} lines; the limit is {self.maximum_lines:,}.",
            )


@dataclass(frozen=True)
class Needs:
    """What a contract's commands are given, beside their checkout."""

    languages: dict[str, str]
    database_variable: str
    """The variable for a throwaway database's address. Empty if none is wanted."""

    @classmethod
    def read(cls, document: dict[str, Any]) -> Self:
        database = document.get("database")
        variable = database.get("variable", "DATABASE_URL") if database else ""
        return cls(document.get("languages", {}), variable)


@dataclass(frozen=True)
class Constraints:
    """What a manifest and a contract both state."""

    target_id: str
    default_branch: str
    policy: ChangePolicy
    setup_commands: list[str]
    validation_commands: list[str]
    needs: Needs

    @classmethod
    def read(
        cls,
        document: dict[str, Any],
        identity: dict[str, Any],
        allowed: list[str],
        folder: str = "",
    ) -> Self:
        limits = document["limits"]
        paths = PathRules(
            [within(folder, pattern) for pattern in allowed],
            [within(folder, pattern) for pattern in document.get("protectedPaths", [])],
        )
        return cls(
            identity["targetId"],
            identity["defaultBranch"],
            ChangePolicy(paths, limits["maximumChangedFiles"], limits["maximumChangedLines"]),
            document.get("setupCommands", []),
            document["validationCommands"],
            Needs.read(document),
        )


@dataclass(frozen=True)
class JobSpec:
    """A manifest that was checked against its hash and the contract at `base`."""

    base: str
    folder: str
    brief: str
    manifest: Constraints
    contract: Constraints


def verify(repository: Git, text: str, expected_hash: str, onto: str | None) -> JobSpec:
    """`onto` replaces the manifest's base, for a change that meets a branch which has moved."""
    if sha256(text.encode()) != expected_hash:
        raise RunnerError(
            "manifest_hash_mismatch", "The manifest is not the one that was approved."
        )
    try:
        document = _require_known_format(json.loads(text))
        manifest = Constraints.read(document, document["repository"], document["allowedPaths"])
        approved_base, brief = document["baseSha"], document["brief"]
        folder = document["repository"].get("folder", "")
    except (ValueError, KeyError, TypeError) as error:
        raise RunnerError("invalid_manifest", f"The manifest cannot be read: {error!r}") from None

    base = exact_commit(repository, onto or approved_base)
    contract = _contract_at(repository, base, folder)
    if contract.target_id != manifest.target_id:
        raise RunnerError(
            "wrong_repository",
            f"The manifest is for {manifest.target_id}; this repository is {contract.target_id}.",
        )
    tip = repository.find_commit(f"refs/heads/{manifest.default_branch}")
    if not (tip and repository.is_ancestor(base, tip)):
        raise RunnerError(
            "wrong_base", f"{base[:12]} is not on the branch {manifest.default_branch}."
        )
    if base == approved_base and (
        manifest.setup_commands != contract.setup_commands
        or manifest.validation_commands != contract.validation_commands
    ):
        raise RunnerError("invalid_manifest", "The manifest's commands are not those of its base.")
    return JobSpec(base, folder, brief, manifest, contract)


def enforce(
    spec: JobSpec, store: Store, tree: str, changes: Sequence[Change], *, rollback: bool
) -> None:
    """Refuse `changes`, which turn the base into `tree`, unless `spec` allows them."""
    # The manifest may be narrower than the contract, and a newer contract than the manifest.
    policies = (spec.manifest.policy, spec.contract.policy)
    for policy in policies:
        policy.enforce_on_rollback(changes)
    if not rollback:
        for policy in policies:
            policy.enforce(changes)
        _refuse_lookalikes(changes, store.git.records("ls-tree", "-rtz", "--name-only", tree))


def exact_commit(repository: Git, sha: str) -> str:
    if repository.find_commit(sha) != sha:
        raise RunnerError(
            "unknown_commit", f"The repository has no commit whose SHA is {sha[:80]!r}."
        )
    return sha


def _require_known_format(document: dict[str, Any]) -> dict[str, Any]:
    """A repository keeps its copy of the runner for years. It must not skip a newer rule."""
    if document["formatVersion"] != MANIFEST_FORMAT:
        raise RunnerError(
            "runner_outdated",
            "This runner does not know the manifest's format. Run `darwin init`, and commit.",
        )
    return document


def _contract_at(repository: Git, sha: str, folder: str) -> Constraints:
    path = within(folder, CONTRACT_FILE)
    try:
        document = json.loads(repository.run("cat-file", "blob", f"{sha}:{path}"))
        return Constraints.read(document, document, document["mutablePaths"], folder)
    except (RunnerError, ValueError, KeyError, TypeError) as error:
        raise RunnerError(
            "invalid_contract", f"{path} cannot be read at {sha[:12]}: {error!r}"
        ) from None


def _refuse_lookalikes(changes: Sequence[Change], tree: Iterable[str]) -> None:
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
        raise RunnerError(code, f"{cause}: {format_paths(offending)}.")
