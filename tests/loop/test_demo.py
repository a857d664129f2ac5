"""A newcomer with no model follows the guide all the way round."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.dashboard import PATIENCE_MS, Dashboard
from tests.support.programs import wait_for


@pytest.mark.slow
def test_the_guide_leads_round_the_loop_with_no_model_and_no_sandbox(
    page, no_sandbox, installation
):
    unsandboxed = "run without one"
    you = Dashboard(page)
    with installation.serving("demo") as darwin:
        you.create_admin(darwin.setup_link())
        you.sees("The ten-minute tour")
        wait_for(
            lambda: "waits for your review" in page.request.get(darwin.url).text(),
            "the sample's own review",
            seconds=300,
        )
        page.reload()
        you.follow("Make “Assign to me” work")
        you.sees("Passed before, fails now")

        page.goto(darwin.url)
        you.follow("Take the sample round the loop")
        you.sees("project-key")
        you.sees("Synthetic")
        sample = you.open_in_new_tab("Try Taskboard yourself")
        assert sample.url.startswith("http://localhost:")
        sample.close()

        you.follow("The ten-minute tour")
        you.sees("The vault")
        stops = page.get_by_role("main").get_by_role("heading").get_by_role("link").all()
        for address in [stop.get_attribute("href") for stop in stops]:
            page.goto(darwin.url + address)
            expect(page.locator(".blank")).to_have_count(0, timeout=PATIENCE_MS)
        assert len(stops) == 8

        page.goto(darwin.url)
        you.follow("Take the sample round the loop")
        you.press("Fix this")
        you.sees("Suggest the project key")
        you.sees("Press Approve and implement")
        you.press("Approve and implement")
        you.sees("Open preview")
        you.sees("Example")
        you.sees("Synthetic")
        you.sees("Passes")
        you.sees("ran without a sandbox")
        you.press("Release reviewed mutation")
        you.follow("See the outcome")
        you.sees("There is no score")
        you.sees("synthetic")
        you.follow("Take me there")
        you.press("Prepare rollback")
        you.sees("Open preview")
        you.press("Release reviewed rollback")
        you.sees("That was the whole loop")
        assert you.faults == []
        assert f"the sample's commands {unsandboxed}" in darwin.output()

    installation.run("target", "sandbox", "taskboard", "required")
    with installation.serving("demo") as darwin:
        page.goto(f"{darwin.url}/t/taskboard/observations/")
        you.sees("That was the whole loop")
        sample = you.link("Try Taskboard yourself").get_attribute("href")
        assert darwin.url in httpx.get(sample).text
        assert unsandboxed not in darwin.output()
        assert "/setup/" not in darwin.output()
        assert darwin.output().index("Preparing the database") < darwin.output().index("is running")
