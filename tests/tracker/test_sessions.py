from tests.support.programs import wait_for
from tests.tracker.conftest import by_session

VERSION = '<meta name="darwin-app-version" content="{}">'


def steps(events):
    return [(event["eventType"], event["route"]) for event in events]


def assert_sound(events):
    for session in by_session(events).values():
        assert [event["sequence"] for event in session] == list(range(len(session)))


def test_an_anchor_is_no_navigation_and_a_hash_route_is(visitor):
    visitor.open('<a href="#tab">Tab</a>', "/a")
    visitor.press("a")
    visitor.wait(400)
    visitor.page.go_back()
    visitor.page.evaluate("history.pushState(null, '', '#/cart')")
    visitor.page.evaluate("history.replaceState(null, '', '/login')")
    visitor.page.evaluate("history.replaceState(null, '', '/login?next=1')")
    found = visitor.events("page_view", "route_changed", "browser_navigation")
    assert steps(found) == [
        ("page_view", "/a"),
        ("route_changed", "/a#/cart"),
        ("route_changed", "/login"),
    ]
    assert found[2]["properties"] == {"fromRoute": "/a#/cart"}


def test_the_browsers_buttons_are_reported_and_the_pages_own_are_not(visitor):
    visitor.open('<button onclick="history.back()">Up</button>', "/a")
    page = visitor.page
    page.evaluate("history.pushState(null, '', '/b')")
    page.go_back()
    page.go_forward()
    visitor.press("button")
    page.wait_for_url("**/a")
    assert [tuple(e["properties"].values()) for e in visitor.events("browser_navigation")] == [
        ("back", "/b", "/a"),
        ("forward", "/a", "/b"),
    ]


def test_going_back_to_another_document_is_reported(visitor, browser):
    visitor.open()
    # Playwright's clock hides how a document was reached, so this page runs on the real one.
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{visitor.address}/a")
        page.goto(f"{visitor.address}/b")
        page.go_back()
        [back] = wait_for(
            lambda: [e for e in visitor.collector.events if e["eventType"] == "browser_navigation"],
            "the navigation",
        )
    assert back["properties"] == {"direction": "back", "fromRoute": "/b", "toRoute": "/a"}


def test_a_reload_keeps_the_session_its_sequence_and_its_open_task(visitor):
    visitor.open(attributes='data-app-version="1.4.0"')
    visitor.page.evaluate("darwin.startTask('checkout')")
    visitor.page.reload()
    visitor.page.evaluate("darwin.startTask('checkout'); darwin.endTask('checkout')")
    visitor.page.evaluate("darwin.endTask('checkout')")
    events = visitor.events()
    kinds = ["session_started", "page_view", "task_started", "page_view", "task_completed"]
    assert [event["eventType"] for event in events] == kinds
    assert events[2]["taskAttemptId"] == events[4]["taskAttemptId"]
    assert events[4]["outcome"] == "success"
    assert {(event["appVersion"], event["source"]) for event in events} == {("1.4.0", "automated")}
    assert_sound(visitor.collector.events)


def test_a_second_tab_is_the_same_person_in_a_session_of_its_own(visitor):
    visitor.open()
    first = visitor.page
    with first.expect_popup() as opened:
        first.evaluate("void open('/second')")  # which copies the first tab's sessionStorage
    second = opened.value
    second.wait_for_load_state()
    for tab in (first, second) * 2:
        tab.evaluate("darwin.track('step')")
    for visitor.page in (first, second):
        events = visitor.events()
    assert [len(session) for session in by_session(events).values()] == [4, 4]
    assert len({event["participantId"] for event in events}) == 1
    assert_sound(visitor.collector.events)


def test_idleness_ends_the_session_at_its_last_event_and_a_new_version_does_not(visitor):
    visitor.open(head=VERSION.format("one"))
    visitor.page.clock.fast_forward("31:00")
    visitor.page.evaluate("darwin.track('again')")
    visitor.open(head=VERSION.format("two"))
    idle, later = by_session(visitor.events()).values()
    assert idle[-1]["eventType"] == "session_ended"
    assert idle[-1]["occurredAt"] == idle[-2]["occurredAt"]
    last_two = [(event["eventType"], event["appVersion"]) for event in later[-2:]]
    assert last_two == [("custom", "one"), ("page_view", "two")]


def test_identify_marks_events_until_a_reset_makes_a_stranger(visitor):
    visitor.open()
    visitor.page.evaluate("darwin.identify(42)")
    visitor.page.reload()
    visitor.page.evaluate("darwin.track('known'); darwin.reset(); darwin.track('unknown')")
    known, unknown = visitor.events("custom")
    assert (known["userId"], unknown.get("userId")) == ("42", None)
    assert known["participantId"] != unknown["participantId"]
    assert known["sessionId"] != unknown["sessionId"]
