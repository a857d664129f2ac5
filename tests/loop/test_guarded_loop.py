"""The systems together: journeys become a skill, it guards a release, and Darwin remembers."""

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import Dashboard
from tests.tracker.sample import PATCH, git

RELEASE = "Release reviewed mutation"


@pytest.mark.slow
def test_a_skill_stops_a_bad_patch_and_the_good_one_informs_the_next_analysis(
    page, taskboard, model, tmp_path
):
    darwin, you = taskboard.darwin, Dashboard(page)
    you.create_admin(darwin.setup_link())
    you.open("Setup")
    you.press("Check production now")
    you.sees(f"Production reports version {taskboard.version}")
    base = git(taskboard.repository, "rev-parse", "main")
    taskboard.receive_visitors(mended=False)
    promote_a_skill_drafted_from_journeys(you)

    page.goto(f"{darwin.url}/t/taskboard/observations/")
    you.press("Build evidence pack")
    you.sees("Substantial")
    you.open("Mutations")
    you.press("scripted:latest")
    you.press("Analyse")
    page.get_by_label("Choose: Guide people at project-key").check()
    you.press("Create manifest")

    # The repository's own tests pass, but no key that people know is accepted any more.
    you.follow("Implement")
    check(you, patch_that_refuses_capitals(taskboard.repository, tmp_path))
    you.sees("Passed before, fails now")
    expect(page.locator("summary", has_text="python3 -m unittest")).to_contain_text("Passed")
    expect(page.get_by_role("button", name=RELEASE)).to_be_disabled()
    for side in ("Before", "After"):
        shot = page.get_by_role("img", name=f"{side} the change")
        shot.scroll_into_view_if_needed()
        expect(shot).not_to_have_js_property("naturalWidth", 0)
    assert git(taskboard.repository, "rev-parse", "main") == base

    page.get_by_text("Ask for changes").click()
    page.locator("textarea[name=note]").fill("Capitals must still be accepted.")
    you.press("Request changes")
    you.follow("Revise the change")
    check(you, PATCH)
    you.sees("Passes")
    you.press(RELEASE)
    you.sees("opened a new measurement cycle")
    you.sees("On production")
    expect(page.locator("#skills").get_by_text("Passes")).to_have_count(2, timeout=90_000)
    execution_id = page.url.rstrip("/").rpartition("/")[2]

    you.follow("See the outcome")
    taskboard.receive_visitors(mended=True)
    you.press("Measure now")
    you.sees("Task completion")

    page.goto(f"{darwin.url}/t/taskboard/observations/")
    you.press("Build evidence pack")
    you.sees("Substantial")
    you.open("Mutations")
    you.press("Analyse")
    you.sees("3 proposed changes")
    first, second = model.requests
    [record] = second.data("documents")
    assert execution_id not in str(first.body)
    assert execution_id in record["text"]
    assert "Verdict: " in record["text"]

    assert "intact" in darwin.run("audit", "verify").stdout
    assert you.faults == []
    assert "Traceback" not in darwin.output()


def promote_a_skill_drafted_from_journeys(you):
    you.open("Reviews", "Guards")
    you.follow("See how people finished it: create-project")
    you.follow("Complete this draft")
    for number, value in enumerate(["Spring launch", "SPR"]):
        you.page.locator(f"[name=inputs-{number}-value]").fill(value)
    you.press("Save the contract")
    you.press("Ask for approval")
    you.press("Approve")
    you.press("Start a live run")
    you.follow("Review the candidate")
    expect(you.page.get_by_label("the previews of Taskboard")).to_be_checked()
    you.press("Promote")
    you.sees("Replay now")


def patch_that_refuses_capitals(repository, folder):
    form = repository / "src/views/project-form.js"
    form.write_text(form.read_text().replace("[A-Z]{3}", "[a-z]{3}"))
    (patch := folder / "bad.patch").write_text(git(repository, "diff") + "\n")
    git(repository, "checkout", ".")
    return patch


def check(you, patch):
    you.page.locator("textarea[name=patch]").fill(patch.read_text())
    you.press("Check this patch")
