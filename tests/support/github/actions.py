"""GitHub Actions' routes. A run stays queued until a test has it executed."""

import yaml

from tests.support.github import description
from tests.support.github.server import Answer, error, route
from tests.support.github.site import GitHub
from tests.support.github.workflow_runs import WorkflowRun

DISPATCH = "actions/create-workflow-dispatch"


class GitHubWithActions(GitHub):
    def __init__(self, folder, origin):
        super().__init__(folder, origin)
        self.dispatched, self.secrets, self.variables = [], {}, {}
        self.gives_run_details = True
        # GitHub answers 422 to an unknown branch or input, though its description does not say so.
        description.operations()[DISPATCH].facts["responses"].setdefault("422", {})


@route(DISPATCH, needs="actions=write")
def dispatch(github, request):
    path, ref = f".github/workflows/{request.path['workflow_id']}", request.body["ref"]
    if not github.bare.git("ls-tree", "HEAD", "--", path):
        return error(404, "Not Found")
    if ref not in github.bare.git("branch", "--format=%(refname:short)").splitlines():
        return error(422, f"No ref found for: {ref}")
    workflow = yaml.load(github.bare.git("show", f"{ref}:{path}"), yaml.BaseLoader)
    inputs = request.body.get("inputs", {})
    if inputs.keys() != workflow["on"]["workflow_dispatch"]["inputs"].keys():
        return error(422, "Unexpected inputs provided")
    run = WorkflowRun(github, 9_000_000_000 + len(github.dispatched), path, workflow, ref, inputs)
    github.dispatched.append(run)
    if not (request.body.get("return_run_details") and github.gives_run_details):
        return Answer(204)
    address = f"{github.url}/actions/runs/{run.id}"
    return Answer(200, {"workflow_run_id": run.id, "run_url": address, "html_url": address})


@route("actions/list-workflow-runs", needs="actions=read")
def list_runs(github, request):
    name = request.path["workflow_id"]
    runs = [run for run in github.dispatched if run.listed and run.path.endswith(f"/{name}")]
    return request.page([_described(run) for run in reversed(runs)], "workflow_runs")


@route("actions/get-workflow-run", needs="actions=read")
def get_run(github, request):
    run = _find(github, request)
    return Answer(200, _described(run)) if run else error(404, "Not Found")


@route("actions/cancel-workflow-run", needs="actions=write")
def cancel_run(github, request):
    if not (run := _find(github, request)):
        return error(404, "Not Found")
    if run.conclusion:
        return error(409, "Cannot cancel a workflow run that is completed.")
    run.conclusion = "cancelled"
    return Answer(202, {})


@route("actions/list-repo-secrets", needs="secrets=read")
def list_secrets(github, request):
    return request.page([{"name": name} for name in github.secrets], "secrets")


@route("actions/list-repo-organization-secrets", needs="secrets=read")
def list_shared_secrets(github, request):
    return request.page([], "secrets")


def _find(github, request):
    return next((run for run in github.dispatched if str(run.id) == request.path["run_id"]), None)


def _described(run):
    status = "completed" if run.conclusion else "in_progress" if run.results else "queued"
    return {
        "id": run.id,
        "display_title": run.name,
        "path": run.path,
        "event": "workflow_dispatch",
        "head_sha": run.sha,
        "status": status,
        "conclusion": run.conclusion,
    }
