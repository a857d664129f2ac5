"""The repository's settings, its branches' rules, and what is reported about its commits."""

from tests.support.github.server import Answer, error, route


def ci_run_id(sha):
    return int(sha[:7], 16) + 1_000_000


@route("meta/get")
def meta(github, request):
    return Answer(200, {"verifiable_password_authentication": False})


@route("users/get-authenticated")
def account(github, request):
    return Answer(200, {"login": "darwin-bot", "id": 4242})


@route("repos/get")
def get_repository(github, request):
    facts = {"full_name": github.full_name, "private": github.private, "default_branch": "main"}
    expiry = {"GitHub-Authentication-Token-Expiration": "2040-01-31 12:00:00 UTC"}
    return Answer(200, facts | github.settings, expiry)


def _required_checks(rules):
    checks = [{"context": name, "app_id": None} for name in rules.checks]
    return {"contexts": list(rules.checks), "checks": checks}


@route("repos/get-branch", needs="contents=read")
def get_branch(github, request):
    name = request.path["branch"]
    if not (tip := github.tip(name)):
        return error(404, "Branch not found")
    rules = github.protections.get(name)
    classic = rules and not rules.ruleset
    protection = {"required_status_checks": _required_checks(rules)} if classic else {}
    facts = {"name": name, "commit": {"sha": tip}, "protected": bool(rules)}
    return Answer(200, facts | {"protection": protection})


@route("repos/get-branch-protection", needs="administration=read")
def get_protection(github, request):
    rules = github.protections.get(request.path["branch"])
    if not rules or rules.ruleset:
        return error(404, "Branch not protected")
    found = {"required_status_checks": _required_checks(rules) | {"strict": rules.up_to_date}}
    if rules.approvals:
        reviews = {"required_approving_review_count": rules.approvals}
        found["required_pull_request_reviews"] = reviews
    return Answer(200, found)


@route("repos/get-branch-rules")
def get_rules(github, request):
    rules = github.protections.get(request.path["branch"])
    if not (rules and rules.ruleset):
        return request.page([])
    found = {
        "pull_request": {
            "required_approving_review_count": rules.approvals,
            "allowed_merge_methods": list(rules.merge_methods),
        },
        "required_status_checks": {
            "required_status_checks": [{"context": name} for name in rules.checks],
            "strict_required_status_checks_policy": rules.up_to_date,
        },
    }
    if rules.queue:
        found["merge_queue"] = {"merge_method": "SQUASH", "check_response_timeout_minutes": 60}
    return request.page([{"type": kind, "parameters": given} for kind, given in found.items()])


@route("repos/get-combined-status-for-ref", needs="statuses=read")
def combined_status(github, request):
    statuses = list(github.statuses[request.path["ref"]].values())
    states = {status["state"] for status in statuses}
    state = "failure" if states & {"failure", "error"} else "pending"
    return request.page(statuses, "statuses", state="success" if states == {"success"} else state)


@route("checks/list-for-ref", needs="checks=read")
def check_runs(github, request):
    return request.page(list(github.check_runs[request.path["ref"]].values()), "check_runs")


@route("actions/list-workflow-runs-for-repo", needs="actions=read")
def workflow_runs(github, request):
    """`github.workflow_runs`, and a run of the repository's own CI wherever it has check runs."""
    own = [
        {"id": ci_run_id(sha), "workflow_id": 1, "head_sha": sha, "event": "pull_request"}
        for sha, runs in github.check_runs.items()
        if runs
    ]
    wanted = {name: request.query[name] for name in ("head_sha", "event") if name in request.query}
    runs = [*reversed(github.workflow_runs), *own]
    return request.page([run for run in runs if run.items() >= wanted.items()], "workflow_runs")


@route("actions/list-jobs-for-workflow-run", needs="actions=read")
def workflow_jobs(github, request):
    run_id = int(request.path["run_id"])
    runs = (runs for sha, runs in github.check_runs.items() if ci_run_id(sha) == run_id)
    return request.page(list(next(runs, {}).values()), "jobs")


@route("repos/list-deployments", needs="deployments=read")
def deployments(github, request):
    found = [deployment["facts"] for deployment in github.deployments]
    return request.page(
        [facts for facts in found if request.query.get("sha") in (None, facts["sha"])]
    )


@route("repos/list-deployment-statuses", needs="deployments=read")
def deployment_statuses(github, request):
    wanted = int(request.path["deployment_id"])
    return request.page(
        next(d["statuses"] for d in github.deployments if d["facts"]["id"] == wanted)
    )
