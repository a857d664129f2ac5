"""From a click to a measured, reversed release. Only the model's reply is scripted."""

import json
from datetime import UTC, datetime

import httpx
import pytest
from playwright.sync_api import expect

from mutations.demo.history import simulate
from mutations.demo.production import make_server
from tests.support.dashboard import Dashboard
from tests.support.model_server import model_server, valid_portfolio
from tests.support.programs import free_port
from tests.tracker.sample import PATCH, SAMPLES, git, make_repository, running

KEY_RULE = "Three letters that start each task's number"  # what the patch adds to the form


class Taskboard:
    """The sample application as a team's own: a repository, and production on another host."""

    def __init__(self, darwin, repository):
        self.darwin, self.repository, port = darwin, repository, free_port()
        self.url = f"http://localhost:{port}"
        options = ("--repo", repository, "--production-url", self.url, "--json")
        self.key = json.loads(darwin.run("target", "add", "Taskboard", *options).stdout)[
            "ingest_key"
        ]
        darwin.run("target", "tasks", "taskboard", SAMPLES / "tasks.json")
        snippet = f'<script async src="{darwin.url}/tracker.js" data-key="{self.key}"></script>'
        self.server = make_server(repository, "127.0.0.1", port, snippet)

    @property
    def version(self):
        return git(self.repository, "rev-parse", "main")[:12]

    def receive_visitors(self, *, mended):
        """This browser counts as automated, so real users' events are posted for it."""
        week = {"end": datetime.now(UTC), "participants": 150, "seed": 3, "source": "real_user"}
        events = list(simulate(app_version=self.version, mended=mended, **week))
        for start in range(0, len(events), 500):
            reply = httpx.post(
                f"{self.darwin.url}/api/telemetry/events?key={self.key}",
                json={"events": events[start : start + 500]},
                headers={"Origin": self.url},
                timeout=60,
            )
            assert reply.json()["rejected"] == 0


@pytest.fixture
def model():
    with model_server(valid_portfolio) as server:
        yield server


@pytest.fixture
def taskboard(installation, model, tmp_path):
    installation.env["OLLAMA_HOST"] = model.url
    with installation.serving() as darwin:
        taskboard = Taskboard(darwin, make_repository(tmp_path / "taskboard"))
        with running(taskboard.server):
            yield taskboard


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
    you.sees(f"Production reported version {taskboard.version}")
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
    you.does_not_see("Task completion")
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
