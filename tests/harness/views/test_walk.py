"""A newcomer goes from the demo's contract to a promoted, healthy skill."""

import zipfile

import pytest

from tests.support.dashboard import Dashboard


@pytest.mark.slow
def test_a_newcomer_turns_a_sample_contract_into_a_healthy_skill(page, installation):
    you = Dashboard(page)
    with installation.serving("demo") as darwin:
        you.create_admin(darwin.setup_link())
        you.open("Harness")
        you.follow("taskboard-find-assigned-task")

        you.follow("Edit")
        forbidden = page.get_by_role("region", name="It must stop when")
        you.press("Add a forbidden state")
        forbidden.get_by_role("combobox").last.select_option("captcha_screen")
        forbidden.get_by_role("button", name="Remove").first.click()
        you.press("Save the contract")
        you.sees("Needs an approval")
        you.sees("A captcha appears")
        you.does_not_see("Nothing here")

        you.press("Ask for approval")
        you.press("Approve")
        you.press("Start a live run")
        you.sees("Attempt 1")
        page.reload()
        you.follow("Review the candidate")
        you.sees("Verified")
        page.wait_for_load_state()
        shot = page.get_by_role("img", name="The page after step 2")
        assert shot.evaluate("image => image.naturalWidth") > 0
        with page.expect_download() as download:
            you.follow("Download the files")
        names = zipfile.ZipFile(download.value.path()).namelist()
        assert any(name.endswith("/SKILL.md") for name in names)

        you.press("Promote")
        you.press("Replay now")
        you.sees("Chain verified")
        you.open("Harness", "Skills")
        you.sees("Healthy")
        assert you.faults == []
