"""A git repository on this machine: a bare one, or a clone in which somebody is working.

It has no pull requests of its own. A branch stands for one, and deleting the branch closes it.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from darwin_site.errors import Refusal
from mutations.delivery.forges.base import TRAILER, HostPreview, Proposal, PullRequest, Requirement
from mutations.delivery.forges.commits import add_commit, round_commit, store_for
from mutations.runner.errors import RunnerError, format_paths
from mutations.runner.git import AUTHOR, Git, error_text
from mutations.targets.repository import Repository, as_refusal

# Each overrides a default, or a setting of the owner's, that would do more than fast-forward.
ONLY_FORWARD = (
    "--ff-only",
    "--no-autostash",
    "--no-overwrite-ignore",
    "--no-squash",
    "--no-verify-signatures",
)


MAX_SQUASH_CANDIDATES = 10


class LocalForge:
    def __init__(self, path: Path | str, *, author: tuple[str, str] | None = None) -> None:
        self._repository = Repository(path)
        self._git = self._repository.git
        self._author = author or AUTHOR

    def fetch(self) -> None:
        """The repository is the forge, so it is never behind."""

    def head(self, branch: str) -> str:
        return self._repository.tip(branch)

    @as_refusal()
    def publish(self, branch: str, base: str, patch: str, message: str, after: str = "") -> str:
        ref = f"refs/heads/{branch}"
        with self._lock():
            tip = self._repository.find(ref)
            head = round_commit(self._repository, branch, base, patch, message, after, self._author)
            if tip and self._repository.is_ancestor(head, tip):
                return head
            if tip and (working_tree := _working_tree_of(self._git, branch)):
                _fast_forward(working_tree, after, head)
            else:
                self._git.run("update-ref", ref, head, after if tip else "")
            return head

    def open_pull_request(self, proposal: Proposal, title: str, body: str) -> PullRequest:
        return self.pull_request(proposal)

    @as_refusal()
    def pull_request(self, proposal: Proposal) -> PullRequest:
        tip = self._repository.find(f"refs/heads/{proposal.branch}")
        if commit := self._find_release(proposal):
            return PullRequest("merged", proposal.head, proposal.into, merge_commit=commit)
        for head in dict.fromkeys(filter(None, (tip, self._repository.find(proposal.head)))):
            if commit := self._find_merge_by_hand(proposal, head):
                who = self._git.text("show", "--no-patch", "--format=%cn", commit, "--")
                return PullRequest("merged", head, proposal.into, merge_commit=commit, ended_by=who)
        return PullRequest("open" if tip else "closed", tip or proposal.head, proposal.into)

    @as_refusal()
    def changed_files(self, proposal: Proposal) -> list[str]:
        fork = self._git.text("merge-base", self.head(proposal.into), proposal.head)
        return self._git.changed_paths(fork, proposal.head)

    def requirements(self, proposal: Proposal) -> list[Requirement]:
        return []

    def queue_validates(self, proposal: Proposal) -> bool:
        return False

    def preview(self, head: str) -> HostPreview | None:
        return None

    def close(self, proposal: Proposal, comment: str) -> None:
        """The branch stays, as it may hold a colleague's work."""

    @as_refusal()
    def squash_merge(self, proposal: Proposal, message: str) -> str:
        base, into = proposal.base, proposal.into
        with self._lock(), store_for(self._repository) as store:
            if merged := self._find_release(proposal):
                return merged
            self._require_unmoved(proposal)
            tree = store.merge(proposal.head, base)
            if tree == store.tree(base):
                raise Refusal("merge_refused", f"{into} has all that {proposal.branch} changes.")
            message = f"{message.strip()}\n\n{TRAILER}: {proposal.marker}"
            commit = add_commit(self._repository, store, tree, [base], message, self._author)
            try:
                if working_tree := _working_tree_of(self._git, into):
                    self._require_unmoved(proposal)
                    _fast_forward(working_tree, base, commit)
                else:
                    self._swap(proposal, commit)
            except Refusal:
                self._require_unmoved(proposal)
                raise
            return commit

    @as_refusal()
    def delete_branch(self, branch: str, expected_head: str) -> None:
        if not _working_tree_of(self._git, branch):
            self._git.attempt("update-ref", "-d", f"refs/heads/{branch}", expected_head)

    def _require_unmoved(self, proposal: Proposal) -> None:
        if (found := self.head(proposal.branch)) != proposal.head:
            raise Refusal(
                "head_moved",
                f"{proposal.branch} is now at {found[:12]}, but {proposal.head[:12]} was reviewed.",
            )
        if (found := self.head(proposal.into)) != proposal.base:
            raise Refusal(
                "base_moved",
                f"{proposal.into} is now at {found[:12]}, but the change was validated on "
                f"{proposal.base[:12]}.",
            )

    @as_refusal()
    def _swap(self, proposal: Proposal, commit: str) -> None:
        """One transaction, which fails if either branch has moved."""
        steps = (
            f"verify refs/heads/{proposal.branch} {proposal.head}\n"
            f"update refs/heads/{proposal.into} {commit} {proposal.base}\n"
        )
        self._git.run("update-ref", "--stdin", stdin=steps.encode())

    def _find_release(self, proposal: Proposal) -> str | None:
        trailer = f"{TRAILER}: {proposal.marker}"
        search = ("--reverse", "--fixed-strings", f"--grep={trailer}", self.head(proposal.into))
        for sha in self._git.text("rev-list", *search, "--").split():
            # Only the last line counts: the rest of a message is anybody's text.
            if self._git.text("cat-file", "commit", sha).endswith(f"\n{trailer}"):
                return sha
        return None

    def _find_merge_by_hand(self, proposal: Proposal, head: str) -> str | None:
        """The first commit of the default branch that holds `head`, merged or squashed."""
        tip = self.head(proposal.into)
        if tip == proposal.base or self._repository.is_ancestor(head, proposal.base):
            return None
        since = ("rev-list", "--first-parent", "--reverse", f"{proposal.base}..{tip}", "--")
        if self._repository.is_ancestor(head, tip):
            commits = self._git.text(*since).split()
            return next(sha for sha in commits if self._repository.is_ancestor(head, sha))
        if not (fork := self._git.text("merge-base", tip, head, accept=(0, 1))):
            return None
        paths = self._git.changed_paths(fork, head)
        if not (touching := paths and self._git.text(*since, *paths).split()):
            return None
        with store_for(self._repository) as store:
            for sha in touching[:MAX_SQUASH_CANDIDATES]:
                with suppress(RunnerError):  # a conflict, so this commit is another change
                    if store.merge(head, sha) == store.tree(sha):
                        return sha
        return None

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """Darwin's own writers take turns, so the second of two finds what the first did."""
        folder = os.open(self._repository.path, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)


def _working_tree_of(repository: Git, branch: str) -> Git | None:
    ref = f"refs/heads/{branch}"
    for entry in repository.text("worktree", "list", "--porcelain").split("\n\n"):
        first, *facts = entry.split("\n")
        tree = Git(Path(first.removeprefix("worktree ")), personal=True)
        if not tree.folder.is_dir():
            continue
        if f"branch {ref}" in facts:
            return tree
        if "detached" in facts and _is_rebasing(tree, ref):
            raise _busy(tree, f"{branch} is being rebased there. Finish the rebase")
    return None


def _fast_forward(tree: Git, old: str, new: str) -> None:
    """Move a branch that somebody has checked out, without touching their uncommitted work."""
    changed = tree.changed_paths(old, new)
    # Git itself would quietly bring back a file that its owner has deleted.
    if deleted := sorted(set(changed) & set(tree.records("ls-files", "-z", "--deleted"))):
        raise _busy(tree, f"It has deleted {format_paths(deleted)}. Commit or undo that")
    if (done := tree.attempt("merge", *ONLY_FORWARD, new)).returncode:
        raise _busy(tree, f"Git says: {error_text(done)} Commit or stash that work")


def _is_rebasing(tree: Git, ref: str) -> bool:
    state = Path(tree.text("rev-parse", "--absolute-git-dir"))
    return any(file.read_text().strip() == ref for file in state.glob("rebase-*/head-name"))


def _busy(tree: Git, cause: str) -> Refusal:
    return Refusal(
        "working_tree_busy",
        f"The release would disturb work in {tree.folder}. {cause}, then release again.",
    )
