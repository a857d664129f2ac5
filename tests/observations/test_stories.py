"""A journey reads as a short story."""

import pytest
from bs4 import BeautifulSoup

from mutations.observations.rules import timelines
from mutations.observations.rules.events import OWN_FIELDS
from mutations.observations.rules.summaries import Definitions
from tests.observations.sessions import HOME, Visit
from tests.support.events import stored_journeys
from tests.support.evidence import READER
from tests.support.site import signed_in


def story_of(visit, *, has_left=True, whole=False):
    events = [READER.read(event).event for event in visit.events]
    fold = Definitions(patterns=("/users/:name",)).folding()
    return timelines.story(events, (), fold, has_left=has_left, whole=whole)


def told(story):
    return [" ".join(filter(None, (s.words, s.control, s.subject, s.detail))) for s in story.steps]


def hover(visit, milliseconds=200, after=100):
    return visit.emit("hover_ended", "help", after=after, durationMs=milliseconds, clicked=False)


def troubled():
    visit = hover(Visit(route="/users/ann")).click("more", times=2)
    visit.emit("request_failed", after=10, method="GET", path="/api/me", status=401)
    for field in ("name", "card", "zip"):
        hover(visit).emit("form_edited", formId="order", fieldId=field)
    visit.click("pay").emit("data_submitted", "pay", after=10, formId="order")
    request = {"method": "POST", "path": "/api/users/ann/orders"}
    visit.emit("wait_ended", "pay", after=4_200, awaited="request", durationMs=4_200, **request)
    visit.emit("request_failed", "pay", after=0, status=500, **request)
    return hover(visit).emit("page_measured", lcpMs=900).emit("session_ended")


def test_waits_failures_and_the_last_thing_stand_out_and_the_rest_is_folded():
    story = story_of(visit := troubled())
    assert told(story) == [
        "Opened /users/:name",
        "Clicked more",
        "Filled in 3 fields, the last zip",
        "Submitted or saved with pay",
        "Waited 4.2 s after pay for POST /api/users/:name/orders",
        "A request failed after pay POST /api/users/:name/orders answers 500",
    ]
    assert story.steps[1].times == 2
    assert [step.tone for step in story.steps if step.stands_out] == ["warn", "bad"]
    assert story.last is story.steps[-1]
    assert (story.failures, story.waited) == (1, "4.2 s")
    assert len(story_of(visit, whole=True).steps) == len(visit.events)


def test_clicking_into_fields_is_part_of_filling_them_in_and_each_counts_once():
    visit = Visit()
    for field in ("name", "card", "name"):
        visit.click(field).emit("form_edited", formId="order", fieldId=field)
    visit.click("name").click("zip").emit("data_submitted", formId="order")
    assert told(story_of(visit))[1:] == [
        "Filled in 2 fields, the last name",
        "Clicked zip",
        "Submitted or saved order",
    ]


def test_a_click_bears_its_own_friction_and_its_failure_is_told_once():
    failure = {"method": "POST", "path": "/api/orders", "status": 500}
    judged = {"count": 1, "pointerType": "mouse"}
    visit = Visit().click("help").emit("interaction_signal", "help", signal="dead_click", **judged)
    visit.click("pay").emit("request_failed", "pay", after=10, **failure)
    visit.emit("interaction_signal", "pay", after=1, signal="error_click", **judged, **failure)
    story = story_of(visit)
    assert list(zip(told(story), (step.frictions for step in story.steps), strict=True))[1:] == [
        ("Clicked help", ["Dead click"]),
        ("Clicked pay", ["Error click"]),
        ("A request failed after pay POST /api/orders answers 500", ["Failed request"]),
    ]
    assert story.last is story.steps[-1]


def test_a_hover_is_told_only_if_it_is_a_friction():
    story = story_of(hover(hover(Visit()), 5_000))
    assert told(story) == ["Opened /home", "Hovered over help"]
    assert story.steps[1].frictions


def test_a_silence_is_told_though_a_hover_ends_it_but_a_wait_is_no_silence():
    visit = hover(Visit().click("save"), after=300_000).click("save")
    visit.emit("wait_ended", "save", after=90_000, awaited="page", durationMs=90_000)
    assert [step.pause for step in story_of(visit).steps] == ["", "", "5 minutes", ""]


def test_somebody_who_may_still_be_typing_has_neither_left_nor_given_up():
    visit = Visit().emit("form_edited", formId="order", fieldId="card")
    typing, gone = story_of(visit, has_left=False), story_of(visit)
    assert (typing.last, typing.steps[-1].frictions) == (None, [])
    assert gone.last.frictions


@pytest.mark.parametrize("kind", OWN_FIELDS)
def test_every_type_of_event_can_be_told_with_only_what_it_must_have(kind):
    given = {"signal": "dead_click", "awaited": "request", "direction": "back", "name": "paid"}
    given |= {"durationMs": 1, "fromScale": 1, "toScale": 2, "formId": "order"}
    given |= {"flag": "one-page", "variant": "true"}
    needed = {one.key: given.get(one.key, False) for one in OWN_FIELDS[kind] if one.required}
    visit = Visit().emit(kind, fields={"taskId": "buy"}, **needed)
    assert story_of(visit, whole=True).steps[1].words


def test_the_page_tells_the_story_and_leads_to_every_event(traffic, viewer):
    traffic.load([visit := troubled()])
    path, browser = f"{HOME}journeys/{stored_journeys()[0]}/", signed_in(viewer)
    page = BeautifulSoup(browser.get(path).text, "lxml")
    wait, failure = (" ".join(one.text.split()) for one in page.select(".stands-out"))
    assert "Waited 4.2 s" in wait
    assert "answers 500" in failure
    assert "Last before leaving" in failure
    more = page.find("a", string=f"Show all {len(visit.events)} events")["href"]
    whole = BeautifulSoup(browser.get(path + more).text, "lxml")
    assert len(whole.select(".timeline li")) == len(visit.events)
