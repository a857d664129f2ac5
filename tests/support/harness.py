"""A small site for the harness to work on, and short ways to run contracts against it."""

import json
from contextlib import ExitStack, contextmanager
from html import escape
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

import pytest
from django.utils import timezone

from darwin_site.access.actors import System
from harness.browser.session import Browser
from harness.services import approvals, runs
from harness.services.contracts import save_contract
from harness.services.convergence import converge
from harness.skills.portable.chromium import find_chromium
from tests.support.http import serving
from tests.support.programs import missing

CLI = System.COMMAND_LINE
EXAMPLE = {
    "id": "example-read",
    "goal": "Open the example page and confirm it loaded.",
    "postconditions": [{"kind": "url_contains", "value": "example.com"}],
    "budget": {"max_steps": 3, "max_attempts": 1},
}
EXAMPLE_PAGE = {"url": "https://example.com", "text": "Example Domain"}

HOME = """<h1>Notes</h1><a href="/login">Sign in</a> <a href="/private">Archive</a>
<form action="/saved"><label>Title <input id="title" name="title"></label>
<button id="save">Save note</button></form>"""
SAVED = """<h1>Saved</h1><p role="status" aria-label="Result">Kept {title}</p>
<script>fetch("/api/notes?title=" + encodeURIComponent({literal}));
console.log({literal})</script>"""
LOGIN = """<h1>Sign in</h1><form action="/welcome"><label>Password
<input type="password" name="word"></label><button>Enter</button></form>"""


class Notes:
    """`pages` may be changed as a test goes on. A page is HTML, or a status, headers and HTML."""

    def __init__(self):
        self.url = ""
        self.visits = []
        self.pages = {
            "/": HOME,
            "/saved": SAVED,
            "/login": LOGIN,
            "/private": (302, {"Location": "/login?next=/private"}, ""),
            "/welcome": "<h1>Welcome</h1>You typed {word}<script>console.log({literal})</script>",
            "/api/notes": (200, {"Content-Type": "application/json"}, '{"id": 7, "tags": []}'),
        }

    def answer(self, request):
        self.visits.append(request.path)
        address = urlsplit(request.path)
        page = self.pages.get(address.path, (404, {}, "<h1>Not found</h1>"))
        page = page() if callable(page) else page
        status, headers, body = page if isinstance(page, tuple) else (200, {}, page)
        for name, value in parse_qsl(address.query):
            body = body.replace(f"{{{name}}}", escape(value))
            body = body.replace("{literal}", json.dumps(value))
        return status, {"Content-Type": "text/html; charset=utf-8", **headers}, body.encode()

    def contract(self, **changes):
        return {
            "id": "save-note",
            "goal": "Save a note with the title.",
            "preconditions": [{"kind": "start_url", "value": f"{self.url}/"}],
            "inputs": {"title": "Buy milk"},
            "steps": [step("fill", "Title", "title"), step("click", "Save note")],
            "postconditions": [{"kind": "text_contains", "value": "Kept {title}"}],
            "budget": {"max_attempts": 1},
        } | changes


def step(kind, name, data=None):
    return {"name": name, "action_kind": kind, "test_data_symbolic_ref": data}


@contextmanager
def notes_site():
    site = Notes()
    with serving(site.answer) as site.url:
        yield site


@pytest.fixture
def root(settings, tmp_path, db):
    settings.HARNESS_ROOT = tmp_path / "harness"
    return settings.HARNESS_ROOT


@pytest.fixture
def notes(root):
    if not find_chromium():
        missing("chromium is not installed: run `apt install chromium`")
    with notes_site() as site:
        yield site


@pytest.fixture
def impatient(monkeypatch):
    """For a test that must wait for a postcondition which never comes to hold."""
    monkeypatch.setattr("harness.services.recording.PATIENCE_SECONDS", 4)


@contextmanager
def one_browser(seconds=1_800):
    """Runs and replays share it, each still in a context of its own, to save starting Chromium."""
    idle = {}

    @contextmanager
    def lend(*, executable, **limits):
        browser = idle.pop(executable, None) or started.enter_context(
            Browser(seconds=seconds, executable=executable)
        )
        yield browser
        idle[executable] = browser  # not after an exception, which may have killed it

    with (
        ExitStack() as started,
        patch("harness.services.convergence.Browser", lend),
        patch("harness.services.replays.Browser", lend),
    ):
        yield


@pytest.fixture(scope="module")
def shared_browser():
    """Not for a test of a browser's own deadline, or of stopping one."""
    with one_browser():
        yield


def mock_run(document=EXAMPLE, page=EXAMPLE_PAGE):
    return converge(runs.create_mock_run(CLI, save_contract(CLI, document), page))


def approved_run(document):
    contract, now = save_contract(CLI, document), timezone.now()
    approval = approvals.approve(CLI, contract, now=now)
    return runs.create_live_run(CLI, contract, approval, workflow_profile="governed", now=now)


def live_run(document):
    return converge(approved_run(document))


def choosing(move):
    """A scripted model's step. `control` is part of a name among those that the schema offers."""

    def reply(asked):
        offered = [
            choice
            for branch in asked.schema["properties"]["action"]["anyOf"]
            if branch["properties"]["kind"]["enum"] == [move["kind"]]
            for choice in branch["properties"]["control"]["enum"]
        ]
        return {"action": move | {"control": next(c for c in offered if move["control"] in c)}}

    return reply
