"""A period is an unbroken run of verified deployments, which share one cohort."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Self

from mutations.observations.rules.evidence import Boundary, Release

MAX_DEPLOYMENTS = 1_000
SEPARATOR = ".."


@dataclass(frozen=True)
class Period:
    releases: tuple[Release, ...]
    """Oldest first, and never empty."""
    since: datetime
    """A version that was deployed before this counts only from here on."""
    left_out: tuple[Release, ...] = ()

    @classmethod
    def of(cls, releases: Sequence[Release]) -> Self:
        return cls(tuple(releases), releases[0].verified_at)

    @classmethod
    def within(cls, boundary: Boundary) -> Self | None:
        if boundary.since is None:
            return None
        return cls(boundary.period, boundary.since, boundary.left_out)

    @property
    def first(self) -> Release:
        return self.releases[0]

    @property
    def last(self) -> Release:
        return self.releases[-1]

    @property
    def name(self) -> str:
        """It stands wherever a version does."""
        return f"{self.first.app_version}{SEPARATOR}{self.last.app_version}"

    @property
    def versions(self) -> set[str]:
        return {release.app_version for release in self.releases}

    def boundary(self) -> Boundary:
        return Boundary(
            commit=self.last.commit,
            verified_at=self.first.verified_at,
            period=self.releases,
            since=self.since,
            left_out=self.left_out,
        )


def split(history: Sequence[Release], openers: Collection[Release]) -> list[Period]:
    """One period for each cycle, newest first. `history` is oldest first."""
    starts = [index for index, release in enumerate(history) if not index or release in openers]
    return [Period.of(history[a:b]) for a, b in pairwise([*starts, len(history)])][::-1]


def named(name: str, cycles: Sequence[Period]) -> Period | None:
    """The run that FIRST..LAST means. A version may be deployed twice, so cycles come first."""
    first, _, last = name.partition(SEPARATOR)

    def candidates() -> Iterator[Sequence[Release]]:
        yield from (cycle.releases for cycle in cycles if cycle.name == name)
        for cycle in cycles:
            if cycle.first.app_version == first:
                yield _until(last, cycle.releases)
        history = _until(last, [release for cycle in cycles[::-1] for release in cycle.releases])
        if lead_up := _until(first, history):
            yield history[len(lead_up) - 1 :]

    return next((Period.of(run) for run in candidates() if run), None)


def _until(version: str, releases: Sequence[Release]) -> Sequence[Release]:
    """Up to and including the last deployment of `version`. Empty if there is none."""
    ends = (n for n, release in enumerate(releases, 1) if release.app_version == version)
    return releases[: max(ends, default=0)]
