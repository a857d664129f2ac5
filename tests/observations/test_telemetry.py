import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from mutations.observations.ingest import telemetry
from mutations.observations.ingest.batches import MAX_BYTES, Batch
from mutations.observations.ingest.throttle import Throttle, TooManyRequests
from mutations.observations.models import Cohort, InboxEvent, InboxSession
from mutations.observations.rules.events import from_ms
from mutations.observations.store import inbox
from tests.observations.sessions import START, Visit, one_event
from tests.support.events import stored_events
from tests.support.evidence import simulated_events

pytestmark = pytest.mark.stack


def test_one_bad_event_does_not_sink_its_batch_and_a_retry_is_harmless(post):
    good = Visit().click("buy").events
    batch = [good[0], one_event(sequence="\ud800"), good[1], good[1]]
    response = post(batch)
    assert response.json() == {
        "accepted": 2,
        "duplicates": 1,
        "settings": {"modules": ["describe"]},
        "rejected": 1,
        "rejections": [
            {"index": 1, "reason": "sequence must be a whole number from 0 to 2147483647"}
        ],
    }
    assert response["Access-Control-Allow-Origin"] == "https://shop.example"
    assert not response.cookies
    assert post(batch).json()["duplicates"] == 3
    assert len(stored_events()) == Cohort.objects.get().event_count == 2


@pytest.mark.parametrize("origin", ["https://staging.shop.example", "http://shop.example", "null"])
def test_a_page_outside_production_cannot_send(post, origin):
    response = post([one_event()], origin=origin)
    assert (response.status_code, response.json()["error"]["code"]) == (403, "origin_not_allowed")
    assert "Access-Control-Allow-Origin" not in response
    assert not stored_events()


def test_a_server_with_the_key_may_send_measured_events_gzipped(post):
    post(gzip.compress(json.dumps({"events": [one_event()]}).encode()), origin=None)
    assert Cohort.objects.get().evidence_class == "measured"


@pytest.mark.parametrize("key", ["", "dwk_wrong", "%00"])
def test_a_wrong_key_is_refused(post, key):
    response = post([one_event()], key=key)
    assert (response.status_code, response.json()["error"]["code"]) == (403, "unknown_key")


def test_the_key_cannot_read(client, target):
    assert client.get(f"/api/telemetry/events?key={target.ingest_key}").status_code == 405


def test_a_preflight_from_production_is_answered(client, target):
    url = f"/api/telemetry/events?key={target.ingest_key}"
    response = client.options(url, headers={"Origin": "https://shop.example"})
    assert "Content-Type" in response["Access-Control-Allow-Headers"]
    assert response["Access-Control-Allow-Origin"] == "https://shop.example"


REFUSED = {
    "oversized": (b" " * (MAX_BYTES + 1), 413, "batch_too_large"),
    "bomb": (gzip.compress(b" " * 20 * MAX_BYTES), 413, "batch_too_large"),
    "too many": (json.dumps({"events": [{}] * 501}).encode(), 413, "too_many_events"),
    "deep": (b'{"events":' + b"[" * 20 + b"]" * 20 + b"}", 413, "batch_too_deep"),
    "very deep": (b"[" * 200_000, 413, "batch_too_deep"),
    "damaged gzip": (b"\x1f\x8b and so on", 400, "invalid_batch"),
    "not UTF-8": (b'{"events": ["\xff"]}', 400, "invalid_batch"),
    "a bare list": (b"[]", 400, "invalid_batch"),
    "no time": (b'{"events": [], "sentAt": 5}', 400, "invalid_batch"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_body_beyond_the_limits_is_refused_with_a_cause_that_the_page_can_read(post, case):
    body, status, code = REFUSED[case]
    response = post(body)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert "Access-Control-Allow-Origin" in response


def test_the_rate_limit_recovers_and_is_kept_for_each_target():
    throttle = Throttle(per_second=1, burst=1)
    throttle.admit("a", now=0)
    throttle.admit("b", now=0)
    with pytest.raises(TooManyRequests):
        throttle.admit("a", now=0.5)
    throttle.admit("a", now=1)


def test_a_clock_that_is_a_day_fast_is_corrected_and_gaps_are_kept(post):
    visit = Visit(start=timezone.now() + timedelta(days=1)).click("buy", after=1_234)
    assert "sentAt" in post(visit.events).json()["rejections"][0]["reason"]
    post(visit.events, sentAt=visit.now.isoformat())
    first, second = stored_events()
    assert second.occurred_ms - first.occurred_ms == 1_234
    assert abs(second.occurred_ms - second.received_ms) <= 1


def test_an_event_with_no_version_takes_the_deployment_verified_at_its_time(post, target):
    for days, version in enumerate(["v1", "v2"]):
        target.deployments.create(app_version=version, verified_at=START + timedelta(days))
    for hours in (-1, 1, 25):
        post(Visit(str(hours), start=START + timedelta(hours=hours), appVersion=None).events)
    events = [event for event in stored_events() if event.version_inferred]
    assert [event.version for event in events] == ["unversioned", "v1", "v2"]
    assert from_ms(events[1].occurred_ms) > START


def test_secrets_reach_no_table(post):
    visit = Visit(route="/u/MARKER@example.com?q=MARKER#MARKER", userId="MARKER", note="MARKER")
    visit.emit("route_changed", fromRoute="/a?MARKER", text="MARKER")
    assert post([{**e, "sessionId": "MARKER"} for e in visit.events]).json()["accepted"] == 2
    assert "MARKER" not in repr(
        [list(model.objects.values()) for model in (InboxEvent, InboxSession)]
    )


def test_a_repeated_id_under_another_version_leaves_nothing_behind(post):
    post([one_event()])
    assert post([one_event(appVersion="2")]).json()["duplicates"] == 1
    assert (Cohort.objects.count(), InboxSession.objects.count()) == (1, 1)


def test_a_full_session_takes_no_more_and_a_retry_reads_the_same(post, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_SESSION_EVENTS", 3)
    events = Visit().click("buy", times=4).events
    post(events[:2])
    answers = [post(events + Visit("other").events).json() for _ in range(2)]
    assert [(a["accepted"], a["duplicates"], a["rejected"]) for a in answers] == [
        (2, 2, 2),
        (0, 4, 2),
    ]
    assert answers[0]["rejections"][0] == {
        "index": 3,
        "reason": "a session may hold up to 3 events",
    }


def test_invented_versions_run_out_but_never_lock_out_a_deployment(post, target, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_VERSIONS", 2)
    target.deployments.create(app_version="real", verified_at=START)
    answer = post([Visit(appVersion=v).events[0] for v in ("a", "b", "c", "real")]).json()
    assert answer["rejections"] == [
        {"index": 2, "reason": "a target may have up to 2 unverified versions"}
    ]
    assert {cohort.app_version for cohort in Cohort.objects.all()} == {"a", "b", "real"}


def test_a_batch_takes_the_same_few_queries_whatever_its_size(post, django_assert_max_num_queries):
    events = simulated_events()
    post(events[:1])
    with django_assert_max_num_queries(11):
        assert post(events[1:501]).json()["accepted"] == 500


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_overlapping_batches_at_once_count_each_event_once(target):
    events = simulated_events()[:400]
    sender = telemetry.Sender(target, "127.0.0.1", is_crawler=False)

    def send(batch):
        try:
            return telemetry.receive(sender, Batch(batch, None), now=timezone.now())["accepted"]
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(send, [events, events[::-1], events[::2], events[::-3]])) == 400
    cohort = Cohort.objects.get()
    assert (cohort.event_count, cohort.session_count) == (400, InboxSession.objects.count())


def test_the_tracker_is_served_small_and_cacheable_with_no_login(client):
    zipped = {"Accept-Encoding": "gzip"}
    response = client.get("/tracker.js", headers=zipped)
    assert gzip.decompress(response.content) == client.get("/tracker.js").content
    assert 1_000 < len(response.content) <= 10 * 1024
    assert "public" in response["Cache-Control"]
    assert response["Vary"] == "Accept-Encoding"
    again = client.get("/tracker.js", headers={**zipped, "If-None-Match": response["ETag"]})
    assert again.status_code == 304
