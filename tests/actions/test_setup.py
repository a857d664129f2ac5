import re

from django.urls import reverse

from darwin_site.access.actors import System
from mutations import checklist
from mutations.delivery.actions.models import SECRET_NAME, CallbackSecret, secret_of
from mutations.targets import mirrors, services
from mutations.targets.services import set_variable
from tests.support.portfolio import make_manifest
from tests.support.site import audited, run_jobs, signed_in

EVOLVE = ".github/workflows/darwin-evolve.yml"
PARTS = ("Runner", "Workflows", "Callback secret", "Address for callbacks", "Starting workflows")


def findings(target):
    return {finding.part: finding for finding in checklist.check(target)}


def test_each_part_is_checked_and_nothing_is_dispatched_while_one_is_broken(actions):
    target, github = actions.target, actions.github
    found = findings(target)
    assert {found[part].status for part in (*PARTS, "Coding agent")} == {"ok"}
    assert (
        found["Actions secrets"].detail == f"GitHub has no {SECRET_NAME}."
    )  # when it was last asked

    github.permissions["actions"] = "read"
    services.request_connection_check(System.COMMAND_LINE, target)
    run_jobs()
    assert "write access to Actions" in findings(target)["Starting workflows"].fix
    assert findings(target)["Actions secrets"].status == "ok"
    assert actions.start().problem_code == "dispatch_refused"

    writing = github.read(EVOLVE).replace("contents: read", "contents: write")
    github.push({EVOLVE: writing, ".darwin/runner/job.py": "older\n"})
    mirrors.fetch(target)
    found = findings(target)
    assert (found["Runner"].status, found["Workflows"].status) == ("missing", "broken")
    assert "darwin init" in found["Runner"].fix
    assert "token that can write" in actions.start().problem
    assert github.dispatched == []


def test_a_runner_without_the_allow_list_is_not_started(actions):
    actions.github.push({".darwin/runner/toolchains.py": None})
    mirrors.fetch(actions.target)
    actions.manifest = make_manifest(actions.target)
    assert "Run `darwin init --actions`" in actions.start().problem
    assert actions.github.dispatched == []


def test_with_no_public_address_the_page_says_so_and_offers_a_worker(actions, settings, admin):
    settings.DARWIN_INGEST_URL = ""
    execution = actions.start()
    assert (execution.problem_code, actions.github.dispatched) == ("actions_not_ready", [])
    assert "no public address" in execution.problem

    browser, offer = signed_in(admin), reverse("actions:use_worker", args=["shop"])
    assert offer in browser.get(reverse("targets:detail", args=["shop"])).text
    browser.post(offer)
    actions.target.refresh_from_db()
    assert actions.target.runs_on == "worker"
    assert not findings(actions.target).keys() & set(PARTS)


def test_an_admin_sees_the_callback_secret_once(actions, admin, reviewer):
    execution, url = actions.start(), reverse("actions:secret", args=["shop"])
    form = {"replacing": secret_of(actions.target.repository).public_id}
    assert signed_in(reviewer).post(url, form).status_code == 403

    browser = signed_in(admin)
    response = browser.post(url, form)
    secret = re.search(r"dwc_[\w-]+", response.text)[0]
    assert "no-store" in response["Cache-Control"]
    reloaded = browser.post(url, form)
    assert "not shown again" in reloaded.text
    for later in (reloaded.text, browser.get(url).text, audited("callback_secret.made")):
        assert secret not in str(later)
    assert secret not in CallbackSecret.objects.get().encrypted_value
    assert (
        actions.signed("manifest", secret=actions.github.secrets[SECRET_NAME])() == "bad_signature"
    )
    assert actions.signed("manifest", secret=secret)() == 200
    assert execution.rounds.get().dispatch.step == "manifest"


def test_the_coding_agents_finding_says_what_it_lacks(target, tmp_path, monkeypatch):
    target.repository = str(tmp_path)
    assert "Choose Codex" in findings(target)["Coding agent"].fix
    target.coding_agent = "codex"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "npm install" in findings(target)["Coding agent"].fix
    (tmp_path / "codex").touch(0o755)
    assert "OPENAI_API_KEY" in findings(target)["Coding agent"].fix
    set_variable(System.DARWIN, target, purpose="implementer", name="OPENAI_API_KEY", value="key")
    assert findings(target)["Coding agent"].status == "ok"
