"""A replay of “create an assigned task”, timed in turns with a plain Playwright script of it."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, expect, sync_playwright


def script(browser: Browser, origin: str, inputs: dict[str, str]) -> None:
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(origin)
        page.get_by_role("link", name="New task").click()
        page.get_by_label("Title").fill(inputs["title"])
        page.get_by_label("Project").select_option(label=inputs["project"])
        page.get_by_label("Assignee").select_option(label=inputs["assignee"])
        page.get_by_role("button", name="Create task").click()
        page.get_by_role("link", name=inputs["title"]).click()
        page.wait_for_url("**/tasks/*")
        for value in inputs.values():
            expect(page.locator("main")).to_contain_text(value)


def compare(origin: str, skill: Path, inputs: dict[str, str], rounds: int) -> None:
    # Imported here, so that the plain script's own process does not pay for them.
    from benchmarks.skills import program_in
    from harness.browser import session
    from harness.browser.requests import Setup
    from harness.skills.portable.chromium import find_chromium

    program = program_in(skill)
    helper = [sys.executable, skill / "helper.py", *(f"--input={k}={v}" for k, v in inputs.items())]

    def replay(browser: session.Browser, *, pictures: bool = False) -> None:
        with browser.context(Setup((origin,), inputs, screenshots=pictures), [].append) as tab:
            assert tab.replay(program).passed

    def cold_replay(*, pictures: bool = False) -> None:
        with session.Browser(seconds=120) as browser:
            replay(browser, pictures=pictures)

    chromium = str(find_chromium())
    command = [sys.executable, __file__, chromium, origin, json.dumps(inputs)]
    _in_turns(
        "From process start",
        rounds,
        script=lambda: subprocess.run(command, check=True),
        helper=lambda: subprocess.run(helper, check=True, capture_output=True),
        replay=cold_replay,
        with_screenshots=lambda: cold_replay(pictures=True),
    )
    with session.Browser(seconds=900) as ours, sync_playwright() as playwright:
        theirs = playwright.chromium.launch(executable_path=chromium)
        _in_turns(
            "In a running browser",
            rounds,
            script=lambda: script(theirs, origin, inputs),
            replay=lambda: replay(ours),
            with_screenshots=lambda: replay(ours, pictures=True),
        )


def _in_turns(title: str, rounds: int, **ways: Callable[[], object]) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            began = time.perf_counter()
            way()
            seconds[name].append(time.perf_counter() - began)
    medians = {name: median(times) for name, times in seconds.items()}
    for name, middle in medians.items():
        print(
            f"{title}, {name}: {middle:.2f} s, {middle / medians['script']:.2f} times", flush=True
        )


if __name__ == "__main__":
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=sys.argv[1])
        script(launched, sys.argv[2], json.loads(sys.argv[3]))
        launched.close()
