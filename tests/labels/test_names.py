"""What controls are called when nobody has labelled them."""

import json
from datetime import timedelta
from itertools import count

import pytest
from bs4 import BeautifulSoup
from django.apps import apps
from django.core import serializers
from django.test import Client
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.access.roles import Role
from mutations.observations.labels import reports, tasks
from mutations.observations.labels.descriptions import read_description
from mutations.observations.labels.services import Labels, set_label
from mutations.observations.packs import build_pack, splits_a_list
from mutations.observations.retention.services.erasure import erase_participant
from mutations.portfolio.queries import gather
from mutations.portfolio.rules.prompt import assemble
from mutations.targets.rules.study import StudyTask
from mutations.targets.rules.tags import mark
from mutations.targets.services import set_tasks
from tests.observations.sessions import HOME, Visit
from tests.support.portfolio import connect, make_manifest
from tests.support.refusals import refused
from tests.support.repositories import make_repository
from tests.support.site import audited, run_jobs, signed_in

ACTOR = System.COMMAND_LINE
ROWS = FIRST, SECOND, THIRD = "button-1k3x9zq", "button-1k3x9zr", "button-1k3x9zs"
_numbers = count()


def dead_click(control=FIRST, route="/cart", *, user=None, described=True, **said):
    identity = {"userId": user} if user else {}
    start = timezone.now() - timedelta(hours=2)
    visit = Visit(str(next(_numbers)), route=route, start=start, **identity)
    fields = {"control": {"tag": "button", **said}} if described else {}
    return visit.emit("element_clicked", control, fields=fields).signal("dead_click", control)


def send(target, *visits, address="127.0.0.1"):
    reply = Client().post(
        f"/api/telemetry/events?key={target.ingest_key}",
        {"events": [event for visit in visits for event in visit.events]},
        "application/json",
        headers={"Origin": "https://shop.example"},
        REMOTE_ADDR=address,
    )
    assert reply.json()["rejected"] == 0
    return reply.json()


def name(target, control=FIRST, route="/cart"):
    return Labels(target).on(route, control)


def database():
    return "".join(serializers.serialize("json", m._base_manager.all()) for m in apps.get_models())


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ({"tag": "a", "to": "/orders/48213/edit?t=hush"}, "link to /orders/:id/edit"),
        ({"tag": "a", "to": "/files/hush-divorce.pdf"}, "link to /files/:file.pdf"),
        ({"tag": "a", "to": "elsewhere"}, "link to another site"),
        ({"tag": "a", "to": "https://hush.example/"}, None),
        ({"tag": "button", "form": "signup", "place": [2, 3]}, "button 2 of 3 in the form signup"),
        (
            {"tag": "button", "form": "form-1aaaaaa", "action": "/login", "place": [1, 1]},
            "button in the form for /login",
        ),
        ({"tag": "input", "type": "email", "form": "form-1aaaaaa"}, "email field in the form"),
        ({"tag": "label", "field": "email"}, "label of the field email"),
        ({"tag": "form", "field": "email"}, "form with the field email"),
        ({"tag": "button"}, None),
    ],
)
def test_a_control_is_named_by_what_is_not_text(said, expected):
    description = read_description(said)
    assert description.name(str, in_rows=False) == expected
    assert "hush" not in description.stored()


@pytest.mark.parametrize(
    "said", [7, [], {"tag": "<b>"}, {"tag": "a", "marks": ["x"]}, {"tag": "a", "form": "a b"}]
)
def test_a_malformed_description_is_dropped_and_its_event_is_kept(target, said):
    visit = dead_click()
    visit.events[1]["control"] = said
    assert send(target, visit)["accepted"] == 3
    assert not target.controls.exists()


def test_a_name_holds_on_its_route_says_what_everybody_saw_and_gives_way_to_a_label(
    operator, target
):
    send(target, dead_click(tag="a", to="/users/ann/orders"), dead_click("pay", tag="a", to="/pay"))
    assert name(target) == "link to /users/ann/orders"
    assert (name(target, route="/home"), name(target, "pay")) == (None, None)
    send(target, dead_click(tag="a", to="/users/bob/orders"))
    page = signed_in(operator).get("/t/shop/observations/frictions/").text
    assert "People click “link to /users/:id/orders” on /cart" in page

    moved = dead_click(tag="a", to="/help")
    for event in moved.events:
        event["appVersion"] = "2.0.0"
    send(target, moved)
    assert name(target) == "link to /help"
    set_label(operator, target, FIRST, "Help", route="/cart")
    assert name(target) == "Help"


def test_the_rows_of_a_list_are_one_signal_with_their_history_labels_and_tasks(operator, target):
    task = {"id": "third", "start": {"route": "/start"}, "success": {"target": THIRD}}
    set_tasks(ACTOR, target, [StudyTask.model_validate(task)])
    set_label(operator, target, THIRD, "Archive", route="/cart")
    earlier = [dead_click(row, described=False) for row in ROWS]
    earlier[0].click(SECOND).signal("dead_click", SECOND)
    done = dead_click(route="/start", described=False).go("/done").click(THIRD)
    send(target, *earlier, done, dead_click(SECOND, "/other", described=False))

    def signals(pack):
        found = (one for one in pack.outline.signals if one.route in ("/cart", "/other"))
        return {(one.route, one.target): (one.sessions, one.events) for one in found}

    before = build_pack(ACTOR, target, now=timezone.now())
    assert len(signals(before)) == 4
    assert not splits_a_list(before)
    send(target, *(dead_click(row, list=FIRST) for row in (SECOND, THIRD)))
    after = build_pack(ACTOR, target, now=timezone.now())
    assert signals(after) == {("/cart", FIRST): (5, 6), ("/other", SECOND): (1, 1)}
    assert after.outline.tasks[0].successes == 1
    assert [name(target, row) for row in ROWS] == ["Archive"] * 3
    assert (splits_a_list(before), splits_a_list(after)) == (True, False)

    query = f"?signal={after.outline.signals[0].id}"
    assert len(signed_in(operator).get(f"{HOME}journeys/{query}").context["page"]) == 5
    cited = build_pack(ACTOR, target, now=timezone.now(), apart={("/cart", THIRD)})
    assert signals(cited)["/cart", THIRD] == (2, 2)


def test_a_failed_request_is_blamed_on_the_list_and_not_on_each_row(target):
    visits = [dead_click(row, list=FIRST) for row in ROWS]
    for visit, row in zip(visits, ROWS, strict=True):
        visit.events.pop()
        visit.emit("request_failed", row, after=100, method="POST", path="/drop", status=500)
    send(target, *visits)
    [signal] = build_pack(ACTOR, target, now=timezone.now()).outline.signals
    assert (signal.control, signal.details["times"]) == (FIRST, 3)


def test_the_controls_that_were_seen_longest_ago_make_room(target, monkeypatch):
    monkeypatch.setattr(reports, "MAX_CONTROLS", 2)
    for control in ROWS:
        send(target, dead_click(control))
    assert {row.control for row in target.controls.all()} == {SECOND, THIRD}
    today = timezone.now().date()
    reports.expire(target, today + timedelta(days=1), today)
    assert not target.controls.exists()


def test_a_rejected_forms_page_tells_the_form_from_the_button_that_sent_it(target, viewer):
    visit = Visit(route="/cart", start=timezone.now() - timedelta(hours=2))
    visit.emit("data_submitted", "pay", formId="order")
    send(target, visit.emit("form_rejected", "pay", formId="order", fieldIds=["card"]))
    (signal,) = build_pack(ACTOR, target, now=timezone.now()).outline.signals
    page = BeautifulSoup(signed_in(viewer).get(f"{HOME}frictions/{signal.id}/").text, "lxml")
    facts = {term.text: term.find_next("dd").text for term in page.select(".facts dt")}
    assert (facts["Form"], facts["Control"]) == ("order", "pay find it")


def test_a_tag_is_shown_only_to_those_who_may_see_its_file_and_reaches_model_and_brief(
    target, viewer, admin, tmp_path
):
    files = {
        "src/cart.html": '\n<button class="btn wide pay"><b>Pay now</b></button>',
        "private/refund.html": '<button class="btn wide refund">Refund</button>',
    }
    connect(target, make_repository(tmp_path / "shop", files))
    for control, last in ((FIRST, ".pay"), (FIRST, ".pay"), (SECOND, ".refund")):
        send(target, dead_click(control, marks=[*map(mark, [".btn", ".wide", last])]))
    tasks.look()
    run_jobs()
    pack = build_pack(ACTOR, target, now=timezone.now())
    pay, refund = (f"/t/shop/observations/frictions/{one.id}/" for one in pack.outline.signals)

    page = signed_in(viewer).get(pay).text
    assert "People click “Pay now”" in page
    assert "src/cart.html:2" in page
    assert "&lt;b&gt;Pay now" in page
    assert "private/refund.html:1" in signed_in(admin).get(refund).text
    assert "efund" not in signed_in(viewer).get(refund).text

    asked = assemble(gather(pack, now=timezone.now()), room=50_000).question.text
    assert "“Pay now”" in asked
    assert '"code":"src/cart.html:2"' in asked
    assert "efund" not in asked
    brief = make_manifest(target, pack).contents.brief
    assert f"The control {FIRST} is “Pay now”. Its tag is at src/cart.html:2." in brief


@pytest.fixture
def naming(admin, target):
    signed_in(admin).post("/t/shop/observations/controls/names/", {"names": "on"})
    assert len(audited("names.turned_on")) == 1


def report(target, words, *users):
    return send(target, *(dead_click(user=user, words=words) for user in users))


def test_while_automatic_names_are_off_none_is_asked_for_or_kept(target, operator):
    assert not operator.has_role(Role.ADMIN)
    with refused("forbidden"):
        reports.set_automatic_names(operator, target, on=True)
    assert "namesAt" not in report(target, "Zebra", *"abcdef")["settings"]
    assert "Zebra" not in database()


def test_a_name_is_only_a_hash_until_five_people_agree_and_goes_when_turned_off(
    naming, admin, target
):
    assert "namesAt" in report(target, "Zebra", *"abcdabcd")["settings"]
    report(target, "Giraffe", "e")
    assert "Zebra" not in database()
    report(target, "Zebra", "e")
    assert name(target) == "Zebra"
    assert "Giraffe" not in database()

    set_label(admin, target, FIRST, "Mine")
    assert name(target) == "Mine"
    reports.set_automatic_names(admin, target, on=False)
    run_jobs()
    assert "Zebra" not in database()
    assert "labels.namereport" not in database()


def test_private_windows_and_automated_browsers_are_not_people(naming, target):
    report(target, "Zebra", *[None] * 9)
    robots = [dead_click(user=user, words="Zebra") for user in "abcde"]
    for event in (event for robot in robots for event in robot.events):
        event["source"] = "automated"
    send(target, *robots)
    assert name(target) is None
    for host in range(2, 6):
        send(target, dead_click(words="Zebra"), address=f"127.0.0.{host}")
    assert name(target) == "Zebra"


@pytest.mark.parametrize("words", ["Mail hush@example.com", "Order 4821377", "42", "x" * 61, 7])
def test_words_that_hold_an_address_or_an_id_are_never_kept(naming, target, words):
    report(target, words, *"abcde")
    assert not reports.names_of(target).exists()


def test_reports_that_nobody_confirms_expire(naming, target):
    report(target, "Zebra", *"abcde")
    report(target, "Giraffe", *"abcd")
    reports.expire(target, None, timezone.now().date() + timedelta(days=31))
    assert [one.text for one in reports.names_of(target)] == ["Zebra"]


def test_erasure_takes_back_their_reports_and_whatever_names_them(naming, admin, target):
    report(target, "Zebra", "ann-lee", *"bcde")
    for user in "bcdef":
        link = {"tag": "a", "to": "/users/ann-lee", "words": "Ask Ann Lee"}
        send(target, dead_click(SECOND, user=user, **link))
    assert (name(target), name(target, SECOND)) == ("Zebra", "Ask Ann Lee")
    erase_participant(admin, target, "ann-lee")
    run_jobs()
    stored = database().lower()
    assert not [word for word in ("zebra", "ann lee", "ann-lee") if word in stored]
    report(target, "Zebra", "f")
    assert name(target) == "Zebra"


def test_the_overlay_is_given_one_pages_clicks_frictions_and_depths_under_the_filters(
    viewer, target
):
    visits = [dead_click(tag="a", to="/pay") for _ in range(4)] + [dead_click(route="/home")]
    for visit, depth in zip(visits, (0.2, 0.5, 0.5, 1, 1), strict=True):
        visit.events[1]["properties"] = {"xRatio": 0.52, "yRatio": 0.2}
        visit.emit("page_measured", scrollDepth=0.1).emit("page_measured", scrollDepth=depth)
    for event in visits[0].events:
        event["viewport"] = "mobile"
    send(target, *visits)

    def call(action, **body):
        headers = {"Origin": "https://shop.example"}
        return Client().post(f"/overlay/{action}", json.dumps(body), "text/plain", headers=headers)

    def usage(query):
        link = signed_in(viewer).get(f"/t/shop/observations/controls/find/?view=usage{query}")
        begun = call("start", secret=link["Location"].partition("darwin-overlay=")[2]).json()
        assert begun["showsUsage"]
        return call("usage", secret=begun["secret"], filters=begun["filters"], route="/cart").json()

    drawn = usage("")
    assert drawn["summary"] == "4 clicks in 4 sessions on /cart"
    assert drawn["clicks"] == [{"control": FIRST, "count": 4, "spots": [[0.5, 0.2, 4]]}]
    assert [(one["title"], one["controls"]) for one in drawn["frictions"]] == [
        ("Dead click", [FIRST])
    ]
    assert [tuple(line.values()) for line in drawn["depths"]] == [
        (0.2, "100% saw this far"),
        (0.5, "75% saw this far"),
    ]
    assert drawn["scrolling"] == "25% of 4 sessions saw the page's end."
    narrowed = usage("&viewport=mobile")
    assert narrowed["summary"] == "1 click in 1 session on /cart"
    assert "viewport mobile" in narrowed["filters"]
