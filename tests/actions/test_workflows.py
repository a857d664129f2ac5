"""The generated workflows' own steps, against Darwin's real routes."""

import json
import os

import pytest

from darwin_site.access.actors import System
from darwin_site.audit.services import verify_chain
from mutations.delivery.actions.models import SECRET_NAME
from mutations.delivery.services import executions, releases
from mutations.targets.services import change_target
from tests.support.claude import install_claude, scripted_claude
from tests.support.codex import install_codex, scripted_model
from tests.support.delivery import Shop, page_of, settled
from tests.support.http import serving
from tests.support.site import audited, darwin

pytestmark = pytest.mark.slow
ACTOR = System.COMMAND_LINE


def released(execution):
    releases.release(ACTOR, execution, head=execution.current_round.head_sha)
    return settled(execution)


def test_a_change_is_made_revised_released_and_rolled_back(actions, viewer):
    github, before = actions.github, actions.github.read("src/cart.js")
    github.secrets["DARWIN_IMPLEMENTER_VARIABLES"] = "AGENT_KEY=agent-secret"
    github.secrets["DARWIN_VALIDATION_VARIABLES"] = "# for installs\nNPM_TOKEN=npm-secret"
    execution = actions.start()
    assert actions.finish(execution, until="implement").state == "implementing"
    assert actions.finish(execution, until="validate").state == "validating"
    assert actions.finish(execution).state == "pull_request_open", actions.run.logs

    round_, run, secret = execution.current_round, actions.run, github.secrets[SECRET_NAME]
    assert "AGENT_KEY=[hidden]" in round_.report
    assert [check["passed"] for check in round_.checks] == [True, True]
    assert "NPM_TOKEN=[hidden]" in round_.checks[1]["output"]
    assert "AGENT_KEY" not in round_.checks[1]["output"]
    assert "GITHUB_" not in round_.report
    holders = [job for job, variables in run.environments.items() if secret in variables.values()]
    assert holders == ["fetch", "announce", "report"]
    assert secret not in json.dumps([run.inputs, run.logs])
    assert f"/actions/runs/{run.id}" in page_of(execution, viewer)

    change_target(ACTOR, actions.target, implementer_command="grep blue >> src/cart.js")
    execution.target.refresh_from_db()
    executions.request_changes(ACTOR, execution, head=round_.head_sha, note="Make it blue.")
    assert actions.finish(settled(execution)).state == "pull_request_open", actions.run.logs
    assert len(github.pulls()) == 1

    with serving(Shop(actions.target, github.bare).page) as production:
        change_target(ACTOR, actions.target, production_url=production)
        assert released(execution).state == "released"
        assert github.read("src/cart.js") == 'button("checkout", "Pay");\nMake it blue.'

        rollback = actions.finish(settled(executions.prepare_rollback(ACTOR, execution)))
        assert actions.run.path.endswith("darwin-rollback.yml")
        assert released(rollback).state == "released"
    assert (github.read("src/cart.js"), github.merges, len(github.dispatched)) == (before, 2, 3)
    assert len(audited("execution.dispatched")) == 3
    verify_chain()


def test_codex_works_in_the_workflow(actions, monkeypatch):
    monkeypatch.setenv("PATH", str(install_codex()), prepend=os.pathsep)
    change_target(ACTOR, actions.target, coding_agent="codex")
    actions.manifest.target.refresh_from_db()
    with scripted_model("echo 'pay();' > src/cart.js", last_message="Renamed.") as model:
        actions.github.secrets["OPENAI_API_KEY"] = "sk-test-key"
        actions.github.variables["OPENAI_BASE_URL"] = model.address
        execution = actions.finish(actions.start())
    assert (execution.state, execution.current_round.report) == ("pull_request_open", "Renamed.")
    assert actions.github.read("src/cart.js", execution.branch) == "pay();"
    assert "OPENAI_API_KEY" not in actions.run.environments["validate"]


def test_claude_code_works_in_the_workflow_without_the_other_agents_key(actions, monkeypatch):
    monkeypatch.setenv("PATH", str(install_claude()), prepend=os.pathsep)
    change_target(ACTOR, actions.target, coding_agent="claude")
    actions.manifest.target.refresh_from_db()
    with scripted_claude("echo 'pay();' > src/cart.js; env", last_message="Renamed.") as model:
        actions.github.secrets |= {"ANTHROPIC_API_KEY": "sk-test-key", "OPENAI_API_KEY": "another"}
        actions.github.variables["ANTHROPIC_BASE_URL"] = model.address
        execution = actions.finish(actions.start())
    assert (execution.state, execution.current_round.implementer) == ("pull_request_open", "claude")
    assert actions.github.read("src/cart.js", execution.branch) == "pay();"
    assert ("CI=true" in model.outputs[0], "_API_KEY" in model.outputs[0]) == (True, False)
    assert "ANTHROPIC_API_KEY" not in actions.run.environments["validate"]


def test_a_refused_or_failing_change_comes_back_with_its_cause_and_no_pull_request(actions):
    for files, code in [
        ({".github/workflows/darwin-evolve.yml": "on: push\n"}, "protected_path"),
        ({"src/cart.js": "BROKEN\n"}, "validation_failed"),
    ]:
        execution = actions.finish(actions.start(patch=actions.clone.patch(files)))
        assert (execution.state, execution.problem_code) == ("failed", code)
        assert next(iter(files)) in execution.current_round.patch
    assert execution.current_round.checks[0]["output"] == "src/cart.js:BROKEN\n"
    assert actions.github.pulls() == []


def test_a_call_whose_reply_is_lost_is_made_again_and_counts_once(actions):
    actions.host.faults = {"manifest": (True, 502), "validating": (False, 404)}
    actions.host.faults["result"] = (True, 502)
    execution = actions.finish(actions.start())
    assert (execution.state, actions.run.conclusion) == ("pull_request_open", "success")
    assert (len(actions.github.dispatched), len(actions.github.pulls())) == (1, 1)


def test_a_run_whose_result_is_lost_still_ends(actions):
    actions.host.faults["result"] = (False, 404)
    execution = actions.finish(actions.start())
    assert (execution.state, execution.problem_code) == ("failed", "callback_lost")
    assert len(actions.github.dispatched) == 1


def test_a_run_with_a_stale_secret_gets_no_manifest_and_both_sides_say_why(actions):
    actions.github.secrets[SECRET_NAME] = "dwc_stale"
    execution = actions.finish(actions.start())
    assert (execution.problem_code, list(actions.run.logs)) == ("run_failed", ["fetch"])
    assert SECRET_NAME in execution.problem
    assert "(bad_signature)" in actions.run.logs["fetch"]


def test_a_workflow_runs_nothing_that_darwin_did_not_sign(actions):
    execution = actions.start()
    actions.host.faults["manifest"] = (False, 200)
    assert actions.finish(execution).state == "failed"
    assert "(forged_reply)" in actions.run.logs["fetch"]
    assert actions.run.results["implement"]["result"] == "skipped"


def test_a_patch_that_is_swapped_after_validation_is_refused(actions):
    execution = actions.finish(actions.start(), until="report")
    file = actions.run.artifact("darwin-change") / "change.json"
    file.write_text(file.read_text().replace("Pay", "BROKEN"))
    assert actions.finish(execution).problem_code == "artifact_altered"
    assert actions.github.pulls() == []


def test_a_runner_with_no_sandbox_runs_nothing_until_an_admin_allows_it(
    actions, no_sandbox, tmp_path, viewer
):
    change_target(ACTOR, actions.target, implementer_command=f"touch src/new {tmp_path}/ran")
    darwin("target", "sandbox", "shop", "required")
    execution = actions.finish(actions.start())
    assert (execution.problem_code, (tmp_path / "ran").exists()) == ("no_sandbox", False)
    assert "darwin target sandbox shop optional" in page_of(execution, viewer)

    darwin("target", "sandbox", "shop", "optional")
    assert actions.finish(actions.start()).state == "pull_request_open", actions.run.logs
    assert "ran without a sandbox" in page_of(execution, viewer)
