"""Every route, MCP tool and `--json` command gives the fields that reply_fields.txt pins."""

import asyncio
import io
import json
import re
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from darwin_site.access.services import create_token
from darwin_site.mcp.server import all_tools, build_server
from harness.models import Skill
from mutations.targets.models import Target
from mutations.targets.services import set_tasks
from tests.gateway.conftest import TRIAL_REPLY
from tests.intake.support import MODEL, scripted_ollama
from tests.learning.stories.support import story_of
from tests.support.evidence import SIMULATED_TASKS, simulated_events
from tests.support.harness import EXAMPLE, EXAMPLE_PAGE
from tests.support.model_server import model_server
from tests.support.repositories import Clone, make_repository
from tests.support.site import darwin
from tests.test_docs import listed


def read_pinned():
    text = re.sub(r"(?m)^#.*\n", "", Path(__file__).with_name("reply_fields.txt").read_text())
    pinned = {}
    for entry in text.strip().split("\n\n"):
        fields = {
            f"{within}.{name}" if within else name
            for within, names in re.findall(r"(?m)^ +(?:(\S+): )?(.*)", entry)
            for name in names.split()
        }
        pinned |= dict.fromkeys(re.findall(r"(?m)^\S.*", entry), fields)
    return pinned


PINNED = read_pinned()
ORDERS = "user_id,event,timestamp\n" + "".join(
    f"{user},{name},2026-03-02T09:0{minute}:00Z\n"
    for user in range(8)
    for minute, name in enumerate(["add_to_cart", "purchase"][: 1 + user % 2])
)


def fields_of_schema(schema, root):
    if "$ref" in schema:
        target = root
        for key in schema["$ref"].split("/")[1:]:
            target = target[key]
        yield from fields_of_schema(target, root)
    for inner in [
        *schema.get("anyOf", ()),
        schema.get("items"),
        schema.get("additionalProperties"),
    ]:
        if isinstance(inner, dict):
            yield from fields_of_schema(inner, root)
    for name, inner in schema.get("properties", {}).items():
        yield name
        yield from (f"{name}.{field}" for field in fields_of_schema(inner, root))


def fields_of(value):
    if isinstance(value, list):
        for item in value:
            yield from fields_of(item)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield name
            yield from (f"{name}.{field}" for field in fields_of(inner))


@pytest.fixture
def described(client, admin, settings):
    """The fields of each reply that has a schema."""
    settings.MCP_TOOL_PROFILE = "full"
    found = {}
    for api in ("/api", "/v1"):
        document = client.get(f"{api}/openapi.json").json()
        for path, methods in document["paths"].items():
            for method, operation in methods.items():
                found[f"{method.upper()} {path}"] = {
                    field
                    for status, reply in operation["responses"].items()
                    if status.startswith("2")
                    for content in reply.get("content", {}).values()
                    for field in fields_of_schema(content["schema"], document)
                }
    server = build_server(create_token(admin, admin, "schemas"))
    for tool in asyncio.run(server.list_tools()):
        found[tool.name] = set(fields_of_schema(tool.output_schema or {}, tool.output_schema))
    return {name: fields for name, fields in found.items() if fields}


def test_a_reply_with_a_schema_has_exactly_its_pinned_fields(described):
    assert described == {name: PINNED.get(name) for name in described}


def test_every_tool_and_every_command_that_prints_json_is_pinned(settings):
    settings.MCP_TOOL_PROFILE = "full"
    forms = (form for form in listed("Commands") if "[--json]" in form)
    commands = {re.match(r"darwin( [a-z][a-z-]*)+", form)[0] for form in forms}
    assert commands == {name for name in PINNED if name.startswith("darwin ")}
    assert {tool.name for tool in all_tools()} <= PINNED.keys()


class Replies(dict):
    """A real reply to each call, by its name in the table."""

    def __init__(self, user, folder, site):
        self.user, self.folder, self.site = user, folder, site
        self.token = create_token(user, user, "replies")

    def file(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def command(self, name, *arguments):
        """One that fails, as a replay does with no browser, still prints its report."""
        stdout, words = io.StringIO(), [*name.split(), *map(str, arguments), "--json"]
        with suppress(CommandError, SystemExit):
            call_command(*words, stdout=stdout, stderr=io.StringIO())
        reply = self[f"darwin {name}"] = json.loads(stdout.getvalue())
        assert "error" not in reply, reply
        return reply

    def route(self, name, address="", **body):
        method, path = name.split()
        client = Client(headers={"Authorization": f"Bearer {self.token}"})
        reply = client.generic(method, address or path, json.dumps(body), "application/json")
        self[name] = reply.json()

    def tool(self, name, **arguments):
        [tool] = (tool for tool in all_tools() if tool.name == name)
        self[name] = tool.function(self.user, **arguments)


def of_the_loop(replies):
    (repository := replies.folder / "repository").mkdir()
    clone = Clone(repository)
    clone.git("init")
    clone.write({"index.html": "<head></head>", "src/auth/login.js": ""})
    replies.command("init", clone.path)
    replies.command("target add", "shop", "--production-url=https://shop.example")
    set_tasks(replies.user, target := Target.objects.get(), SIMULATED_TASKS)
    tested = make_repository(replies.folder / "tested", validationCommands=[])
    darwin("target", "add", "tested", "--repo", tested.path)
    replies.command("target test", "tested")
    Target.objects.get(slug="tested").delete()
    for version in "12":
        events = map(json.dumps, simulated_events(participants=10, app_version=version))
        darwin("events", "import", "shop", replies.file("events.jsonl", "\n".join(events)))
    replies.command("evidence build", "shop", "--app-version=1")
    replies.command("funnel", "shop", SIMULATED_TASKS[0].id, "--by=visitor")
    replies.command("experiment start", "shop", "flag", "--task", SIMULATED_TASKS[0].id)
    replies.command("experiment stop", "shop", "flag")
    rows = "".join(f"{arm},page_view,2026-03-02T09:00:00Z,{arm}\n" for arm in "AB")
    assigned = replies.file("arms.csv", f"user_id,event,timestamp,layout\n{rows}")
    darwin("events", "import", "shop", assigned, "--keep=layout")
    arms = "--by=layout", "--control=A", "--source=measured"
    replies.command("experiment compare", "shop", *arms, "--task", SIMULATED_TASKS[0].id)
    replies.command("fitness compare", "shop", "--baseline=1", "--evolved=2")
    visit = "ann,page_view,{},https://shop.example/cart\n"
    log = "user_id,event,timestamp,url\n" + visit.format("2026-03-02T09:00:00Z") + visit.format("")
    imported = replies.command("events import", "shop", replies.file("log.csv", log))
    replies.command("events imports", "shop")
    replies.command("events repair", "shop")
    replies.command("events undo", "shop", imported["id"])
    set_tasks(replies.user, target, [])
    darwin("events", "import", "shop", replies.file("orders.csv", ORDERS))
    replies.command("tasks propose", "shop", "--app-version=unversioned")
    address = f"/api/telemetry/events?key={target.ingest_key}"
    replies.route("POST /api/telemetry/events", address, events=[{}])


def of_intake(replies):
    samples, folder = "testdata/guided_intake", replies.folder
    seed = f"--seed={samples}/seed/product_search.json"
    session, run = f"--session={folder}/session.json", f"--run={folder}/run.json"
    replies.command("intake seed", seed, session, f"--context={folder}/context.json")
    replies.command(
        "intake guide", seed, session, run, f"--profile={samples}/profile/catalogue.json"
    )
    replies.command("intake guide-status", session, run)
    replies.command("intake verify-replay")
    with scripted_ollama() as ollama:
        replies.command("intake verify-live", "--model", MODEL, "--base-url", ollama.url)


def of_the_harness(replies):
    start = {"preconditions": [{"kind": "start_url", "value": replies.site}]}
    contract = replies.file("contract.json", json.dumps(EXAMPLE | start))
    page = [f"--mock-final-{part}={EXAMPLE_PAGE[part]}" for part in ("url", "text")]
    run = replies.command("harness run", "--contract", contract, *page)
    replies.command("harness verify", run["skill_id"])
    replies.command("harness suite")
    replies.tool("harness.start_convergence", contract=EXAMPLE, mock_final_observation=EXAMPLE_PAGE)
    for name in ("get_status", "get_trace", "graduate"):
        replies.tool(f"harness.{name}", run_id=run["run_id"])
    replies.tool("harness.list_runs")
    replies.tool("harness.list_candidates")
    replies.tool("harness.get_candidate", skill_id=run["skill_id"])
    Skill.objects.update(simulated=False)  # or it would be refused before any report
    replies.command("harness replay", run["skill_id"])


def of_learning(replies):
    replies.command("learning add", "triage", "--labels=billing,delivery")
    replies.command("learning status")
    rows = replies.file("rows.csv", "text,team\nmy parcel,delivery\n")
    replies.command("learning replay", rows, "--input=text", "--label=team")
    story = replies.file("story.jsonl", story_of("paid").as_line().decode())
    replies.command("stories import", story)
    replies.command("stories rebuild")
    replies.route("GET /v1/models")
    replies.route("GET /v1/models/{task_name}", "/v1/models/triage")
    with model_server({"answer": "billing"}) as teacher:
        teacher.add_profile()
        messages = [{"role": "user", "content": "a refund"}]
        replies.route("POST /v1/chat/completions", model="triage", messages=messages)


def of_models(replies):
    with model_server(TRIAL_REPLY) as server:
        where = f"--base-url={server.url}/v1"
        replies.command("model add", "team", "--provider=chat", where, "--model=scripted")
        replies.command("model try", "team")


def of_the_vault(replies):
    replies.command("vault add", replies.file("leave.md", "Leave is 25 days."), "--domain=hr")
    suite = replies.file("suite.yaml", "scenarios: [{id: leave, as: nobody, denied: /v1/audit}]")
    replies.command("vault eval", suite, "--profile=ask")


def of_the_installation(replies):
    replies.route("GET /healthz")
    replies.route("GET /healthz/all")
    replies.command("doctor")
    replies.command("audit verify")
    replies.command("backup", replies.folder / "backup.zip")
    call_command("flush", interactive=False)
    replies.command("restore", replies.folder / "backup.zip")


def test_a_reply_with_no_schema_has_at_least_its_pinned_fields(
    live_server, transactional_db, described, admin, settings, tmp_path, monkeypatch
):
    settings.DARWIN_HOME, settings.HARNESS_ROOT = tmp_path / "home", tmp_path / "home/harness"
    settings.DARWIN_HOME.mkdir()
    settings.STORY_LEARNING_ENABLED = True
    settings.HARNESS_CHROMIUM = str(tmp_path / "no-browser")
    monkeypatch.setattr(sys, "stdin", io.StringIO(":quit\n"))
    monkeypatch.setenv("KV_URL", live_server.url)
    replies = Replies(admin, tmp_path, live_server.url)

    for call in (
        of_the_installation,
        of_the_loop,
        of_intake,
        of_the_harness,
        of_learning,
        of_models,
        of_the_vault,
    ):
        call(replies)

    assert replies.keys() == PINNED.keys() - described.keys()
    lacking = {name: PINNED[name] - set(fields_of(reply)) for name, reply in replies.items()}
    assert not {name: fields for name, fields in lacking.items() if fields}
