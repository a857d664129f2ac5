"""GitHub keeps a branch's rules in two places, and a commit's checks in two more."""

from pydantic import BaseModel

from mutations.delivery.forges.branch_rules import BranchRules, Check
from mutations.delivery.forges.client import Client, if_permitted
from mutations.delivery.forges.hosted import segment
from mutations.delivery.forges.replies import Link, Name

MAX_WORKFLOW_RUNS = 30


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

    def as_check(self) -> Check:
        if self.conclusion is None:
            return Check(self.name, "pending", self.html_url)
        passed = self.conclusion in ("success", "neutral", "skipped")
        return Check(self.name, "passed" if passed else "failed", self.html_url)


class _WorkflowRun(BaseModel):
    id: int
    workflow_id: int


def is_protected(api: Client, branch: str) -> bool:
    return api.get(f"/branches/{segment(branch)}", _Branch).protected


def read_rules(api: Client, branch: str) -> BranchRules:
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
            _add(rules, rule)
    return rules


def check_runs(api: Client, commit: str) -> list[Check] | None:
    """None if the token may not read them, as a fine-grained one may not."""
    with if_permitted():
        runs = api.pages(f"/commits/{segment(commit)}/check-runs", _CheckRun, under="check_runs")
        return _newest_of_each(runs)
    return None


def workflow_jobs(api: Client, commit: str) -> list[Check]:
    """The check runs that Actions made, by a way that needs only the Actions permission."""
    jobs: list[_CheckRun] = []
    with if_permitted():
        runs = api.pages("/actions/runs", _WorkflowRun, under="workflow_runs", head_sha=commit)
        newest = {run.workflow_id: run.id for run in sorted(runs, key=lambda run: run.id)}
        for run_id in list(newest.values())[:MAX_WORKFLOW_RUNS]:
            jobs += api.pages(f"/actions/runs/{run_id}/jobs", _CheckRun, under="jobs")
    return _newest_of_each(jobs)


def _newest_of_each(runs: list[_CheckRun]) -> list[Check]:
    """A workflow that starts twice on one commit leaves its first run listed, often cancelled."""
    newest = {run.name: run for run in sorted(runs, key=lambda run: run.id)}
    return [run.as_check() for run in newest.values()]


def _add(rules: BranchRules, rule: _Rule) -> None:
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
