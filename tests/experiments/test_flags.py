import json
import uuid
from collections import Counter

import pytest
from django.core.management import CommandError
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from darwin_site.access.actors import System
from mutations.experiments import public
from mutations.experiments.flags import Person, evaluate
from mutations.experiments.models import Assignment
from mutations.experiments.rules.assignment import POSITIONS, answer, position_of, weight_for
from mutations.observations.ingest.pseudonyms import pseudonym
from mutations.observations.ingest.throttle import IngestLimits
from mutations.observations.models import InboxEvent
from mutations.observations.retention.services.erasure import erase_participant
from tests.experiments.conftest import start
from tests.support.site import darwin, run_jobs

pytestmark = pytest.mark.stack

BULK = "/ofrep/v1/evaluate/flags"
ONE = f"{BULK}/one-page"
PEOPLE = [f"person-{number}" for number in range(24)]
shares = st.integers(1, 100)


@pytest.fixture
def ask(client, target):
    def post(path, who=None, headers=None, **context):
        headers = {"Authorization": f"Bearer {target.ingest_key}", **(headers or {})}
        body = {"context": {"targetingKey": who, **context}}
        return client.post(path, body, "application/json", headers=headers)

    return post


def values(target, people=PEOPLE):
    return [
        evaluate(target, one if isinstance(one, Person) else Person(one))[0].value for one in people
    ]


def exposures():
    rows = InboxEvent.objects.filter(type="exposed").values_list("participant", "details")
    return [(who, json.loads(details)["variant"]) for who, details in rows]


@given(st.integers(0, POSITIONS - 1), st.lists(shares, min_size=2, max_size=5).map(sorted))
def test_as_the_share_widens_nobody_leaves_an_arm_or_loses_the_change(position, widening):
    weight = weight_for(widening[0])
    last = answer(position, share=widening[0], weight=weight)
    for share in widening:
        new = answer(position, share=share, weight=weight, arm=last.arm)
        assert new == last if last.arm else new.value >= last.value
        last = new


@pytest.mark.parametrize(("first", "share"), [(5, 5), (5, 50), (5, 75), (80, 80), (80, 90)])
def test_the_share_gets_the_change_and_the_counted_keep_one_ratio(first, share):
    weight, positions = weight_for(first), [position_of("salt", str(n)) for n in range(20_000)]
    answers = [answer(position, share=share, weight=weight) for position in positions]
    arms = Counter(one.arm for one in answers)
    assert sum(one.value for one in answers) / 200 == pytest.approx(share, abs=1)
    treated = 100 * arms["treatment"] / (arms["treatment"] + arms["control"])
    assert treated == pytest.approx(weight, abs=3)


def test_the_command_widens_stops_and_resumes_with_everybody_in_their_arm(target):
    start(target, share=20)
    again = ("experiment", "start", "shop", "one-page", "--task", "buy")
    people = [f"p{number}" for number in range(80)]
    first = {one: flag for one in people if (flag := evaluate(target, Person(one))[0]).is_counted}
    darwin("experiment", "stop", "shop", "one-page")
    assert not any(values(target, first))
    assert darwin(*again, "--share", 100, "--json")["share"] == 100
    assert values(target, first) == [flag.value for flag in first.values()]
    assert all(values(target, set(people) - set(first)))
    for wrong, code in {("--share", 10): "share_narrows", ("--measure", "value"): "fixed"}.items():
        with pytest.raises(CommandError, match=code):
            darwin(*again, *wrong)


def test_signing_in_keeps_the_arm_for_a_server_and_a_second_device(experiment, target):
    anonymous = values(target, [Person(f"a-{one}", f"a-{one}", True) for one in PEOPLE])
    assert set(anonymous) == {True, False}
    assert values(target, [Person(one, f"a-{one}", True) for one in PEOPLE]) == anonymous
    assert values(target) == anonymous
    phones = [Person(f"b-{one}", f"b-{one}", True) for one in PEOPLE]
    assert values(target, phones) != anonymous
    assert values(target, [Person(one, f"b-{one}", True) for one in PEOPLE]) == anonymous
    assert values(target, phones) == anonymous


def test_a_sign_in_that_only_events_report_keeps_the_arm_too(experiment, target, client):
    anonymous = values(target, [f"a-{one}" for one in PEOPLE])
    shared = {"schemaVersion": 1, "studyId": "default", "sequence": 0, "route": "/"}
    shared |= {"viewport": "mobile", "eventType": "identified", "occurredAt": timezone.now()}
    events = [
        shared | {"eventId": uuid.uuid4(), "sessionId": one, "userId": one, "participantId": device}
        for one in PEOPLE
        for device in (f"b-{one}", f"a-{one}")
    ]
    route = f"/api/telemetry/events?key={target.ingest_key}"
    assert client.post(route, {"events": events}, "application/json").json()["rejected"] == 0
    assert values(target) == anonymous
    assert values(target, [f"b-{one}" for one in PEOPLE]) == anonymous


def test_accounts_that_share_a_browser_do_not_share_an_arm(experiment, target):
    assert set(values(target, [Person(one, "kiosk") for one in PEOPLE])) == {True, False}


def test_one_flag_is_an_exposure_once_a_day_and_all_flags_are_none(experiment, target, ask):
    [listed] = ask(BULK, "ann").json()["flags"]
    assert exposures() == []
    assert ask(ONE, "ann").json() == ask(ONE, "ann").json() == listed
    assert exposures() == [(pseudonym("shop", "ann"), listed["variant"])]
    ask(BULK, "browser-1", participantId="browser-1")
    variant = ask(ONE, "browser-1").json()["variant"]
    assert ("browser-1", variant) in exposures()


def test_only_the_enrolled_are_exposed_whichever_sdk_reports_it(target, ask, client):
    start(target, share=20)
    answers = {one: ask(BULK, one).json()["flags"][0] for one in PEOPLE}
    counted = {pseudonym("shop", k) for k, flag in answers.items() if flag["metadata"]["counted"]}
    assert 0 < len(counted) < len(PEOPLE)
    called = [
        {
            "event": "$feature_flag_called",
            "distinct_id": one,
            "properties": {"$feature_flag": "one-page", "$feature_flag_response": flag["value"]},
        }
        for one, flag in answers.items()
    ]
    client.post("/batch/", {"api_key": target.ingest_key, "batch": called}, "application/json")
    assert {who for who, _ in exposures()} == counted
    for one in PEOPLE:
        ask(ONE, one)
    assert Counter(who for who, _ in exposures()) == dict.fromkeys(counted, 2)


@pytest.mark.parametrize("is_paused", [False, True])
def test_whom_posthogs_sdk_reported_too_early_is_later_exposed_in_either_arm(
    target, client, is_paused
):
    start(target, share=5)
    key, reported = {"api_key": target.ingest_key}, set()

    def read_flag(who):
        """As the SDKs do, which report each value once."""
        flags = client.post("/flags/?v=2", key | {"distinct_id": who}, "application/json").json()
        value = flags["flags"]["one-page"]["enabled"]
        called = {"$feature_flag": "one-page", "$feature_flag_response": value}
        event = {"event": "$feature_flag_called", "distinct_id": who, "properties": called}
        if (who, value) not in reported:
            client.post("/batch/", key | {"batch": [event]}, "application/json")
        reported.add((who, value))
        return pseudonym("shop", who), str(value).lower()

    if is_paused:
        darwin("experiment", "stop", "shop", "one-page")
    for one in PEOPLE:
        read_flag(one)
    darwin("experiment", "start", "shop", "one-page", "--task", "buy", "--share", 50)
    given = {read_flag(one) for one in PEOPLE}
    assert set(exposures()) == given


def test_all_flags_are_not_sent_again_until_they_change(experiment, ask):
    known = {"If-None-Match": ask(BULK, "ann")["ETag"]}
    assert ask(BULK, "ann", known).status_code == 304
    darwin("experiment", "stop", "shop", "one-page")
    [flag] = ask(BULK, "ann", known).json()["flags"]
    assert (flag["value"], flag["reason"]) == (False, "DISABLED")


def test_failures_are_worded_as_the_protocol_says(experiment, target, ask, client, monkeypatch):
    def failure(response):
        assert response.json()["errorDetails"]
        return response.status_code, response.json()["errorCode"], response.json().get("key")

    assert failure(ask(f"{BULK}/no%00ne", "ann")) == (404, "FLAG_NOT_FOUND", "no\0ne")
    assert failure(ask(ONE)) == (400, "TARGETING_KEY_MISSING", "one-page")
    assert failure(ask(BULK, ["ann"])) == (400, "INVALID_CONTEXT", None)
    assert failure(ask(BULK, "ann", {"Authorization": "Bearer wrong"}))[0] == 401
    assert failure(ask(BULK, "ann", {"Origin": "https://other.example"}))[0] == 403
    broken = client.post(ONE, "{", "application/json", headers={"X-API-Key": target.ingest_key})
    assert failure(broken) == (400, "PARSE_ERROR", "one-page")
    monkeypatch.setattr(public, "limits", IngestLimits(1))
    last = [ask(BULK, "ann") for _ in range(20)][-1]
    assert (failure(last)[0], last["Retry-After"]) == (429, "1")


def test_an_erased_participant_loses_their_assignments(experiment, target, ask):
    ask(ONE, "ann", participantId="browser-1")
    ask(ONE, "bob")
    erase_participant(System.COMMAND_LINE, target, "ann")
    run_jobs()
    assert [row.participant for row in Assignment.objects.all()] == [pseudonym("shop", "bob")]
