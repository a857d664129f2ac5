"""Counts that must be right, through commands, routes and pages."""

import csv
import io
import re
from datetime import timedelta
from unittest import mock

import pytest
from bs4 import BeautifulSoup
from django.core.management import CommandError
from django.utils import timezone

from darwin_site.access.actors import System
from mutations.observations.models import InboxSession
from mutations.targets.services import set_route_patterns
from tests.observations import addresses
from tests.observations.sessions import HOME, Visit
from tests.support.evidence import simulated_events
from tests.support.traffic import BUY, LAST_MONTH, shopper, shoppers

AN_HOUR_AGO = timezone.now() - timedelta(hours=1)


def succeeding_on(route):
    return BUY | {"success": {"route": route}}


def successes(traffic):
    return {task["id"]: task["successes"] for task in traffic.evidence()["tasks"]}


def test_any_route_that_a_person_would_type_into_a_task_matches(traffic):
    traffic.define(
        *(succeeding_on(route) | {"id": f"t{n}"} for n, route in enumerate(addresses.TYPED))
    )
    traffic.load(Visit(str(n), route="/cart").go(route) for n, route in enumerate(addresses.TYPED))

    assert successes(traffic) == {f"t{n}": 1 for n in range(len(addresses.TYPED))}


@pytest.mark.parametrize(
    "typed",
    [
        "https://shop.example/orders/48213/thanks",
        "/[...path]/thanks",
        "/orders/{id}/thanks/",
        "/orders/<int:pk>/thanks",
        "/orders/[id]/thanks#top",
    ],
)
def test_a_route_may_be_pasted_from_the_address_bar_or_a_framework(traffic, typed):
    traffic.define(succeeding_on(typed))
    ends = "/orders/90210/thanks", "/orders/90210/cancel"
    traffic.load(Visit(end, route="/cart").go(end) for end in ends)

    assert successes(traffic) == {"buy": 1}


def test_a_page_after_invite_is_not_confused_with_a_token_there(traffic):
    traffic.define(succeeding_on("/invite/email-sent"))
    ends = "/invite/email-sent", "/invite/brave-purple-tiger"
    traffic.load(Visit(end, route="/cart").go(end) for end in ends)

    evidence = traffic.evidence()

    assert evidence["tasks"][0]["successes"] == 1
    assert [signal["route"] for signal in evidence["signals"]] == ["/invite/:token"]


@pytest.mark.parametrize(
    ("typed", "same", "other"),
    [
        ("/confirm/payment-method", "/confirm/payment-method", "/confirm/shipping-address"),
        ("/p/item-{id}", "/p/item-7", "/p/list"),
        ("/p/item-*", "/p/item-123456", "/p/list"),
        ("/files/<path:name>", "/files/a/b", "/folders/a/b"),
    ],
)
def test_a_route_matches_its_own_pages_and_no_others(traffic, typed, same, other):
    traffic.define(succeeding_on(typed))
    ends = same, same, other
    traffic.load(Visit(str(n), route="/cart").go(end) for n, end in enumerate(ends))
    assert successes(traffic) == {"buy": 2}


@pytest.mark.parametrize(
    ("typed", "cause"), [("/pay?step=3", "records no query"), ("shop.example/a", "starts with /")]
)
def test_a_route_that_events_could_not_show_is_refused_with_the_cause(traffic, typed, cause):
    with pytest.raises(CommandError, match=cause):
        traffic.define(succeeding_on(typed))


def test_a_task_leaves_out_sessions_that_were_stored_without_its_routes(traffic):
    traffic.define(succeeding_on("/checkout/3"), succeeding_on("/checkout/:id") | {"id": "begin"})
    traffic.send([Visit("old", route="/cart").go("/checkout/:id")])
    InboxSession.objects.update(coarse_routes=True)
    traffic.load([Visit("new", route="/cart").go("/checkout/3")])

    counts = {t["id"]: (t["successes"], t["attempts"]) for t in traffic.evidence()["tasks"]}

    assert counts == {"buy": (1, 1), "begin": (2, 2)}


def test_an_event_is_matched_by_the_name_that_the_application_gave_it(traffic):
    traffic.define(BUY | {"success": {"event": "paid_plan_20260101"}})
    traffic.load([Visit(route="/cart").emit("custom", name="paid_plan_20260101")])
    assert successes(traffic) == {"buy": 1}


def test_small_numbers_tell_steps_apart_and_show_only_where_a_task_names_them(traffic, read):
    start, success = {"route": "/shops/:id/checkout/1"}, {"route": "/shops/:id/checkout/3"}
    traffic.define({"id": "buy", "start": start, "success": success})
    visits = [Visit(str(number), route=f"/shops/{number}/checkout/1") for number in range(10)]
    for number, visit in enumerate(visits):
        for step in (2, 3)[: number % 3]:
            visit.go(f"/shops/{number}/checkout/{step}")
    traffic.load(visits)

    funnel = BeautifulSoup(read("tasks/buy/"), "lxml").select_one(".funnel").select(".mono")

    assert successes(traffic) == {"buy": 3}
    assert [step.text for step in funnel] == [f"/shops/:id/checkout/{s}" for s in (1, ":id", 3)]
    [journey] = re.findall(rf"{HOME}journeys/J-\w+/", read("journeys/?outcome=success"))[:1]
    assert "/shops/:id/checkout/3" in read(journey)


@pytest.mark.parametrize(
    ("address", "route"),
    [
        ("/search/divorce-lawyer", "/search/:query"),
        ("/en/job-search/results/nurse/page/2", "/en/job-search/results/:query/page/:id"),
        ("/app#/q/diabetes", "/app#/q/:query"),
        ("/search.php#/hiv-test", "/search.php#/:query"),
        ("/suche/schulden", "/suche/:query"),
    ],
)
def test_the_words_of_a_search_are_not_kept(traffic, address, route):
    traffic.send([Visit(route=address).signal("dead_click", "more")])
    assert [signal["route"] for signal in traffic.evidence()["signals"]] == [route]


def test_repeated_validation_errors_are_a_friction_with_no_task(traffic):
    def erring(name, times):
        visit = Visit(name, route="/sign-up")
        for _ in range(times):
            visit.emit("validation_error", "email")
        return visit

    traffic.load([erring("once", 1), erring("twice", 2), erring("often", 4)])

    [signal] = traffic.evidence()["signals"]

    assert (signal["rule"], signal["task"], signal["sessions"]) == ("validation_friction", None, 2)


@pytest.fixture
def stopped_clock(monkeypatch):
    """So that a rate limit never refills, however slow the machine is."""
    monkeypatch.setattr("time.monotonic", lambda: 1e9)


def flood(traffic, visit):
    """Use up this session's allowance, with repeats of what it has sent."""
    traffic.send([visit])
    return next(r for _ in range(600) if (r := traffic.post(visit.events[:1])).status_code == 429)


def test_a_crowd_behind_one_address_is_not_refused(traffic, stopped_clock):
    replies = [traffic.post(visit.events[:1]) for visit in shoppers("1", 600, 1)]
    assert {reply.status_code for reply in replies} == {200}


def test_a_flood_costs_nobody_else_and_its_session_is_not_abandoned(traffic, stopped_clock, read):
    traffic.define(BUY)
    hasty = shopper("hasty", AN_HOUR_AGO, buys=False)
    assert int(flood(traffic, hasty)["Retry-After"]) > 0
    success = hasty.go("/thanks").events[-1:]

    assert traffic.post(success).status_code == 429
    traffic.send([shopper("calm", AN_HOUR_AGO, buys=True)])

    [task] = traffic.evidence()["tasks"]
    assert (task["successes"], task["abandoned"], task["unknown"]) == (1, 0, 1)
    assert "2 requests came faster than" in read()
    assert "Refused events" in read("/t/shop/setup/")

    assert traffic.post(success, address="203.0.113.2").status_code == 200
    [task] = traffic.evidence()["tasks"]
    assert (task["rated"]["attempts"], task["rated"]["successes"], task["unknown"]) == (2, 2, 0)


@pytest.mark.parametrize(
    ("spoil", "abandoned"),
    [
        (lambda event: [event | {"viewport": "watch"}], 0),
        (lambda event: [event] * 501, 0),
        (lambda event: [event | {"eventType": "hover_ended"}], 1),
    ],
    ids=["invalid", "too many", "could end no task"],
)
def test_a_session_is_not_abandoned_for_a_success_that_was_refused(traffic, read, spoil, abandoned):
    traffic.define(BUY)
    *begun, success = shopper("one", AN_HOUR_AGO, buys=True).events
    traffic.post(begun)
    traffic.post(spoil(success))

    [task] = traffic.evidence()["tasks"]

    assert (task["abandoned"], task["successes"]) == (abandoned, 0)
    assert "Darwin refused some events" in read()


@pytest.mark.parametrize("route", ["/batch/", "/v1/batch"])
@pytest.mark.parametrize("fault", ["too many", "mistimed"])
def test_nor_is_one_that_came_from_another_tools_sdk(traffic, client, read, route, fault):
    def send(path, at, copies=1):
        page = {"$current_url": f"https://shop.example{path}", "path": path}
        session = {"$session_id": "0194e1f2-7c3a-7b1e-9d2f-3a4b5c6d7e8f"}
        posthog = {"event": "$pageview", "distinct_id": "ann", "properties": page | session}
        segment = {"type": "page", "anonymousId": "ann", "properties": page}
        event = (posthog if route == "/batch/" else segment) | {"timestamp": at.isoformat()}
        key = traffic.target.ingest_key
        body = {"api_key": key, "writeKey": key, "batch": [event] * copies}
        client.post(route, body, "application/json")

    traffic.define(BUY)
    began = timezone.now() - timedelta(minutes=20)
    send("/cart", began)
    if fault == "too many":
        send("/thanks", began + timedelta(minutes=1), copies=501)
    else:
        send("/thanks", began + timedelta(days=1))

    with mock.patch("django.utils.timezone.now", return_value=began + timedelta(hours=2)):
        assert traffic.evidence()["tasks"][0]["unknown"] == 1
        assert "buy: unknown" in read("journeys/")
    assert "Darwin refused some events" in read()


def test_a_target_that_waits_for_its_first_event_says_what_it_refused(traffic, read):
    traffic.post(Visit().events, Origin="https://www.shop.example")
    assert "1 request came from a page that is not on one of the production origins" in read()


def figure_in(link):
    """A link's first number, or its last if it reads "3 of 8"."""
    found = re.fullmatch(r"(?:All )?(?:[\d,]+ of )?([\d,]+)(?: \D.*)?", " ".join(link.text.split()))
    label = link.find_previous_sibling(class_="stat-label") or link.find(class_="stat-label")
    is_count = found and not (label and label.text.startswith("Median"))
    return (
        (int(found[1].replace(",", "")), label.text if label else link.text) if is_count else None
    )


def test_every_count_equals_the_list_behind_it(traffic, read):
    traffic.define(BUY)
    simulated = simulated_events(participants=12, source="real_user", start=LAST_MONTH.date())
    assert traffic.post(simulated).json()["accepted"] == len(simulated)
    wanderers = shoppers("1.0.0", 30, 0, name="w", during=timedelta(days=2))
    topics = [f"/help/{letter}" for letter in "abcdefghijklmno"]
    set_route_patterns(System.DARWIN, traffic.target, topics)  # or they would be one route
    for number, visit in enumerate(wanderers):
        visit.signal("dead_click", "pay").go(topics[number % 15])
    kiosk = shoppers("1.0.0", 20, 0.9, name="k", participantId="kiosk", during=timedelta(days=2))
    browsing = [Visit(f"b{n}", start=LAST_MONTH).signal("dead_click", "logo") for n in range(3)]
    traffic.load(shoppers("1.0.0", 30, 0.5, during=timedelta(days=2)), wanderers, kiosk, browsing)
    just_now = timezone.now() - timedelta(minutes=5)
    traffic.send(shoppers("1.0.0", 7, 0.4, name="n", start=just_now, during=timedelta(minutes=4)))
    for name, buys in ("lost", False), ("patchy", True):
        visit = shopper(name, AN_HOUR_AGO, buys=buys)
        traffic.post([*visit.events, visit.events[0] | {"viewport": "watch"}])
    signals = [s for s in traffic.evidence()["signals"] if s["task"] in ("buy", None)]
    pages = ["", "tasks/", "tasks/buy/", *(f"frictions/{signal['id']}/" for signal in signals[:4])]

    counts = {
        (link["href"], *figure)
        for page in pages
        for link in BeautifulSoup(read(page), "lxml").select(f'a[href^="{HOME}journeys/?"]')
        if (figure := figure_in(link))
    }

    wrong = []
    for address, number, words in counts:
        listed = read(address)
        noun = {"Participants": "participant", "Events": "event", "Sessions": "session"}.get(words)
        noun = "session" if words.startswith("All") else noun or "(?:attempt|session)"
        found = re.search(rf"([\d,]+) {noun}", listed[listed.index('<p class="muted">') :])
        if int(found[1].replace(",", "")) != number:
            wrong.append((address, number, found[0]))
    assert wrong == []
    seen = " ".join(address for address, _, _ in counts)
    kinds = "stopped=elsewhere active= counted=recent counted=capped outcome=unknown"
    assert [kind for kind in (*kinds.split(), "visited=", "without=") if kind not in seen] == []


def test_a_packs_counts_stop_being_links_once_its_lists_have_changed(traffic, read, target):
    traffic.define(BUY)
    traffic.load(shoppers("1", 5, 0.4))
    traffic.evidence()
    address = target.packs.get().get_absolute_url()
    assert f"{HOME}journeys/" in read(address)

    traffic.load(shoppers("1", 1, 1, name="late"))

    assert ("2 of 5 succeeded" in read(address), f"{HOME}journeys/" in read(address)) == (
        True,
        False,
    )


def test_a_list_holds_as_many_participants_and_events_as_it_says(traffic, read):
    traffic.load(shoppers("1", 5, 0.4), shoppers("1", 3, 1, name="k", participantId="kiosk"))

    rows = list(csv.DictReader(io.StringIO(read("journeys.csv").lstrip("\ufeff"))))

    people, events = len({row["participant"] for row in rows}), sum(int(r["events"]) for r in rows)
    assert f"{people} participants and {events} events" in read("journeys/")
