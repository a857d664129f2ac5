"""A newcomer with no model follows the guide all the way round."""

import httpx
import pytest

from tests.support.dashboard import Dashboard


@pytest.mark.slow
def test_the_guide_leads_round_the_loop_with_no_model(page, installation):
    you = Dashboard(page)
    with installation.serving("demo") as darwin:
        you.create_admin(darwin.setup_link())
        you.follow("Take the sample round the loop")
        you.sees("project-key")
        you.sees("Synthetic")
        sample = you.open_in_new_tab("Try Taskboard yourself")
        assert sample.url.startswith("http://localhost:")
        sample.close()

        you.press("Build evidence pack")
        you.sees("press Use the example")
        you.follow("Take me there")
        you.press("Analyse")
        you.sees("no model")
        you.press("Use the example")
        you.sees("Suggest the project key")
        you.press("Create manifest")
        you.follow("Implement")
        you.press("Check this patch")
        you.sees("Open preview")
        you.sees("Example")
        you.sees("Synthetic")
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

    with installation.serving("demo") as darwin:
        page.goto(darwin.url)
        you.sees("That was the whole loop")
        sample = you.link("Try Taskboard yourself").get_attribute("href")
        assert darwin.url in httpx.get(sample).text
        assert "/setup/" not in darwin.output()
