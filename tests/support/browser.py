"""Real Chromium. Django refuses queries while Playwright runs, so browser tests use no ORM."""

import os

import pytest
from playwright.sync_api import sync_playwright

from tests.support.programs import find_program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    program = find_program(
        os.environ.get("CHROMIUM", "chromium"),
        "chromium-browser",
        "google-chrome",
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
        hint="run `apt install chromium`, or set CHROMIUM to a Chrome program",
    )
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 860})
    yield context.new_page()
    context.close()
