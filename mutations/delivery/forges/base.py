"""What every forge offers: the `Forge` protocol, its types, and the rules of a branch."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal, Protocol

from darwin_site.errors import Refusal

TRAILER = "Darwin-Release"


class TryLater(Refusal):
    """A rate limit or a server error. What was asked for may have happened all the same."""

    def __init__(self, code: str, message: str, seconds: float) -> None:
        super().__init__(code, message)
        self.seconds = seconds


@dataclass(frozen=True)
class Proposal:
    """What Darwin knows of an execution's pull request. `number` is 0 until one is open."""

    branch: str
    into: str
    head: str
    base: str
    marker: str
    number: int = 0


@dataclass(frozen=True)
class PullRequest:
    """A pull request as the forge has it now. Once merged, `head` is the head that was merged."""

    state: Literal["open", "closed", "merged"]
    head: str
    into: str
    number: int = 0
    url: str = ""
    merge_commit: str = ""
    ended_by: str = ""
    queued: bool = False


@dataclass(frozen=True)
class Requirement:
    """Something without which the forge will not merge. `failed` will not pass by waiting."""

    kind: Literal["check", "approval", "queue", "out_of_date", "other"]
    text: str
    failed: bool = False
    url: str = ""


@dataclass(frozen=True)
class HostPreview:
    """A preview that the application's host built for one commit."""

    state: Literal["building", "ready", "failed", "skipped", "unknown"]
    url: str = ""
    project: str = ""
    """The host's name for it, where one repository has several."""
    reason: str = ""
    """Why there is none to open."""


class Forge(Protocol):
    """Every method may be repeated after a crash, and refuses with a `Refusal`."""

    def fetch(self) -> None:
        """Bring every branch of `target.open_repository()` up to date with the forge."""

    def head(self, branch: str) -> str:
        """The branch's newest commit, fetched. Refuses with `unknown_branch`."""

    def publish(self, branch: str, base: str, patch: str, message: str, after: str = "") -> str:
        """Make a `darwin/...` branch hold `base` with `patch`, and return its head.

        The branch is new, or gains one commit on `after`. Refuses with `head_moved`.
        """

    def open_pull_request(self, proposal: Proposal, title: str, body: str) -> PullRequest:
        """Open the branch's pull request, or find the one that it has, in whatever state."""

    def pull_request(self, proposal: Proposal) -> PullRequest: ...

    def changed_files(self, proposal: Proposal) -> list[str]:
        """Every path that the forge lists for the pull request, both names of a rename included."""

    def requirements(self, proposal: Proposal) -> list[Requirement]:
        """What is still missing for `proposal.head`. A queue counts only once it is joined."""

    def queue_validates(self, proposal: Proposal) -> bool:
        """Whether a merge queue would run required checks on it, as merged into the newest base."""

    def preview(self, head: str) -> HostPreview | None: ...

    def close(self, proposal: Proposal, comment: str) -> None:
        """Close the pull request, and say why. Harmless if it is closed or merged."""

    def squash_merge(self, proposal: Proposal, message: str) -> str | None:
        """Add exactly `proposal.head` to `proposal.into` as one commit, and return its SHA.

        Returns None if it joined a merge queue instead. Refuses with `head_moved`, `base_moved`,
        `merge_conflict` or `merge_refused` only when it is certain that nothing was merged.
        """

    def delete_branch(self, branch: str, expected_head: str) -> None:
        """Remove a merged branch, unless somebody has moved it or is working on it."""


@dataclass
class BranchRules:
    """What a branch demands before a merge."""

    protected: bool = False
    checks: list[str] = field(default_factory=list)
    checks_are_patterns: bool = False
    approvals: int = 0
    objections_block: bool = False
    up_to_date: bool = False
    queue: bool = False
    obstacles: list[str] = field(default_factory=list)
    """Rules that no change of Darwin's can meet, each with its remedy."""

    def describe(self) -> list[str]:
        demands = {
            f"the checks {', '.join(self.checks)}": self.checks,
            _approvals(self.approvals): self.approvals,
            "an up-to-date branch": self.up_to_date,
            "its merge queue": self.queue,
        }
        return [text for text, demanded in demands.items() if demanded]


@dataclass(frozen=True)
class CommitCheck:
    name: str
    state: Literal["passed", "pending", "failed"]
    url: str = ""


def missing_checks(rules: BranchRules, reported: list[CommitCheck]) -> Iterator[Requirement]:
    """A required check that has not reported is not a pass."""
    for name in dict.fromkeys(rules.checks):
        found = [
            check
            for check in reported
            if check.name == name or (rules.checks_are_patterns and fnmatchcase(check.name, name))
        ]
        if not found:
            yield Requirement("check", f"The required check {name} has not reported.")
        for check in found:
            if check.state != "passed":
                failed = check.state == "failed"
                how = "failed" if failed else "is running"
                yield Requirement(
                    "check", f"The required check {check.name} {how}.", failed, check.url
                )


def missing_approvals(
    rules: BranchRules, opinions: Iterable[tuple[str, bool | None]]
) -> Iterator[Requirement]:
    """`opinions` are oldest first: a login, and whether it approves. None withdraws one."""
    standing = dict(opinions)
    if rules.objections_block:
        for login in (login for login, approves in standing.items() if approves is False):
            yield Requirement("approval", f"{login} has asked for changes on the pull request.")
    if (given := sum(map(bool, standing.values()))) < rules.approvals:
        text = f"The pull request needs {_approvals(rules.approvals)}, and has {given or 'none'}."
        yield Requirement("approval", text)


def _approvals(count: int) -> str:
    return f"{count} approval{'s' * (count > 1)}"
