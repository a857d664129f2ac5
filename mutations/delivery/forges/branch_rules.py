"""What a branch demands before a merge, and what of that a pull request still lacks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from mutations.delivery.forges import Requirement


@dataclass
class BranchRules:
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
class Check:
    name: str
    state: Literal["passed", "pending", "failed"]
    url: str = ""


def missing_checks(rules: BranchRules, reported: list[Check]) -> Iterator[Requirement]:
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
