"""A git repository on this machine: a bare one, or a clone in which somebody is working."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from darwin_site.errors import Refusal
from mutations.delivery.forges.working_trees import fast_forward, working_tree_of
from mutations.targets.git import Repository, refusing
from mutations.targets.runner.store import AUTHOR, Store, scratch_folder

BRANCH_PREFIX = "darwin/"
TRAILER = "Darwin-Release"


class LocalForge:
    def __init__(self, path: Path | str, *, author: tuple[str, str] = AUTHOR) -> None:
        self._repository = Repository(path)
        self._git = self._repository.git
        self._author = author

    @refusing()
    def publish(self, branch: str, base: str, patch: str, message: str) -> str:
        ref = f"refs/heads/{branch}"
        if (
            not branch.startswith(BRANCH_PREFIX)
            or self._git.attempt("check-ref-format", ref).returncode
        ):
            raise Refusal("invalid_branch", f"{branch!r} is not a branch under {BRANCH_PREFIX}.")
        base = self._repository.resolve(base)
        with self._turn(), self._store() as store:
            tree = store.apply(patch, base)
            if tree == store.tree(base):
                raise Refusal("empty_patch", "The patch changes nothing.")
            if existing := self._repository.find(ref):
                since = self._git.text("rev-list", "--first-parent", f"{base}..{existing}", "--")
                if since and store.tree(first := since.split()[-1]) == tree:
                    return first
                raise Refusal("branch_exists", f"{branch} already holds another change.")
            commit = self._commit(store, tree, base, message)
            self._git.run("update-ref", ref, commit, "")
            return commit

    def head(self, branch: str) -> str:
        return self._repository.tip(branch)

    @refusing()
    def delete_branch(self, branch: str, expected_head: str) -> None:
        if not working_tree_of(self._git, branch):
            self._git.attempt("update-ref", "-d", f"refs/heads/{branch}", expected_head)

    @refusing()
    def squash_merge(
        self,
        branch: str,
        expected_head: str,
        expected_base: str,
        into: str,
        message: str,
        marker: str,
    ) -> str:
        if not (marker.strip() and marker.isprintable()):
            raise Refusal("invalid_marker", "A release's marker is one line of text.")
        trailer = f"{TRAILER}: {marker.strip()}"
        with self._turn(), self._store() as store:
            if merged := self._find_release(into, trailer):
                return merged
            self._require_unmoved(branch, expected_head, into, expected_base)
            tree = store.merge(expected_head, expected_base)
            if tree == store.tree(expected_base):
                raise Refusal("nothing_to_merge", f"{into} already has all that {branch} changes.")
            commit = self._commit(store, tree, expected_base, f"{message.strip()}\n\n{trailer}")
            try:
                if working_tree := working_tree_of(self._git, into):
                    self._require_unmoved(branch, expected_head, into, expected_base)
                    fast_forward(working_tree, expected_base, commit)
                else:
                    self._swap(branch, expected_head, into, expected_base, commit)
            except Refusal:
                self._require_unmoved(branch, expected_head, into, expected_base)
                raise
            return commit

    def _require_unmoved(self, branch: str, head: str, into: str, base: str) -> None:
        if (found := self.head(branch)) != head:
            raise Refusal(
                "head_moved",
                f"{branch} is now at {found[:12]}, but {head[:12]} was reviewed. Review it again.",
            )
        if (found := self.head(into)) != base:
            raise Refusal(
                "base_moved",
                f"{into} is now at {found[:12]}, but the change was validated on {base[:12]}.",
            )

    @refusing()
    def _swap(self, branch: str, head: str, into: str, base: str, commit: str) -> None:
        """One transaction, which fails if either branch has moved."""
        steps = f"verify refs/heads/{branch} {head}\nupdate refs/heads/{into} {commit} {base}\n"
        self._git.run("update-ref", "--stdin", stdin=steps.encode())

    def _find_release(self, into: str, trailer: str) -> str | None:
        search = ("--reverse", "--fixed-strings", f"--grep={trailer}", self.head(into), "--")
        for sha in self._git.text("rev-list", *search).split():
            # Only the last line counts: the rest of a message is anybody's text.
            if self._git.text("cat-file", "commit", sha).endswith(f"\n{trailer}"):
                return sha
        return None

    def _commit(self, store: Store, tree: str, parent: str, message: str) -> str:
        commit = store.commit(tree, parent, message, self._author)
        wanted = f"{commit}\n^{parent}\n".encode()
        pack = store.git.run("pack-objects", "--revs", "--stdout", stdin=wanted)
        self._git.run("unpack-objects", stdin=pack)
        return commit

    @contextmanager
    def _store(self) -> Iterator[Store]:
        with scratch_folder() as scratch:
            yield Store(self._repository.path, scratch)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Darwin's own writers take turns, so the second of two finds what the first did."""
        folder = os.open(self._repository.path, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)
