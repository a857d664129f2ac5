"""What GitHub and Gitea do alike. Commits are made in Darwin's mirror, and pushed."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TypeVar
from urllib.parse import quote

from darwin_site.errors import Refusal
from darwin_site.lib.outbound import Unreachable
from darwin_site.lib.wording import one_line
from mutations.delivery.forges import hosts
from mutations.delivery.forges.base import (
    TRAILER,
    BranchRules,
    HostPreview,
    Proposal,
    PullRequest,
    TryLater,
)
from mutations.delivery.forges.client import (
    MAX_ITEMS,
    CommitStatus,
    Declined,
    ForgeClient,
    Issue,
    Numbered,
    Pull,
    PullFile,
    if_permitted,
)
from mutations.delivery.forges.commits import BRANCH_PREFIX, round_commit, store_for
from mutations.runner.git import AUTHOR
from mutations.targets import mirrors
from mutations.targets.models import Target

P = TypeVar("P", bound=Pull)

MAX_TITLE_LENGTH = 250
MAX_BODY_LENGTH = 60_000
SETTLE_SECONDS = 3
ISSUE_APPEARS_WITHIN_SECONDS = 60
CLOCKS_DIFFER_BY = timedelta(days=1)
NOT_READY = ("try again", "try the merge again", "in progress", "out of date")


class HostedForge(ABC):
    def __init__(self, target: Target) -> None:
        self.target = target

    @cached_property
    def api(self) -> ForgeClient:
        """Made on first use, since a public repository can be fetched without a token."""
        return self._connect()

    def fetch(self) -> None:
        mirrors.fetch(self.target)

    def head(self, branch: str) -> str:
        return mirrors.fetch(self.target).tip(branch)

    def publish(self, branch: str, base: str, patch: str, message: str, after: str = "") -> str:
        try:
            return self._publish(branch, base, patch, message, after)
        except Refusal as refusal:
            if refusal.code != "push_refused":
                raise
        # Somebody pushed in between. A second look tells Darwin's own commit from theirs.
        return self._publish(branch, base, patch, message, after)

    def open_pull_request(self, proposal: Proposal, title: str, body: str) -> PullRequest:
        if not (number := self._find(proposal)):
            request = {
                "head": proposal.branch,
                "base": proposal.into,
                "title": one_line(title)[:MAX_TITLE_LENGTH],
                "body": body[:MAX_BODY_LENGTH],
            }
            try:
                number = self.api.parse(self.api.write("POST", "/pulls", request), Numbered).number
            except Declined:
                if not (number := self._find(proposal)):
                    raise
        return self.pull_request(replace(proposal, number=number))

    def changed_files(self, proposal: Proposal) -> list[str]:
        files = self.api.pages(f"/pulls/{self._number(proposal)}/files", PullFile)
        if len(files) >= MAX_ITEMS:
            raise Refusal(
                "too_many_files",
                f"The pull request changes {MAX_ITEMS:,} files or more, and the forge lists no "
                "more than that.",
            )
        renamed = (file.previous_filename for file in files if file.status == "renamed")
        return sorted({*(file.filename for file in files), *filter(None, renamed)})

    def queue_validates(self, proposal: Proposal) -> bool:
        return False

    def preview(self, head: str) -> HostPreview | None:
        deployed, statuses = [], []
        with if_permitted():
            deployed = self._deployed(head)
        with if_permitted():
            statuses = self.statuses(head)
        # A status comes as a build starts, and a deployment, which has the address, as it ends.
        found = {one.project: one for one in hosts.announced(statuses, by_any_host=not deployed)}
        for preview in deployed:
            said = found.get(preview.project)
            if not said or (preview.url and said.state != "skipped"):
                found[preview.project] = preview
        return hosts.choose(self.target, list(found.values()))

    def author(self) -> tuple[str, str]:
        """The token's account by default, since some hosts build only a known author's commits."""
        if self.target.author:
            return self.target.author
        with if_permitted():
            return self._account()
        return AUTHOR

    def close(self, proposal: Proposal, comment: str) -> None:
        number = proposal.number or self._find(proposal)
        if number and self._read(replace(proposal, number=number), Pull).state == "open":
            self.api.write("PATCH", f"/pulls/{number}", {"state": "closed"})
            with if_permitted():
                note = {"body": comment[:MAX_BODY_LENGTH]}
                self.api.write("POST", f"/issues/{number}/comments", note)

    def squash_merge(self, proposal: Proposal, message: str) -> str | None:
        proposal = replace(proposal, number=self._number(proposal))
        title, _, rest = message.strip().partition("\n")
        body = f"{rest.strip()[:MAX_BODY_LENGTH]}\n\n{TRAILER}: {proposal.marker}".strip()
        try:
            commit = self._merge(proposal, title, body)
        except Declined as declined:
            commit = self._after_refusal(proposal, declined)
        except (Unreachable, TryLater):
            # The merge may have happened, and only its reply been lost.
            if not (commit := self._merged_as(proposal)):
                raise
        with suppress(Refusal):  # the merge stands, and the next fetch brings it
            self.fetch()
        return commit

    def delete_branch(self, branch: str, expected_head: str) -> None:
        found = mirrors.fetch(self.target).find(f"refs/heads/{branch}")
        if branch.startswith(BRANCH_PREFIX) and found == expected_head:
            try:
                mirrors.push(self.target, branch, "", replacing=expected_head)
            except Refusal as refusal:
                if refusal.code != "push_refused":
                    raise

    def open_issue(self, title: str, body: str, marker: str, since: datetime) -> str:
        """Its address. One that has had `marker` since then is not opened again."""
        mark, earliest = f"<!-- {marker} -->", (since - CLOCKS_DIFFER_BY).astimezone(UTC)
        recent = {"state": "all", "since": f"{earliest:%Y-%m-%dT%H:%M:%SZ}"}
        request = {
            "title": one_line(title)[:MAX_TITLE_LENGTH],
            "body": f"{body[:MAX_BODY_LENGTH]}\n\n{mark}",
        }
        try:
            issues = self.api.pages("/issues", Issue, **recent)
            if ours := [issue for issue in issues if mark in (issue.body or "")]:
                return min(ours, key=lambda issue: issue.number).html_url
            return self._create_issue(request)
        except Declined as declined:
            if declined.http_status not in (403, 404, 410):
                raise
            raise Refusal(
                "issues_refused",
                f"{declined.message.rstrip('.')}. Check that the repository has issues turned "
                "on, and that the token may write them.",
            ) from declined

    def statuses(self, commit: str) -> list[CommitStatus]:
        """The newest status of each name."""
        return self.api.pages(f"/commits/{segment(commit)}/status", CommitStatus, under="statuses")

    @abstractmethod
    def pull_request(self, proposal: Proposal) -> PullRequest: ...

    @abstractmethod
    def rules(self, branch: str) -> BranchRules: ...

    @abstractmethod
    def _connect(self) -> ForgeClient: ...

    @abstractmethod
    def _account(self) -> tuple[str, str]:
        """A name and an address by which the forge knows a commit as the token's account's."""

    @abstractmethod
    def _find(self, proposal: Proposal) -> int:
        """The number of the branch's pull request, or 0."""

    @abstractmethod
    def _merge(self, proposal: Proposal, title: str, body: str) -> str | None: ...

    def _create_issue(self, request: dict[str, str]) -> str:
        try:
            return self.api.parse(self.api.write("POST", "/issues", request), Issue).html_url
        except (Unreachable, TryLater) as setback:
            # The forge may still be making it, and the next look must find it.
            wait = max(ISSUE_APPEARS_WITHIN_SECONDS, getattr(setback, "seconds", 0))
            raise TryLater(setback.code, setback.message, wait) from setback

    def _deployed(self, head: str) -> list[HostPreview]:
        return []

    def _number(self, proposal: Proposal) -> int:
        if number := proposal.number or self._find(proposal):
            return number
        raise Refusal("no_pull_request", f"{proposal.branch} has no pull request.")

    def _read(self, proposal: Proposal, shape: type[P]) -> P:
        """In another repository, the same number is a stranger's pull request."""
        pull = self.api.get(f"/pulls/{self._number(proposal)}", shape)
        if not pull.head.is_branch(proposal.branch):
            raise Refusal(
                "no_pull_request",
                f"#{pull.number} in {self.api.remote.full_name} is not the pull request of "
                f"{proposal.branch}. Has the target's repository been changed?",
            )
        return pull

    def _publish(self, branch: str, base: str, patch: str, message: str, after: str) -> str:
        mirror = mirrors.fetch(self.target)
        tip = mirror.find(f"refs/heads/{branch}")
        head = round_commit(mirror, branch, base, patch, message, after, self.author())
        if not (tip and mirror.is_ancestor(head, tip)):
            mirrors.push(self.target, branch, head, replacing=after if tip else "")
        return head

    def _merged_as(self, proposal: Proposal) -> str | None:
        with suppress(Refusal):
            found = self.pull_request(proposal)
            if found.head == proposal.head:
                return found.merge_commit or None
        return None

    def _after_refusal(self, proposal: Proposal, declined: Declined) -> str | None:
        """One status stands for many causes, so the pull request itself says which it was."""
        if declined.http_status in (401, 403):
            raise declined
        found, said = self.pull_request(proposal), declined.said.lower()
        if found.head != proposal.head:
            now, reviewed = found.head[:12], proposal.head[:12]
            message = f"{proposal.branch} is now at {now}, but {reviewed} was reviewed."
            raise Refusal("head_moved", message)
        if found.merge_commit or found.queued:
            return found.merge_commit or None
        if found.state == "open":
            self._require_no_conflict(proposal)
            if any(sign in said for sign in NOT_READY):
                raise TryLater("merge_not_ready", declined.message, SETTLE_SECONDS)
        reason = declined.said or f"status {declined.http_status}"
        raise Refusal("merge_refused", f"{self.api.remote.host} will not merge: {reason}")

    def _require_no_conflict(self, proposal: Proposal) -> None:
        """A forge does not name the files that conflict, and git does."""
        base = self.head(proposal.into)
        with store_for(self.target.open_repository()) as store:
            store.merge(proposal.head, base)


def segment(name: str) -> str:
    """A branch or commit as one part of an address."""
    return quote(name, safe="")
