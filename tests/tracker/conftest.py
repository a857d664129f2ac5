import time
import uuid
from collections import defaultdict

import pytest

from tests.tracker.collector import Collector, Site
from tests.tracker.sample import READER, running

MARK = "mark-"


class Visitor:
    """A page whose clock can be wound on, and what the collector has heard from it."""

    def __init__(self, page, collector, site, address):
        self.page, self.collector, self.site, self.address = page, collector, site, address
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(error.message))
        page.context.set_default_timeout(10_000)
        page.clock.install()

    def open(self, body="", path="/", *, head="", attributes=""):
        snippet = self.collector.snippet.replace("data-key", f"{attributes} data-key")
        self.site.html = f"<!doctype html><head>{snippet}{head}</head><body>{body}</body>"
        self.page.goto(self.address + path)

    def wait(self, milliseconds=1_100):
        self.page.clock.run_for(milliseconds)

    def until(self, condition, step=0):
        deadline = time.monotonic() + 15
        while not condition():
            assert time.monotonic() < deadline, "The collector never heard what was expected"
            self.wait(step)
            time.sleep(0.01)

    def events(self, *kinds):
        """Everything so far. A marker sent last, with no gap before it, shows that it is all."""
        self.wait()
        mark = {"name": MARK + uuid.uuid4().hex}
        self.page.evaluate("mark => darwin.track(mark.name)", mark)

        def arrived():
            events = self.collector.events
            last = next((event for event in events if event.get("properties") == mark), None)
            return last and last["sequence"] < len(by_session(events)[last["sessionId"]])

        self.until(arrived, step=1_100)
        return [
            event
            for event in self.collector.events
            if not event.get("properties", {}).get("name", "").startswith(MARK)
            and (not kinds or event["eventType"] in kinds)
        ]

    def signals(self):
        found = self.events("interaction_signal")
        return [(event["properties"]["signal"], event.get("targetId")) for event in found]

    def centre(self, selector):
        box = self.page.locator(selector).first.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def press(self, selector, times=1):
        self.page.mouse.click(*self.centre(selector), click_count=times)

    def drag(self, selector, distance):
        x, y = self.centre(selector)
        self.page.mouse.move(x, y)
        self.page.mouse.down()
        self.page.mouse.move(x + distance, y, steps=3)
        self.page.mouse.up()


def by_session(events):
    sessions = defaultdict(list)
    for event in events:
        sessions[event["sessionId"]].append(event)
    return sessions


@pytest.fixture
def collector():
    server = Collector()
    with running(server):
        yield server
    # Whatever any test makes the tracker send, Darwin accepts, and knows each of its properties.
    for event in server.events:
        details = READER.read(event).event.details
        sent = {key for key, value in event.get("properties", {}).items() if value is not None}
        assert sent <= set(details)


@pytest.fixture
def visitor(page, collector):
    site = Site()
    with running(site) as address:
        visitor = Visitor(page, collector, site, address)
        yield visitor
        site.release.set()
    assert visitor.errors == []
