import asyncio
import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from mcp import Client

from darwin_site.access.services import create_token
from darwin_site.mcp.server import build_server
from mutations.api.routes import ROUTES, WRITES
from mutations.api.serializers import MAX_OUTPUT, MAX_PATCH
from mutations.targets.services import add_target
from tests.genome.history import Shop
from tests.support.vault import Api

SHOP = "/api/targets/shop"


@pytest.fixture
def shop(target, tmp_path):
    return Shop(target, tmp_path / "shop")


def call_tools(user, calls):
    server = build_server(create_token(user, user, "agent"))

    async def talk():
        async with Client(server) as client:
            return [await client.call_tool(name, arguments) for name, arguments in calls]

    return asyncio.run(talk())


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_the_api_and_mcp_give_a_viewer_the_same_and_a_guest_nothing(shop, viewer, guest):
    change = shop.measured_change()
    ids = {
        "target": "shop",
        "pack_id": change.manifest.pack.public_id,
        "portfolio_id": change.manifest.analysis.public_id,
        "execution_id": change.public_id,
        "brief_id": change.manifest.public_id,
        "friction_id": change.manifest.pack.outline.signals[0].id,
        "journey_id": change.manifest.pack.outline.signals[0].examples[0],
    }
    paths = [f"/api{path.format(**ids)}" for path in ROUTES]
    calls = [
        (reader.__name__, {name: value for name, value in ids.items() if f"{{{name}}}" in path})
        for path, reader in ROUTES.items()
    ]
    funnel = [name for name, _ in calls].index("get_funnel")
    calls[funnel][1].update(task="create-assigned-task", by="visitor", where=["viewport=desktop"])
    paths[funnel] += "?task=create-assigned-task&by=visitor&where=viewport=desktop"
    api, outsider = Api(viewer), Api(guest)
    read = [api.get(path).json() for path in paths]
    assert [result.structured_content for result in call_tools(viewer, calls)] == read
    empty = {path for path, each in zip(paths, read, strict=True) if each.get("items") == []}
    assert empty <= {f"{SHOP}/briefs", f"{SHOP}/alerts", f"{SHOP}/experiments"}
    assert not any("error" in each for each in read)

    [outcome], numbers = read[-1]["items"], change.outcomes.first().contents.fitness.numbers
    assert (outcome["execution_id"], outcome["delta"]) == (change.public_id, numbers.delta)
    assert outcome["interval"] == [numbers.score.low, numbers.score.high]

    assert {outsider.get(path).status_code for path in paths} == {403}
    refusals = [json.loads(result.content[0].text) for result in call_tools(guest, calls)]
    assert {each["error"]["code"] for each in refusals} == {"forbidden"}

    shop.roll_back(change)
    [outcome] = api.get(f"{SHOP}/outcomes", execution_id=change.public_id).json()["items"]
    assert (outcome["status"], outcome["delta"], outcome["frictions"]) == ("rolled_back", None, [])
    assert api.get(f"{SHOP}/executions").json()["items"][0]["reverts"] == change.public_id


def test_lists_are_paged_and_long_text_is_cut(shop, viewer, admin):
    change, api = shop.change(), Api(viewer)
    pack, seen, offset = change.manifest.pack, [], 0
    while offset is not None:
        page = api.get(f"{SHOP}/frictions", pack_id=pack.public_id, limit=3, offset=offset).json()
        seen, offset = [*seen, *(each["id"] for each in page["items"])], page["next_offset"]
    assert seen == [signal.id for signal in pack.outline.signals]
    assert page["total"] == len(seen) > 3

    check = {"command": "npm test", "passed": False, "output": "x" * MAX_OUTPUT + "the end"}
    change.rounds.create(number=1, patch="+" * (MAX_PATCH + 1), checks=[check])
    read = api.get(f"{SHOP}/executions/{change.public_id}").json()
    assert (len(read["patch"]), read["patch_is_cut"]) == (MAX_PATCH, True)
    assert read["checks"][0]["output"] == check["output"][-MAX_OUTPUT:]
    assert api.get(f"{SHOP}/executions", state="released").json()["total"] == 0

    def queries():
        with CaptureQueriesContext(connection) as captured:
            for name in ("packs", "portfolios", "executions"):
                api.get(f"{SHOP}/{name}")
        return len(captured)

    with_one = queries()
    shop.change("Another", participants=9)
    assert queries() == with_one

    add_target(admin, "Blog")
    for path, query, code in [
        (f"/api/targets/blog/executions/{change.public_id}", {}, "unknown_execution"),
        ("/api/targets/no%00ne/packs", {}, "unknown_target"),
        (f"{SHOP}/frictions", {"pack_id": "\0"}, "unknown_pack"),
        (f"{SHOP}/frictions", {"evidence_class": "synthetic"}, "no_events"),
        (f"{SHOP}/frictions", {"app_version": "v99"}, "no_events"),
    ]:
        reply = api.get(path, **query)
        assert (reply.status_code, reply.json()["error"]["code"]) == (404, code)
    assert api.get("/api/targets/blog/frictions").json()["items"] == []


@pytest.mark.parametrize("query", [{"limit": 0}, {"limit": 101}, {"offset": -1}, {"state": "x"}])
def test_a_bad_argument_is_named(target, viewer, query):
    reply = Api(viewer).get(f"{SHOP}/executions", **query)
    assert reply.status_code == 400
    assert next(iter(query)) in reply.text


def test_every_route_has_a_typed_reply(client, db):
    described = client.get("/api/openapi.json").json()
    for method, path in [*(("get", path) for path in ROUTES), *(("post", path) for path in WRITES)]:
        operation = described["paths"][f"/api{path}"][method]
        name = operation["responses"]["200"]["content"]["application/json"]["schema"]["$ref"]
        assert described["components"]["schemas"][name.rpartition("/")[2]]["properties"]
