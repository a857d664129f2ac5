"""schemathesis, over each API's own description. No request may end in a server error."""

import pytest
import schemathesis
from django.core import signals
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from darwin_site.access import tokens
from tests.support.portfolio import make_pack
from tests.support.site import signed_in
from tests.support.vault import put

EXAMPLES = 10
"""For each operation. Raise it for a longer hunt."""


@pytest.fixture
def application(db):
    """It answers inside the test's transaction, as Django's own test client does."""
    edges = (signals.request_started, signals.request_finished)
    for edge in edges:
        edge.disconnect(close_old_connections)
    yield get_wsgi_application()
    for edge in edges:
        edge.connect(close_old_connections)


@pytest.mark.slow
@pytest.mark.parametrize("api", ["/api", "/v1"])
def test_no_request_ends_in_a_server_error(application, admin, target, api, caplog):
    put("hr", "leave", "Leave is 25 days a year.")
    real = {"target": target.slug, "pack_id": make_pack(target, participants=3).public_id}
    real |= {"doc_id": "leave", "slug": "hr", "domain": "hr"}
    secret = tokens.create_token(admin, admin, "fuzzing")
    headers = {"Authorization": f"Bearer {secret}", "Host": "127.0.0.1"}
    schema = schemathesis.openapi.from_wsgi(f"{api}/openapi.json", application, headers=headers)
    errors, admitted = {}, set()

    def fuzz(operation):
        modes = (operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=HealthCheck)
        @given(st.one_of(*modes), st.booleans())
        def send(case, is_about_real_rows):
            # Made-up names alone would seldom get past "not found".
            for part in (case.path_parameters, case.body) if is_about_real_rows else ():
                if isinstance(part, dict):
                    part.update({name: real[name] for name in real.keys() & part.keys()})
            with transaction.atomic():
                reply = case.call(headers=headers)
                transaction.set_rollback(True)
            if reply.status_code != 401:  # some cases leave the token out
                admitted.add(operation.label)
            if reply.status_code >= 500:
                cause = caplog.records[-1].exc_info
                errors[operation.label] = (case.path_parameters, case.query, case.body, cause)

        send()

    operations = [found.ok() for found in schema.get_all_operations()]
    for operation in operations:
        fuzz(operation)

    assert errors == {}
    assert admitted == {operation.label for operation in operations}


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
    headers = {"Authorization": f"Bearer {tokens.create_token(admin, admin, 'script')}"}

    assert signed_in(admin).get(address, headers=headers).status_code < 500
