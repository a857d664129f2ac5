"""From a click to a measured, reversed release. Only the model's reply is scripted."""

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import Dashboard
from tests.tracker.sample import PATCH, git

pytestmark = pytest.mark.stack

KEY_RULE = "Three letters that start each task's number"  # what the patch adds to the form


def test_one_change_goes_round_the_whole_loop(page, taskboard, model):
    darwin, you = taskboard.darwin, Dashboard(page)
    you.create_admin(darwin.setup_link())
    you.open("Setup")
    you.press("Check production now")
    you.sees(f"Production reports version {taskboard.version}")
    base = git(taskboard.repository, "rev-parse", "main")

    # 1. The tracker reports a visit, which is kept apart from real users' as automated.
    visitor = page.context.new_page()
    with visitor.expect_response(lambda reply: "project-key" in (reply.request.post_data or "")):
        visitor.goto(f"{taskboard.url}/projects/new")
        visitor.wait_for_function("localStorage.length || sessionStorage.length")
        visitor.get_by_label("Name").fill("Spring launch")
        visitor.get_by_label("Key").fill("spring")
        visitor.locator("[data-darwin-id=project-save]").click()
    visitor.close()
    you.open("Observations")
    you.sees("Automated")
    taskboard.receive_visitors(mended=False)

    # 2. Observations ranks the frictions, and builds a pack.
    page.goto(f"{darwin.url}/t/taskboard/observations/?class=measured")
    you.sees("project-key")
    you.press("Build evidence pack")
    you.sees("Substantial")

    # 3. A worker asks the model. Asking again is answered from the cache.
    you.open("Mutations")
    you.press("scripted:latest")
    you.press("Analyse")
    you.sees("3 proposed changes")
    you.open("Mutations")
    you.press("Analyse")
    you.sees("3 proposed changes")
    assert len(model.requests) == 1

    # 4. The ticked mutation becomes a manifest.
    page.get_by_label("Choose: Guide people at project-key").check()
    you.press("Create manifest")

    # 5. The runner checks the patch, and opens a review with a preview.
    you.follow("Implement")
    page.get_by_label("Or a patch file").set_input_files(PATCH)
    you.press("Check this patch")
    you.sees("Open preview")
    you.sees("Passed")
    assert git(taskboard.repository, "rev-parse", "main") == base
    try_the_preview(you, darwin)

    # 6. A reviewer releases it, and production reports the merged commit.
    you.press("Release reviewed mutation")
    you.sees("opened a new measurement cycle")
    you.sees("Production reported it")
    assert git(taskboard.repository, "rev-parse", "main~1") == base

    # 7. There is no outcome until a second cohort arrives. Then it has numbers.
    you.follow("See the outcome")
    you.sees("There is no score until every gate is met")
    taskboard.receive_visitors(mended=True)
    you.press("Measure now")
    you.sees("Task completion")
    completion = page.get_by_role("row").filter(has_text="Task completion").first
    before, after = map(float, completion.get_by_role("cell").all_inner_texts()[:2])
    assert 0 < before < after <= 100

    # 8. A reviewed rollback restores the code, and clears the numbers.
    you.follow("Review or roll back")
    you.press("Prepare rollback")
    you.sees("Open preview")
    you.press("Release reviewed rollback")
    you.follow("See the outcome")
    you.sees("its numbers are cleared")
    expect(completion).to_have_count(0)
    assert git(taskboard.repository, "diff", base, "main") == ""
    assert git(taskboard.repository, "rev-parse", "main~2") == base

    assert "intact" in darwin.run("audit", "verify").stdout
    assert you.faults == []
    assert "Traceback" not in darwin.output()


def try_the_preview(you, darwin):
    """It shows the change, and gets none of Darwin's cookies, whichever name Darwin was given."""
    tab = you.page.context.new_page()
    dashboard = tab.goto(darwin.url.replace("127.0.0.1", "localhost"))
    assert "darwin_session" in dashboard.request.all_headers()["cookie"]

    preview = tab.goto(you.link("Open preview").get_attribute("href") + "projects/new")
    expect(tab.get_by_text(KEY_RULE)).to_be_visible()
    assert "cookie" not in preview.request.all_headers()
    assert tab.evaluate("document.cookie") == ""
    tab.close()
