"""From a friction to a released fix in three presses and one sentence, with no model."""

from base64 import b64encode

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import PATIENCE_MS, Dashboard
from tests.tracker.sample import PATCH, git

SENTENCE = "Fill in the key from the name, and state its rule."

# It stands for a coding agent, and works only if the brief has what a real one would need.
AGENT = f"""\
grep -F '{SENTENCE}' "$DARWIN_BRIEF" && grep 'src/views/project-form.js:' "$DARWIN_BRIEF" &&
echo {b64encode(PATCH.read_bytes()).decode()} | base64 -d | git apply"""

COUNT = """
for (const type of ["click", "change"]) {
  addEventListener(type, (event) => event.isTrusted && did(type, event.target.tagName), true);
}
"""


@pytest.mark.slow
def test_three_presses_and_one_sentence_release_a_fix(page, taskboard, model):
    darwin, you = taskboard.darwin, Dashboard(page)
    you.create_admin(darwin.setup_link())
    darwin.run("shell", "-c", f"Target.objects.update(implementer_command={AGENT!r})")
    you.open("Setup")
    you.press("Check production now")
    you.sees("Production reports")
    taskboard.receive_visitors(mended=False)

    # The version that is live changed only some words, and nobody has used it yet.
    (taskboard.repository / "README.md").write_text("# Taskboard\n")
    git(taskboard.repository, "commit", "--all", "--message", "Shorten the README")
    you.press("Check production now")
    base = git(taskboard.repository, "rev-parse", "main")

    you.open("Observations")
    done = []
    page.expose_function("did", lambda *event: done.append(event))
    page.add_init_script(COUNT)
    you.follow("project-key")
    friction = page.url

    you.press("Fix this")
    expect(page.get_by_label("What should change?")).to_be_focused(timeout=PATIENCE_MS)
    page.keyboard.insert_text(SENTENCE)
    you.press("Approve and implement")
    you.sees("Open preview")
    assert git(taskboard.repository, "rev-parse", "main") == base
    you.press("Release reviewed mutation")
    you.sees("Production reported it")

    presses = [tag for kind, tag in done if kind == "click"]
    assert presses == ["BUTTON"] * 3
    assert [tag for kind, tag in done if kind == "change"] == ["TEXTAREA"]
    assert git(taskboard.repository, "rev-parse", "main~1") == base
    assert git(taskboard.repository, "log", "-1", "--format=%s", "main") == SENTENCE.rstrip(".")
    assert "project-key-rule" in git(taskboard.repository, "diff", base, "main")

    page.goto(friction)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Fixed")
    you.sees("Released")
    assert "intact" in darwin.run("audit", "verify").stdout
    assert (model.requests, you.faults) == ([], [])
