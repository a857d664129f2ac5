"""A team's own agent, from a friction to a change in review."""

import asyncio
import json
import os
import re
import shlex
import subprocess
import tempfile
import tomllib
from pathlib import Path

import httpx2
import pytest
from django.template import RequestContext, Template
from django.test import Client as Browser
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from platformdirs import user_cache_path

from darwin_site.access import services as access
from darwin_site.mcp import clients
from mutations.delivery.models import Execution
from mutations.delivery.services import executions
from mutations.frictions.queries import ranked
from mutations.portfolio import services
from mutations.portfolio.models import Analysis
from mutations.targets.services import change_target
from tests.support import delivery
from tests.support.codex import install_codex, scripted_model
from tests.support.delivery import CLEARER, press, settled
from tests.support.site import audited, signed_in

contract, shop = delivery.contract, delivery.shop

WORDS = {
    "title": "Name the result on the button",
    "hypothesis": "People click again because nothing says what it does.",
    "change": "Label the checkout button Buy now.",
    "tradeoffs": "The label is longer.",
    "acceptance_criteria": ["The button says Buy now."],
    "validation_plan": ["Compare completion before and after."],
}
SHOP = "/api/targets/shop"
ACCEPT = {"Accept": "application/json, text/event-stream"}


class Agent:
    """Over the API, which gives what the tools do."""

    def __init__(self, user):
        self.token = access.create_token(user, user, "agent")
        self.client = Browser(headers={"Authorization": f"Bearer {self.token}"})

    def get(self, path, **query):
        return self.client.get(SHOP + path, query).json()

    def post(self, path, **body):
        return self.client.post(SHOP + path, body, "application/json").json()

    def propose(self, **changes):
        [first, *_] = self.get("/frictions", grouped=True, state="open")["items"]
        pack = self.post("/packs", friction_id=first["friction_id"])
        draft = WORDS | {"evidence_ids": pack["evidence_ids"], "areas": pack["areas"][:1]}
        return self.post(f"/packs/{pack['pack_id']}/proposals", **draft | changes)

    def submit(self, brief, patch):
        return self.post(f"/briefs/{brief['id']}/patches", patch=patch)


@pytest.fixture
def agent(operator):
    return Agent(operator)


def approve(user, brief):
    return signed_in(user).post(f"{brief['url']}manifest/", {"mutation": "M1"})


def test_a_refusal_says_what_to_mend_and_nothing_is_stored(shop, agent, monkeypatch):
    signal, before = shop.manifest.pack.outline.signals[0], Analysis.objects.count()
    for change, code, remedy in [
        ({"evidence_ids": ["FR-1"]}, "unknown_evidence", f"evidence_ids[0].*{signal.id}"),
        (
            {"areas": ["moon"]},
            "out_of_scope_area",
            "areas[0]: “moon”.*Choose among: cart, navigation",
        ),
        ({"task": "fly"}, "unknown_task", f"Choose among: .*{signal.task}"),
        ({"title": "x" * 121}, "invalid_request", "title: .*120"),
        ({"title": " "}, "invalid_mutation", "title: "),
        ({"change": "a\0b"}, "invalid_request", "change: .*control characters"),
        ({"change": "\ud800"}, "invalid_request", "change: "),
        ({"origin": "person"}, "invalid_request", "origin: "),
    ]:
        error = agent.propose(**change)["error"]
        assert error["code"] == code, error
        assert re.search(remedy.replace("[0]", ".0."), error["message"]), error
    assert Analysis.objects.count() == before

    monkeypatch.setattr(services, "AGENT_PROPOSALS_AN_HOUR", 2)
    assert agent.propose()["id"] == agent.propose()["id"] != agent.propose(title="Other")["id"]
    assert agent.propose(title="A third")["error"]["code"] == "too_many_proposals"


def test_a_person_finds_the_proposal_and_may_decline_it(shop, agent, reviewer, rf):
    def friction_page():
        request, evidence = rf.get("/"), shop.manifest.pack.outline
        request.user, found = reviewer, ranked(shop.target, evidence)[0]
        panel = Template("{% load panels %}{% fix_this friction %}")
        return panel.render(RequestContext(request, {"friction": found}))

    brief, browser = agent.propose(), signed_in(reviewer)
    page = Analysis.objects.get(public_id=brief["id"]).get_absolute_url()
    assert (page in browser.get("/").text, page in friction_page()) == (True, True)
    assert "Proposed by an agent of operator" in browser.get(page).text
    assert agent.submit(brief, shop.clone.patch(CLEARER))["error"]["code"] == "not_approved"
    assert agent.client.post(f"{page}manifest/", {"mutation": "M1"}).url.startswith("/login/")
    listed = [one["status"] for one in agent.get("/briefs")["items"]]
    assert listed == ["awaiting_patch", "awaiting_approval"]

    browser.post(f"{page}decline/", {"reason": "That page is going."})

    read = agent.get(f"/briefs/{brief['id']}")
    assert (read["status"], read["problem"]) == ("declined", "That page is going.")
    assert (page in browser.get("/").text, page in friction_page()) == (False, False)


def test_approving_among_a_frictions_proposals_leaves_the_patch_to_its_agent(shop, agent, admin):
    change_target(admin, shop.target, implementer_command="false")
    brief = agent.propose()
    analysis = Analysis.objects.get(public_id=brief["id"])
    page = f"/t/shop/mutations/fix/{analysis.contents.citations[0].id}/{analysis.pack.public_id}/"

    signed_in(admin).post(page, {"proposal": f"{brief['id']}.M1"})

    assert agent.get(f"/briefs/{brief['id']}")["status"] == "awaiting_patch"


@pytest.mark.slow
def test_an_agent_mends_a_failure_and_a_reviewers_note_until_a_person_says_no(
    shop, agent, reviewer
):
    brief = agent.propose()
    approve(reviewer, brief)
    shop.clone.commit({"src/other.js": "// A colleague's work\n"})
    assert agent.get(f"/briefs/{brief['id']}")["base_commit"] == shop.main

    def round_of(files):
        sent = agent.submit(brief, patch := shop.clone.patch(files))
        assert agent.submit(brief, patch) == sent
        settled(Execution.objects.get())
        return agent.get(f"/briefs/{brief['id']}")

    for bad in ("Change the label.", "--- a\0", "--- a\n" + "+" * 1_000_000):
        assert agent.submit(brief, bad)["error"]["code"] in ("invalid_patch", "patch_too_large")
    failed = round_of({".github/workflows/x.yml": "on: push\n"})
    assert (failed["status"], failed["problem_code"]) == ("failed", "protected_path")
    failed = round_of({"src/cart.js": "BROKEN\n"})
    assert [check["command"] for check in failed["failed_checks"]] == ["sh check.sh"]
    assert round_of(CLEARER)["status"] == "in_review"
    assert agent.submit(brief, "--- a\n")["error"]["code"] == "wrong_state"

    change = Execution.objects.get()
    assert (change.manifest.created_by, change.manifest.base_sha) == (reviewer, shop.main)
    lists = [f"/t/shop/{name}/" for name in ("reviews", "mutations", "genome")]
    for page in (change.get_absolute_url(), *lists):
        assert "Proposed by an agent" in signed_in(reviewer).get(page).text
    press(reviewer, change, "request_changes", head=change.current_round.head_sha, note="Say Pay.")
    asked = agent.get(f"/briefs/{brief['id']}")
    assert (asked["status"], asked["reviewer_note"]) == ("changes_requested", "Say Pay.")
    assert round_of({"src/cart.js": "BROKEN again\n"})["reviewer_note"] == "Say Pay."
    passed = round_of({"src/cart.js": 'button("checkout", "Pay");\n'})
    assert (passed["status"], passed["reviewer_note"], passed["round"]) == ("in_review", None, 5)

    executions.reject(reviewer, change, "Not this quarter.")
    assert agent.get(f"/briefs/{brief['id']}")["problem"] == "Not this quarter."
    assert agent.submit(brief, shop.clone.patch(CLEARER))["error"]["code"] == "wrong_state"
    assert Execution.objects.count() == 1


def test_the_door_takes_only_a_live_tokens_posts_of_a_bounded_size(agent, operator):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}

    def status(client=agent.client, body=ping, **headers):
        return client.post("/mcp", body, "application/json", headers=ACCEPT | headers).status_code

    assert status() == 200
    assert (status(signed_in(operator)), status(Origin="https://other.example")) == (401, 403)
    assert (status(body="{"), status(body=ping | {"id": "x" * 3_000_000})) == (400, 413)
    assert agent.client.get("/mcp").status_code == 405
    access.revoke_tokens_of(operator, operator)
    assert status() == 401


def test_the_account_page_puts_a_new_token_into_each_clients_lines(operator):
    page = signed_in(operator).post("/account/", {"label": "agent"}).context
    claude, codex, cursor, code = (client.text for client in page["clients"])
    address, header = page["mcp_address"], {"Authorization": f"Bearer {page['secret']}"}

    assert shlex.split(claude)[-3:] == [
        address,
        "--header",
        f"Authorization: Bearer {page['secret']}",
    ]
    assert tomllib.loads(codex)["mcp_servers"]["darwin"] == {"url": address, "http_headers": header}
    assert json.loads(cursor)["mcpServers"]["darwin"] == {"url": address, "headers": header}
    assert json.loads(code)["servers"]["darwin"]["headers"] == header


def talk(url, token, conversation, mode):
    async def run():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60) as http,
            Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as client,
        ):
            return await conversation(client)

    return asyncio.run(run())


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_goes_from_a_friction_to_a_review(
    live_server, shop, agent, reviewer, mode
):
    def call(tool, token=agent.token, **arguments):
        arguments["target"] = "shop"
        result = talk(
            live_server.url, token, lambda client: client.call_tool(tool, arguments), mode
        )
        return json.loads(result.content[0].text) if result.is_error else result.structured_content

    name = call("list_frictions", grouped=True, state="open")["items"][0]["friction_id"]
    friction = call("get_friction", friction_id=name)
    journey = call("get_journey", journey_id=friction["example_journeys"][0])
    assert any(step["frictions"] for step in journey["items"])
    pack = call("build_pack", friction_id=name)
    cited = {"pack_id": pack["pack_id"], "evidence_ids": pack["evidence_ids"]}
    assert call("propose_mutation", **cited, **WORDS)["error"]["message"] == "areas: Field required"
    brief = call("propose_mutation", **cited, **WORDS, areas=pack["areas"][:1])
    approve(reviewer, brief)
    assert WORDS["change"] in call("get_brief", brief_id=brief["id"])["brief"]
    patch = {"brief_id": brief["id"], "patch": shop.clone.patch(CLEARER)}
    viewer = access.add_user(access.System.DARWIN, "viewer", access.Role.VIEWER)
    assert call("submit_patch", Agent(viewer).token, **patch)["error"]["code"] == "forbidden"
    assert call("submit_patch", **patch)["status"] == "checking"
    settled(Execution.objects.get())

    assert call("get_brief", brief_id=brief["id"])["status"] == "in_review"
    refusals = {
        (one["details"]["tool"], one["details"]["code"]) for one in audited("request.refused")
    }
    assert refusals == {("propose_mutation", "invalid_request"), ("submit_patch", "forbidden")}


CODEX_SETTINGS = """\
model = "m1"
model_provider = "test"
model_providers.test = {{ name = "Test", base_url = "{address}", wire_api = "responses" }}
approval_policy = "never"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ apps = false, plugins = false, shell_snapshot = false }}
{darwin}
required = true
default_tools_approval_mode = "approve"
"""


def run_codex(script, url, token, folder):
    """`script` yields a tool's name and its arguments, and is sent what Codex got back."""

    def next_item():
        outputs = model.command_outputs
        try:
            name, arguments = script.send(_text_of(outputs[-1]) if outputs else None)
        except StopIteration:
            return last_item()
        item = {"type": "function_call", "call_id": f"call_{len(outputs)}", "name": name}
        own = {} if name == "exec_command" else {"namespace": "mcp__darwin"}
        return item | own | {"arguments": json.dumps(arguments)}

    [pasted] = (one.text for one in clients.setups(f"{url}/mcp", token) if one.name == "Codex")
    cache = user_cache_path("darwin-tests", ensure_exists=True)
    with scripted_model() as model, tempfile.TemporaryDirectory(dir=cache) as home:
        last_item, model.next_item = model.next_item, next_item
        settings = CODEX_SETTINGS.format(address=model.address, darwin=pasted)
        Path(home, "config.toml").write_text(settings)
        command = ["exec", "--ephemeral", "--sandbox=workspace-write", "Fix the worst friction."]
        done = subprocess.run(
            [install_codex() / "codex", *command],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": home, "CODEX_HOME": home},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
        )
    assert done.returncode == 0, done.stderr.decode()[-3_000:]
    return model


def _text_of(output):
    text = output if isinstance(output, str) else "\n".join(part["text"] for part in output)
    return text.partition("Output:\n")[2].strip()


@pytest.mark.slow
def test_codex_does_the_work_with_the_lines_from_the_account_page(
    live_server, shop, agent, reviewer, tmp_path
):
    def call(name, **arguments):
        return json.loads((yield name, {"target": "shop", **arguments}))

    def propose():
        listed = yield from call("list_frictions", grouped=True, state="open", limit=1)
        pack = yield from call("build_pack", friction_id=listed["items"][0]["friction_id"])
        cited = {"pack_id": pack["pack_id"], "evidence_ids": pack["evidence_ids"], **WORDS}
        refusal = yield from call("propose_mutation", **cited, areas=["payments"])
        area = re.search(r"Choose among: (\w+)", refusal["error"]["message"])[1]
        yield from call("propose_mutation", **cited, areas=[area])

    def implement():
        waiting = (yield from call("list_briefs"))["items"][0]
        brief = yield from call("get_brief", brief_id=waiting["id"])
        edit = f"sed -i 's/Buy/Buy now/' src/cart.js && git diff {brief['base_commit']} | cat"
        patch = yield "exec_command", {"cmd": edit, "yield_time_ms": 30_000}
        yield from call("submit_patch", brief_id=brief["id"], patch=patch)

    shop.clone.git("clone", ".", str(checkout := tmp_path / "checkout"))
    model = run_codex(propose(), live_server.url, agent.token, checkout)
    assert "Propose one change, for a person" in json.dumps(model.requests[0]["tools"])
    approve(reviewer, agent.get("/briefs")["items"][-1])
    run_codex(implement(), live_server.url, agent.token, checkout)

    change = shop.release(settled(Execution.objects.get()), by=reviewer)
    assert (change.state, change.manifest.contents.origin) == ("released", "agent")
    assert shop.clone.git("show", "main:src/cart.js") == CLEARER["src/cart.js"].strip()
