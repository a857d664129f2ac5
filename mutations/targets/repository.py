"""Reading a git repository, always at an exact commit and never from its working tree."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from darwin_site.errors import Refusal
from mutations.runner.errors import RunnerError
from mutations.runner.git import Git, error_text
from mutations.runner.policy import CONTRACT_FILE, within
from mutations.targets.rules.contract import MAX_CONTRACT_BYTES, TargetContract, parse_contract

MAX_FILE_BYTES = 1_000_000
MAX_COMMITS = 200
MAX_HEADLINES = 2_000
SHA = re.compile(r"[0-9a-f]{7,64}")


@contextmanager
def as_refusal() -> Iterator[None]:
    """The runner's modules cannot import Darwin, so their failures become refusals here."""
    try:
        yield
    except RunnerError as failure:
        raise Refusal(failure.code, failure.message) from None


@dataclass(frozen=True)
class Commit:
    sha: str
    author: str
    subject: str


@dataclass(frozen=True)
class Headline:
    sha: str
    committed_at: datetime
    subject: str


class Repository:
    """A bare repository, or the top folder of a clone.

    `folder` is where the target lies in a monorepo. Paths here are always from the top.
    """

    @as_refusal()
    def __init__(self, path: Path | str, folder: str = "") -> None:
        self.folder = folder
        self.path = Path(path).resolve()
        self.git = Git(self.path, personal=True)
        self._found: set[str] = set()
        # Every page and job opens one, so git is asked only where the usual files are missing.
        if any(os.access(self.path / name, os.R_OK) for name in (".git/objects", "objects/pack")):
            return
        if (done := self.git.attempt("rev-parse", "--git-dir")).returncode:
            raise Refusal(
                "not_a_repository",
                f"{self.path} is not the top folder of a git repository ({error_text(done)}).",
            )

    @as_refusal()
    def find(self, ref: str) -> str | None:
        """The full SHA of the commit that `ref` names, if there is one."""
        if ref in self._found:  # a SHA, which unlike a branch needs no second look
            return ref
        if sha := self.git.find_commit(ref):
            self._found.add(sha)
        return sha

    def resolve(self, ref: str) -> str:
        if sha := self.find(ref):
            return sha
        raise Refusal("unknown_commit", f"The repository has no commit named {ref[:200]!r}.")

    def tip(self, branch: str) -> str:
        """A branch's newest commit, even where a tag has the same name."""
        if sha := self.find(f"refs/heads/{branch}"):
            return sha
        raise Refusal("unknown_branch", f"The repository has no branch named {branch[:200]!r}.")

    @as_refusal()
    def default_branch(self) -> str:
        """A clone's HEAD is only what its owner has checked out, so it is the last resort."""
        head = self.git.symbolic_ref("HEAD", "refs/heads/")
        usual = [self.git.symbolic_ref("refs/remotes/origin/HEAD", "refs/remotes/origin/")]
        usual += ["main", "master"]
        bare = self.git.text("rev-parse", "--is-bare-repository") == "true"
        for branch in [head, *usual] if bare else [*usual, head]:
            if branch and self.find(f"refs/heads/{branch}"):
                return branch
        raise Refusal("no_default_branch", "The repository has no default branch with a commit.")

    @as_refusal()
    def files(self, sha: str) -> dict[str, int]:
        """The size of each regular file, by path. Symbolic links and submodules are left out."""
        return self._sizes("-r", self.resolve(sha))

    @as_refusal()
    def read(self, sha: str, path: str, *, limit: int = MAX_FILE_BYTES) -> bytes:
        sha = self.resolve(sha)
        size = self._sizes(sha, "--", path).get(path)
        if size is None:
            raise Refusal("file_not_found", f"Commit {sha[:12]} has no file {path}.")
        if size > limit:
            raise Refusal("file_too_large", f"{path} has {size:,} bytes; the limit is {limit:,}.")
        return self.git.run("cat-file", "blob", f"{sha}:{path}")

    @as_refusal()
    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        """Whether `descendant` contains `ancestor`. A commit contains itself."""
        return self.git.is_ancestor(self.resolve(ancestor), self.resolve(descendant))

    @as_refusal()
    def commits_between(self, base: str, head: str, *, limit: int = MAX_COMMITS) -> list[Commit]:
        """The newest `limit` commits that `head` has and `base` lacks, newest first."""
        span = f"{self.resolve(base)}..{self.resolve(head)}"
        layout = "--format=%H%x00%an%x00%s"
        output = self.git.text("rev-list", f"--max-count={limit}", layout, span, "--")
        return [Commit(*line.split("\0")) for line in output.split("\n")[1::2]]

    def headlines(self, shas: Iterable[str]) -> list[Headline]:
        """Of those of `shas`, whole or short, that are commits here."""
        asked = "".join(f"{sha}\n" for sha in shas if SHA.fullmatch(sha)).encode()
        if not asked:
            return []
        return self._headlines("--no-walk", "--ignore-missing", "--stdin", stdin=asked)

    def recent_headlines(self) -> list[Headline]:
        return self._headlines(f"--max-count={MAX_HEADLINES}", "--all")

    @as_refusal()
    def _headlines(self, *arguments: str, stdin: bytes = b"") -> list[Headline]:
        output = self.git.text("rev-list", "--format=%H%x00%ct%x00%s", *arguments, stdin=stdin)
        rows = (line.split("\0", 2) for line in output.split("\n")[1::2])
        return [Headline(sha, _moment(seconds), subject) for sha, seconds, subject in rows]

    def _sizes(self, *arguments: str) -> dict[str, int]:
        entries = (line.split("\t", 1) for line in self.git.records("ls-tree", "-zl", *arguments))
        return {path: int(facts.split()[3]) for facts, path in entries if facts.startswith("100")}


def _moment(seconds: str) -> datetime:
    """A commit may claim any date, or none."""
    return datetime.fromtimestamp(min(int(seconds) if seconds.isdigit() else 0, 2**33), UTC)


def read_contract(repository: Repository, sha: str) -> TargetContract:
    path = within(repository.folder, CONTRACT_FILE)
    try:
        text = repository.read(sha, path, limit=MAX_CONTRACT_BYTES)
    except Refusal as refusal:
        if refusal.code != "file_not_found":
            raise
        raise Refusal(
            "contract_missing", f"{refusal} Draft one with `darwin init`, and commit it."
        ) from None
    return parse_contract(text).found_in(repository.folder)


def current_base(repository: Repository) -> tuple[str, TargetContract]:
    """The tip of the branch that the contract calls its default, and the contract there."""
    sha = repository.tip(usual := repository.default_branch())
    contract = read_contract(repository, sha)
    if (branch := contract.default_branch) == usual:
        return sha, contract
    sha = repository.tip(branch)
    contract = read_contract(repository, sha)
    if contract.default_branch != branch:
        raise Refusal(
            "invalid_contract",
            f"{CONTRACT_FILE} is not valid. defaultBranch: it names {branch}, but the file on "
            f"{branch} names {contract.default_branch}",
        )
    return sha, contract
