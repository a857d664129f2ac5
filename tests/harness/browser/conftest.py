"""One Chromium and one site for these tests. A test puts its own pages on the site."""

import os
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

from harness.browser.requests import Setup
from harness.browser.session import Browser
from harness.skills.induction import induce
from harness.skills.portable.chromium import find_chromium
from tests.support.http import serving
from tests.support.programs import missing


@dataclass
class Site:
    browser: Browser
    origin: str = ""
    pages: dict = field(default_factory=dict)  # by path: HTML, or status, headers and body
    requests: list = field(default_factory=list)
    events: list = field(default_factory=list)

    def answer(self, request):
        self.requests.append(request)
        page = self.pages.get(request.path.partition("?")[0], (404, {}, b"Not found"))
        page = page() if callable(page) else page
        html = {"Content-Type": "text/html; charset=utf-8"}
        return (200, html, page.encode()) if isinstance(page, str) else page

    def context(self, **setup):
        setup = {"origins": (self.origin,), "patience": 5, "screenshots": False} | setup
        return self.browser.context(Setup(**setup), self.events.append)

    @contextmanager
    def showing(self, html, **setup):
        self.pages["/"] = html
        with self.context(**setup) as tab:
            assert tab.open(f"{self.origin}/").problem is None
            yield tab

    def learn(self, html, steps, postconditions, inputs):
        with self.showing(html, inputs=inputs) as tab:
            outcomes = [tab.perform(step) for step in steps]
        assert [outcome.problem for outcome in outcomes] == [None] * len(steps)
        taken = [outcome.step for outcome in outcomes]
        return induce(f"{self.origin}/", taken, inputs=inputs, postconditions=postconditions)

    def replay(self, program, base_url="", **setup):
        with self.context(**setup) as tab:
            return tab.replay(program, base_url=base_url)

    def reported(self, kind):
        return [event.data for event in self.events if event.kind == kind]


@pytest.fixture(scope="session")
def chromium():
    return find_chromium(os.environ.get("CHROMIUM", "")) or missing("Chromium is not installed")


@pytest.fixture(scope="package")
def shared_browser(chromium):
    with Browser(seconds=1800, executable=chromium) as browser:
        yield browser


@pytest.fixture
def site(shared_browser):
    site = Site(shared_browser)
    with serving(site.answer) as site.origin:
        yield site
