"""A repository on Gitea or Forgejo."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from pydantic import BaseModel

from mutations.delivery.forges.base import (
    BranchRules,
    Proposal,
    PullRequest,
    Requirement,
    TryLater,
    missing_approvals,
    missing_checks,
)
from mutations.delivery.forges.client import (
    ForgeClient,
    ForgeUser,
    Name,
    Numbered,
    Pull,
    PullReview,
    Sha,
    if_permitted,
)
from mutations.delivery.forges.hosted import SETTLE_SECONDS, HostedForge, segment

OPINIONS = {"APPROVED": True, "REQUEST_CHANGES": False}


class _Branch(BaseModel):
    protected: bool
    required_approvals: int = 0
    enable_status_check: bool = False
    status_check_contexts: list[Name] | None = None
    user_can_merge: bool = True
    effective_branch_protection_name: str = ""


class _Protection(BaseModel):
    block_on_outdated_branch: bool = False
    block_on_rejected_reviews: bool = False
    require_signed_commits: bool = False


class _Object(BaseModel):
    sha: Sha


class _Ref(BaseModel):
    object: _Object


class _Account(ForgeUser):
    email: Name


class _AccountSettings(BaseModel):
    hide_email: bool


class _Event(BaseModel):
    type: str
    user: ForgeUser | None = None


class GiteaForge(HostedForge):
    def pull_request(self, proposal: Proposal) -> PullRequest:
        pull = self._read(proposal, Pull)
        if pull.merged:
            # Gitea goes on reporting the branch's tip, even if that moves after the merge.
            pull.head.sha = self._recorded_head(pull.number)
        elif pull.state == "closed":
            with if_permitted():
                events = self.api.pages(f"/issues/{pull.number}/timeline", _Event)
                closers = [event.user for event in events if event.type == "close"]
                return pull.describe(closed_by=closers[-1] if closers else None)
        return pull.describe()

    def changed_files(self, proposal: Proposal) -> list[str]:
        pull = self._read(proposal, Pull)
        if pull.state == "open" and self._recorded_head(pull.number) != pull.head.sha:
            message = f"{self.api.remote.host} is still taking in the newest commit."
            raise TryLater("forge_busy", message, SETTLE_SECONDS)
        return super().changed_files(proposal)

    def requirements(self, proposal: Proposal) -> list[Requirement]:
        pull = self._read(proposal, Pull)
        if pull.state != "open":
            return []
        rules = self.rules(proposal.into)
        missing = list(self._approvals(rules, pull))
        if rules.checks:
            missing += missing_checks(rules, [s.as_check() for s in self.statuses(proposal.head)])
        if rules.up_to_date:
            base = self.head(proposal.into)
            if not self.target.open_repository().is_ancestor(base, proposal.head):
                text = f"It must be up to date with {proposal.into}."
                missing.append(Requirement("out_of_date", text))
        if pull.draft:
            text = "The pull request is marked as work in progress."
            missing.append(Requirement("other", text, url=pull.html_url))
        return missing

    def rules(self, branch: str) -> BranchRules:
        found = self.api.get(f"/branches/{segment(branch)}", _Branch)
        protection = _Protection()
        if name := found.effective_branch_protection_name:  # told only to an admin
            with if_permitted():
                protection = self.api.get(f"/branch_protections/{segment(name)}", _Protection)
        rules = BranchRules(
            protected=found.protected,
            checks=(found.status_check_contexts or ["*"]) if found.enable_status_check else [],
            checks_are_patterns=True,
            approvals=found.required_approvals,
            objections_block=protection.block_on_rejected_reviews,
            up_to_date=protection.block_on_outdated_branch,
        )
        if not found.user_can_merge:
            rules.obstacles.append("The token's account may not merge. Add it to the allowlist.")
        if protection.require_signed_commits:
            rules.obstacles.append("It requires signed commits. Have the forge sign its merges.")
        return rules

    def _connect(self) -> ForgeClient:
        headers = {"Accept": "application/json"}
        return ForgeClient(
            self.target, self.target.remote.gitea_api, headers, page_size=("limit", 50)
        )

    def _account(self) -> tuple[str, str]:
        account = self.api.account(_Account)
        # An account is told its own address even if it hides it, and a commit would publish it.
        if self.api.account(_AccountSettings, "/settings").hide_email:
            host = urlsplit(self.api.remote.url).hostname
            return account.login, f"{account.login}@noreply.{host}"
        return account.login, account.email

    def _find(self, proposal: Proposal) -> int:
        with if_permitted():
            path = f"/pulls/{segment(proposal.into)}/{segment(proposal.branch)}"
            return self.api.get(path, Numbered).number
        return 0

    def _merge(self, proposal: Proposal, title: str, body: str) -> str:
        request = {
            "Do": "squash",
            "head_commit_id": proposal.head,
            "MergeTitleField": title,
            "MergeMessageField": body,
        }
        self.api.write("POST", f"/pulls/{proposal.number}/merge", request)
        if commit := self._merged_as(proposal):
            return commit
        message = f"{self.api.remote.host} has not yet said which commit the merge made."
        raise TryLater("forge_busy", message, SETTLE_SECONDS)

    def _recorded_head(self, number: int) -> str:
        refs = self.api.get(f"/git/refs/pull/{number}/head", list[_Ref])
        return refs[0].object.sha if refs else ""

    def _approvals(self, rules: BranchRules, pull: Pull) -> Iterator[Requirement]:
        if rules.approvals or rules.objections_block:
            reviews = self.api.pages(f"/pulls/{pull.number}/reviews", PullReview)
            yield from missing_approvals(
                rules,
                (
                    (review.user.login, None if review.dismissed else OPINIONS[review.state])
                    for review in reviews
                    if review.user and review.official and review.state in OPINIONS
                ),
            )
