"""Where a change is published, reviewed and merged."""

from typing import Protocol


class Forge(Protocol):
    """Every method may be repeated after a crash, and refuses with a `Refusal`."""

    def publish(self, branch: str, base: str, patch: str, message: str) -> str:
        """Put `patch` on a new `darwin/...` branch as one commit after `base`; return its SHA."""

    def head(self, branch: str) -> str:
        """The branch's newest commit."""

    def delete_branch(self, branch: str, expected_head: str) -> None:
        """Remove a merged branch, unless somebody has moved it or is working on it."""

    def squash_merge(
        self,
        branch: str,
        expected_head: str,
        expected_base: str,
        into: str,
        message: str,
        marker: str,
    ) -> str:
        """Add the reviewed head to `into` as one commit, and return that commit's SHA.

        `expected_base` is the tip of `into` that was validated. `marker` names this release: a
        call that finds it already merged returns the same SHA. Refuses with `head_moved`,
        `base_moved` or `merge_conflict`.
        """
