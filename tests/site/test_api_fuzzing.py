"""schemathesis, over each API's own description. No request may end in a server error."""

import json
from functools import partial

import httpx
import pytest
import schemathesis
from django.core import signals
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from darwin_site.access import services
from darwin_site.access.actors import System
from learning.rules.outputs import schema_for_labels
from learning.services.definitions import add_task
from mutations.targets.services import find_target
from tests.api.test_agents import WORDS
from tests.learning.stories.support import story_of, teacher  # noqa: F401
from tests.site.rows import ids, shared_ids  # noqa: F401
from tests.support.portfolio import make_manifest
from tests.support.site import signed_in
from vault.services.domains import ensure_domain

pytestmark = pytest.mark.stack

EXAMPLES = 10
"""For each operation. Raise it for a longer hunt."""
AWKWARD = ["\0", "\ud800", {"\0\ud800": 1}, float("nan"), 10**30, json.loads("[" * 300 + "]" * 300)]
ONLY_ON_A_TWIN = "POST /v1/reset"


@pytest.fixture
def application(db):
    """It answers inside the test's transaction, as Django's own test client does."""
    edges = (signals.request_started, signals.request_finished)
    for edge in edges:
        edge.disconnect(close_old_connections)
    yield get_wsgi_application()
    for edge in edges:
        edge.connect(close_old_connections)


@pytest.fixture
def real(ids, teacher):  # noqa: F811
    """A name for each parameter, and a body for each operation, with which it succeeds."""
    add_task(System.DARWIN, "next_action", output_schema=schema_for_labels(["paid"]))
    ensure_domain(System.DARWIN, "empty")
    names = {"target": ids["slug"], "pack_id": ids["pack"], "portfolio_id": ids["analysis"]}
    names |= {"execution_id": ids["execution"], "task_slug": "triage", "story_id": "order-1"}
    names |= {"doc_id": "leave", "domain": "hr", "slug": "empty"}
    names |= {"task_name": "next_action", "request_id": ids["exchange"], "task": ids["task"]}
    approved = make_manifest(find_target(ids["slug"]), title="Awaiting a patch")
    names |= {"friction_id": ids["signal"], "journey_id": ids["journey"]}
    names |= {"brief_id": approved.public_id}
    proposal = {"evidence_ids": [ids["signal"]], "areas": ["cart"], **WORDS}
    step = {"story_id": "order-2", "story_type": "checkout_flow", "context": {}}
    document = {"text": "Text.", "topic": "Topic", "supersedes": ""}
    bodies = {
        "/api/targets/{target}/packs": {"friction_id": ids["signal"]},
        "/api/targets/{target}/packs/{pack_id}/proposals": proposal,
        "/api/targets/{target}/briefs/{brief_id}/patches": {"patch": "--- a/src/cart.js\n"},
        "/api/learning/run": {"task_name": "next_action", "input": "Charge me", **step},
        "/api/learning/corrections": {"request_id": ids["exchange"], "output": "refund"},
        "/api/learning/stories": story_of("paid", story_id="order-2").model_dump(mode="json"),
        "/v1/documents": {"doc_id": "new", "domain": "hr", **document},
        "/v1/documents/{doc_id}": {"base_version": 1, **document},
        "/v1/documents/{doc_id}/revert": {"version": 1},
        "/v1/domains": {"domain": "new", "description": "New"},
        "/v1/domains/{slug}": {"description": "People"},
        "/v1/ask": {"input": "How long is leave?", "session_id": None, "document": None},
        "/v1/search": {"input": "leave", "domain": "hr"},
    }
    return names, bodies


def spoilt(body):
    """A body that succeeds, and then the same with one field that is hard to store."""
    return [body, *(body | {name: value} for name in body for value in AWKWARD)]


@pytest.mark.slow
def test_no_request_ends_in_a_server_error(application, admin, real, caplog):
    names, bodies = real
    secret = services.create_token(admin, admin, "fuzzing")
    headers = {"Authorization": f"Bearer {secret}", "Host": "127.0.0.1"}
    client = httpx.Client(transport=httpx.WSGITransport(application), base_url="http://127.0.0.1")
    errors, succeeded = {}, set()

    def send(operation, request, sent):
        with transaction.atomic():
            status = request(headers=headers).status_code
            transaction.set_rollback(True)
        if status < 300:
            succeeded.add(operation.label)
        if status >= 500:
            errors[operation.label] = (sent, caplog.records[-1].exc_info)

    def generate(operation):
        modes = (operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=HealthCheck)
        @given(st.one_of(*modes), st.booleans())
        def generated(case, is_about_real_rows):
            # Made-up names alone would seldom get past "not found".
            for part in (case.path_parameters, case.body) if is_about_real_rows else ():
                if isinstance(part, dict):
                    part.update({name: names[name] for name in names.keys() & part.keys()})
            send(operation, case.call, (case.path_parameters, case.query, case.body))

        generated()

    operations = [
        found.ok()
        for api in ("/api", "/v1")
        for found in schemathesis.openapi.from_wsgi(
            f"{api}/openapi.json", application, headers=headers
        ).get_all_operations()
    ]
    for operation in operations:
        generate(operation)
        query = {one.name: names[one.name] for one in operation.query if one.is_required}
        address = httpx.URL(operation.path.format(**names), params=query)
        for body in spoilt(
            {} if operation.method in ("get", "delete") else bodies.get(operation.path, {})
        ):
            request = partial(client.request, operation.method, address, content=json.dumps(body))
            send(operation, request, body)

    assert errors == {}
    assert {operation.label for operation in operations} - succeeded == {ONLY_ON_A_TWIN}


@pytest.mark.parametrize(
    "address",
    [
        "/v1/audit?until=0282-03-23T18:59:57%2B16:03",
        "/v1/audit?since=0001-01-01T00:00:00%2B01:00&until=9999-12-31T23:59:59-01:00",
        "/v1/audit?user=%00",
        "/api/targets/%00/packs",
        "/api/learning/tasks/%00",
        "/admin/access/user/?username=%00",
    ],
)
def test_what_a_database_cannot_hold_is_no_server_error(admin, address):
    headers = {"Authorization": f"Bearer {services.create_token(admin, admin, 'script')}"}

    assert signed_in(admin).get(address, headers=headers).status_code < 500


@pytest.mark.parametrize(("top", "route"), [("/api", "learning/run"), ("/v1", "search")])
def test_every_failure_of_either_api_has_a_code(client, admin, settings, top, route):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 10
    token = {"Authorization": f"Bearer {services.create_token(admin, admin, 'script')}"}

    def failure(method, name, body="", headers=token):
        reply = client.generic(method, f"{top}/{name}", body, headers=headers)
        return reply.status_code, reply.json()["error"]["code"]

    assert failure("POST", route, headers={}) == (401, "unauthenticated")
    assert failure("POST", route, "{}") == (400, "invalid_request")
    assert failure("POST", route, "{")[0] == 400
    assert failure("POST", route, " " * 11) == (413, "body_too_large")
    assert failure("PUT", route) == (405, "method_not_allowed")
    assert failure("GET", "nothing") == (404, "not_found")
