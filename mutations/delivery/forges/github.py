"""A repository on GitHub or GitHub Enterprise: its pull requests, rules and workflows."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from darwin_site.lib.wording import one_line
from mutations.delivery.forges import hosts
from mutations.delivery.forges.base import (
    BranchRules,
    CommitCheck,
    HostPreview,
    Proposal,
    PullRequest,
    Requirement,
    TryLater,
    missing_approvals,
    missing_checks,
)
from mutations.delivery.forges.client import (
    AFTER_AN_ERROR_SECONDS,
    Declined,
    ForgeClient,
    ForgeUser,
    Link,
    Name,
    Numbered,
    Pull,
    PullReview,
    Sha,
    if_permitted,
)
from mutations.delivery.forges.hosted import HostedForge, segment
from mutations.targets.models import Target

# The version after this one no longer says which commit a merge made.
HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
DEFINITE_ERRORS = {"UNPROCESSABLE": 422, "FORBIDDEN": 403, "NOT_FOUND": 404}

MAX_WORKFLOW_RUNS = 30
MAX_DEPLOYMENTS = 50
OPINIONS = {"APPROVED": True, "CHANGES_REQUESTED": False, "DISMISSED": None}
READY = ("clean", "unstable", "has_hooks")
QUEUE = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) { id isInMergeQueue isMergeQueueEnabled }
  }
}"""
ENQUEUE = """mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}"""


class _Error(BaseModel):
    message: str
    type: str = ""


class _Answer(BaseModel):
    data: dict[str, Any] | None = None
    errors: list[_Error] = []


class _Checks(BaseModel):
    contexts: list[Name] = []
    strict: bool = False


class _Reviews(BaseModel):
    required_approving_review_count: int = 0


class _Protection(BaseModel):
    required_status_checks: _Checks = _Checks()
    required_pull_request_reviews: _Reviews | None = None


class _Branch(BaseModel):
    protected: bool
    protection: _Protection = _Protection()


class _Context(BaseModel):
    context: Name


class _Parameters(_Reviews):
    required_status_checks: list[_Context] = []
    strict_required_status_checks_policy: bool = False
    allowed_merge_methods: list[str] = ["squash"]


class _Rule(BaseModel):
    type: str
    parameters: _Parameters = _Parameters()


class _CheckRun(BaseModel):
    """Also a workflow's job, which is what makes a check run of the same name."""

    id: int
    name: Name
    conclusion: str | None = None
    html_url: Link = ""

    def as_check(self) -> CommitCheck:
        if self.conclusion is None:
            return CommitCheck(self.name, "pending", self.html_url)
        passed = self.conclusion in ("success", "neutral", "skipped")
        return CommitCheck(self.name, "passed" if passed else "failed", self.html_url)


class _WorkflowRun(BaseModel):
    id: int
    workflow_id: int


class _Pull(Pull):
    mergeable_state: str


class _Issue(BaseModel):
    closed_by: ForgeUser | None = None


class _Merge(BaseModel):
    sha: Sha


class _Queue(BaseModel):
    id: str = ""
    isInMergeQueue: bool = False  # noqa: N815
    isMergeQueueEnabled: bool = False  # noqa: N815


class _Account(ForgeUser):
    id: int


class _Deployment(BaseModel):
    id: int
    environment: Name
    production_environment: bool = False


class _DeploymentStatus(BaseModel):
    state: str
    environment_url: Link = ""


class GitHubClient(ForgeClient):
    """The REST API, and the little of the GraphQL API that a merge queue needs."""

    def __init__(self, target: Target) -> None:
        super().__init__(target, target.remote.github_api, HEADERS, page_size=("per_page", 100))

    def graphql(self, query: str, **variables: str | int) -> dict[str, Any]:
        url = f"{self.remote.github_api.removesuffix('/v3')}/graphql"
        reply = self.send("POST", url, {"query": query, "variables": variables})
        answer = self.parse(reply.body, _Answer)
        if not answer.errors:
            return answer.data or {}
        error = answer.errors[0]
        if error.type.startswith("RATE_LIMIT"):
            raise self.rate_limit(reply)
        said = one_line(error.message)[:400]
        message = f"{self.remote.host} refused: {said}"
        is_unknown_here = "doesn't exist on type" in said  # an older GitHub Enterprise
        if status := 404 if is_unknown_here else DEFINITE_ERRORS.get(error.type):
            raise Declined("forge_refused", message, status, said)
        raise TryLater("forge_unavailable", message, AFTER_AN_ERROR_SECONDS)


class GitHubForge(HostedForge):
    api: GitHubClient

    def pull_request(self, proposal: Proposal) -> PullRequest:
        pull = self._read(proposal, _Pull)
        if pull.state == "open":
            return pull.describe(queued=self._queue(pull).isInMergeQueue)
        with if_permitted():
            if not pull.merged:
                issue = self.api.get(f"/issues/{pull.number}", _Issue)
                return pull.describe(closed_by=issue.closed_by)
        return pull.describe()

    def requirements(self, proposal: Proposal) -> list[Requirement]:
        pull = self._read(proposal, _Pull)
        if pull.state != "open":
            return []
        queue = self._queue(pull)
        if queue.isInMergeQueue:
            return [Requirement("queue", "It is waiting in the merge queue.", url=pull.html_url)]
        rules = self.rules(proposal.into)
        missing = [*self._checks(rules, proposal.head, pull), *self._approvals(rules, pull)]
        return missing + list(self._state(pull, explained=bool(missing), queue=queue))

    def queue_validates(self, proposal: Proposal) -> bool:
        has_queue = self._queue(self._read(proposal, _Pull)).isMergeQueueEnabled
        return has_queue and bool(self.rules(proposal.into).checks)

    def rules(self, branch: str) -> BranchRules:
        return _read_rules(self.api, branch)

    def _connect(self) -> GitHubClient:
        return GitHubClient(self.target)

    def _account(self) -> tuple[str, str]:
        account, host = self.api.account(_Account), urlsplit(self.api.remote.url).hostname
        return account.login, f"{account.id}+{account.login}@users.noreply.{host}"

    def _find(self, proposal: Proposal) -> int:
        head = f"{self.api.remote.owner}:{proposal.branch}"
        newest_first = self.api.get("/pulls", list[Numbered], head=head, state="all")
        return newest_first[0].number if newest_first else 0

    def _merge(self, proposal: Proposal, title: str, body: str) -> str | None:
        request = {
            "sha": proposal.head,
            "merge_method": "squash",
            "commit_title": title,
            "commit_message": body,
        }
        # Asked first, because an admin's token would merge past the queue.
        if (queue := self._queue(self._read(proposal, _Pull))).isMergeQueueEnabled:
            self.api.graphql(ENQUEUE, id=queue.id, head=proposal.head)
            return None
        reply = self.api.write("PUT", f"/pulls/{proposal.number}/merge", request)
        return self.api.parse(reply, _Merge).sha

    def _queue(self, pull: Pull) -> _Queue:
        """GraphQL has no conditional requests, so it is asked only where a queue is possible."""
        remote = self.api.remote
        with if_permitted():
            if _is_protected(self.api, pull.base.ref):
                data = self.api.graphql(
                    QUEUE, owner=remote.owner, name=remote.name, number=pull.number
                )
                return self.api.parse((data.get("repository") or {}).get("pullRequest"), _Queue)
        return _Queue()

    def _checks(self, rules: BranchRules, head: str, pull: _Pull) -> Iterator[Requirement]:
        if not rules.checks:
            return
        runs, statuses = _check_runs(self.api, head), None
        with if_permitted():
            statuses = [status.as_check() for status in self.statuses(head)]
        if None in (runs, statuses) and pull.head.sha == head and pull.mergeable_state in READY:
            return  # GitHub has seen them pass, and the token never will
        if runs is None:
            runs = _workflow_jobs(self.api, head)
        yield from missing_checks(rules, runs + (statuses or []))

    def _approvals(self, rules: BranchRules, pull: Pull) -> Iterator[Requirement]:
        if rules.approvals or rules.objections_block:
            reviews = self.api.pages(f"/pulls/{pull.number}/reviews", PullReview)
            yield from missing_approvals(
                rules,
                (
                    (r.user.login, OPINIONS[r.state])
                    for r in reviews
                    if r.user and r.state in OPINIONS
                ),
            )

    def _state(self, pull: _Pull, *, explained: bool, queue: _Queue) -> Iterator[Requirement]:
        """GitHub's own verdict, which covers the rules that the token cannot read."""
        state, url = pull.mergeable_state, pull.html_url
        if pull.draft:
            yield Requirement("other", "The pull request is a draft. Mark it as ready.", url=url)
        elif pull.mergeable is None or state == "unknown":
            yield Requirement("other", "GitHub has not yet worked out whether it can be merged.")
        elif not pull.mergeable:
            yield Requirement("other", f"It conflicts with {pull.base.ref}.", failed=True, url=url)
        elif queue.isMergeQueueEnabled:
            return  # the queue brings it up to date, and says itself what it lacks
        elif state == "behind":
            yield Requirement("out_of_date", f"It must be up to date with {pull.base.ref}.")
        elif state == "blocked" and not explained:
            text = "A branch rule blocks it, such as a required review or an open conversation."
            yield Requirement("other", text, url=url)

    def _deployed(self, head: str) -> list[HostPreview]:
        found = self.api.get("/deployments", list[_Deployment], sha=head, per_page=MAX_DEPLOYMENTS)
        newest = {deployment.environment: deployment for deployment in reversed(found)}
        previews: list[HostPreview] = []
        doubtful: list[HostPreview] = []
        for environment, deployment in newest.items():
            if deployment.production_environment or hosts.is_production(environment):
                continue
            path = f"/deployments/{deployment.id}/statuses"
            statuses = self.api.get(path, list[_DeploymentStatus], per_page=1)
            project = hosts.previewed_project(environment)
            if preview := _as_preview(statuses, environment if project is None else project):
                # A workflow's job makes a deployment too, which never gets an address.
                (doubtful if project is None and not preview.url else previews).append(preview)
        return previews or doubtful[:1]


def _as_preview(newest_first: list[_DeploymentStatus], project: str) -> HostPreview | None:
    status = newest_first[0] if newest_first else _DeploymentStatus(state="pending")
    if status.state in ("error", "failure"):
        return HostPreview("failed", project=project)
    if status.state in ("success", "inactive"):  # a newer commit's preview makes this inactive
        url = status.environment_url
        return HostPreview("ready", url, project) if url else None
    return HostPreview("building", project=project)


def _is_protected(api: ForgeClient, branch: str) -> bool:
    return api.get(f"/branches/{segment(branch)}", _Branch).protected


def _read_rules(api: ForgeClient, branch: str) -> BranchRules:
    """GitHub keeps them in two places: branch protection, and rulesets."""
    found = api.get(f"/branches/{segment(branch)}", _Branch)
    protection = found.protection
    if found.protected:
        with if_permitted():  # any token sees the required checks, and only an admin's the rest
            protection = api.get(f"/branches/{segment(branch)}/protection", _Protection)
    reviews = protection.required_pull_request_reviews
    rules = BranchRules(
        protected=found.protected,
        checks=list(protection.required_status_checks.contexts),
        up_to_date=protection.required_status_checks.strict,
        approvals=reviews.required_approving_review_count if reviews else 0,
        objections_block=bool(reviews),
    )
    with if_permitted():  # a private repository on the free plan has no rulesets
        for rule in api.pages(f"/rules/branches/{segment(branch)}", _Rule):
            _add_ruleset_rule(rules, rule)
    return rules


def _add_ruleset_rule(rules: BranchRules, rule: _Rule) -> None:
    given = rule.parameters
    rules.protected = True
    rules.checks += [check.context for check in given.required_status_checks]
    rules.up_to_date |= given.strict_required_status_checks_policy
    rules.approvals = max(rules.approvals, given.required_approving_review_count)
    rules.objections_block |= rule.type == "pull_request"
    rules.queue |= rule.type == "merge_queue"
    if "squash" not in given.allowed_merge_methods:
        rules.obstacles.append("A ruleset forbids squash merges. Add Squash to its merge methods.")
    if rule.type == "required_signatures":
        rules.obstacles.append(
            "A ruleset requires signed commits, and Darwin's are not signed. Let the token's "
            "account bypass that rule."
        )


def _check_runs(api: ForgeClient, commit: str) -> list[CommitCheck] | None:
    """None if the token may not read them, as a fine-grained one may not."""
    with if_permitted():
        runs = api.pages(f"/commits/{segment(commit)}/check-runs", _CheckRun, under="check_runs")
        return _newest_of_each(runs)
    return None


def _workflow_jobs(api: ForgeClient, commit: str) -> list[CommitCheck]:
    """The check runs that Actions made, by a way that needs only the Actions permission."""
    jobs: list[_CheckRun] = []
    with if_permitted():
        runs = api.pages("/actions/runs", _WorkflowRun, under="workflow_runs", head_sha=commit)
        newest = {run.workflow_id: run.id for run in sorted(runs, key=lambda run: run.id)}
        for run_id in list(newest.values())[:MAX_WORKFLOW_RUNS]:
            jobs += api.pages(f"/actions/runs/{run_id}/jobs", _CheckRun, under="jobs")
    return _newest_of_each(jobs)


def _newest_of_each(runs: list[_CheckRun]) -> list[CommitCheck]:
    """A workflow that starts twice on one commit leaves its first run listed, often cancelled."""
    newest = {run.name: run for run in sorted(runs, key=lambda run: run.id)}
    return [run.as_check() for run in newest.values()]


class WorkflowRun(BaseModel):
    id: int
    display_title: str
    status: str | None
    conclusion: str | None


class _Started(BaseModel):
    workflow_run_id: int


class _ActionsSecret(BaseModel):
    name: str


def secret_names(target: Target) -> set[str] | None:
    """Those that the repository's workflows can read. None if the token may not list them."""
    api, names = GitHubClient(target), None
    for path in ("/actions/secrets", "/actions/organization-secrets"):
        try:
            found = api.pages(path, _ActionsSecret, under="secrets")
        except Declined:  # also the answer about an organisation, for a repository that has none
            break
        names = (names or set()) | {secret.name for secret in found}
    return names


class Workflow:
    """Starts, finds and stops the runs of one workflow."""

    def __init__(self, target: Target, file: str) -> None:
        self._api = GitHubClient(target)
        self._path = f"/actions/workflows/{file}"

    def dispatch(self, branch: str, inputs: dict[str, str]) -> int | None:
        """The run's id, which older versions of GitHub Enterprise do not give."""
        request = {"ref": branch, "inputs": inputs, "return_run_details": True}
        reply = self._api.write("POST", f"{self._path}/dispatches", request)
        return self._api.parse(reply, _Started).workflow_run_id if reply else None

    def find(self, name: str, since: datetime) -> WorkflowRun | None:
        """The oldest run of that name."""
        runs = self._api.pages(
            f"{self._path}/runs",
            WorkflowRun,
            under="workflow_runs",
            event="workflow_dispatch",
            created=f">={since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
        )
        named = (run for run in runs if run.display_title == name)
        return min(named, key=lambda run: run.id, default=None)

    def run(self, run_id: int) -> WorkflowRun | None:
        """None if GitHub does not show it yet, or it has been deleted."""
        try:
            return self._api.get(f"/actions/runs/{run_id}", WorkflowRun)
        except Declined as declined:
            if declined.http_status != 404:
                raise
        return None

    def cancel(self, run_id: int) -> None:
        try:
            self._api.write("POST", f"/actions/runs/{run_id}/cancel")
        except Declined as declined:
            if declined.http_status not in (404, 409):  # it has been deleted, or has ended
                raise
