"""Whole ways through intake and the harness, in real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from harness.services import runs
from harness.services.convergence import converge
from intake import tasks
from intake.rules import handover
from intake.rules.flow import assess_readiness
from intake.services import proofs
from mutations.demo.production import make_server
from tests.intake.support import (
    CLI,
    accept,
    action,
    confirmed,
    flow,
    now,
    plan,
    proposal,
    scripted_ollama,
)
from tests.intake.test_views import Tab
from tests.support.dashboard import PATIENCE_MS, Dashboard
from tests.support.expenses import PASSWORD, USER, expenses_site
from tests.support.harness import EXAMPLE_PAGE, notes, root  # noqa: F401
from tests.support.model_server import MODEL
from tests.support.refusals import refused
from tests.support.site import run_jobs, signed_in
from tests.tracker.sample import make_repository, running

ADD_PROFILE = """
from darwin_site.gateway.models import ModelProfile
ModelProfile.objects.create(name="Local", provider="ollama", address="{}", model="{}")
"""
PROPOSAL = proposal(
    action("fill", "Name", "textbox", "name"),
    action("fill", "Key", "textbox", "key"),
    action("click", "Create project", "button"),
    action("read", "Project title", "heading"),
)


@pytest.mark.slow
def test_one_sentence_becomes_a_converged_run_by_keyboard_alone_across_a_restart(
    page, installation, tmp_path
):
    you, keys = Dashboard(page), page.keyboard
    taskboard = make_server(make_repository(tmp_path / "taskboard"), "127.0.0.1", 0, "")

    def at(focused):
        expect(page.locator(":focus").and_(focused)).to_be_visible(timeout=PATIENCE_MS)

    def enter_on(button):
        at(page.get_by_role("button", name=button))
        keys.press("Enter")

    def reply(done, answers):
        """To whichever question comes, since the plan may arrive at any moment."""
        you.sees(f"{done} of 14")
        at(page.locator("textarea" if answers else "[value=confirm]"))
        keys.type(answers[page.locator(".topic").inner_text()] if answers else "")
        keys.press("Enter")

    with running(taskboard) as site, scripted_ollama(plan, plan, PROPOSAL) as model:
        answers = {
            "Application": "Taskboard",
            "Environment": "Sample",
            "Starting URL": f"{site}/projects/new",
            "Task name": "Create a project",
            "Purpose": "New work gets a place",
            "Risk": "Nobody can plan",
            "Role": "A member",
            "Precondition": "The key is free",
            "Outcome": "The project's page shows its name",
        }
        with installation.serving() as darwin:
            installation.run("shell", "-c", ADD_PROFILE.format(model.url, MODEL))
            you.create_admin(darwin.setup_link())
            page.goto(f"{darwin.url}/intake/")
            at(page.get_by_label("What should a browser prove?"))
            keys.type("check that a member can create a project\n")
            for done in range(4):
                reply(done, answers)
            you.sees("4 of 14")
            expect(page.locator("#turn")).to_be_empty(timeout=PATIENCE_MS)
            keys.type("Typed while Darwin restarts")

        keys.press("Enter")
        you.sees("What you entered is still here")
        with installation.serving(port=int(darwin.url.rpartition(":")[2])):
            page.reload()
            for done in range(4, 14):
                reply(done, answers if done < 9 else None)
            enter_on("Yes, nothing is missing")
            enter_on("Propose actions")
            at(page.get_by_label("Control 1"))
            keys.press("Enter")
            at(page.get_by_label("Test value for “Name”"))
            expect(page.locator(":focus")).to_have_value("test-{unique}")
            keys.press("Tab")
            keys.type("SPR\n")
            enter_on("Approve and prove it")
            you.sees("A browser has proved it")
            you.sees(re.compile(r"textbox “Key”.*project-key", re.DOTALL))
            for answer in answers.values():
                you.sees(answer)
            at(page.get_by_role("link", name="Review the skill"))
            keys.press("Tab")
            keys.press("Enter")
            you.sees("Converged")
    assert you.faults == []
    assert len(model.requests) == 3


@pytest.mark.slow
def test_a_newcomer_gets_from_a_sentence_to_a_promoted_skill_behind_a_login(page, installation):
    you = Dashboard(page)
    actions = [
        ("fill", "Username"),
        ("fill", "Password"),
        ("click", "Sign in"),
        ("click", "New expense"),
        ("fill", "Title"),
        ("fill", "Amount"),
        ("fill", "Date"),
        ("click", "Save expense"),
        ("click", "{title}"),
        ("upload", "Receipt file"),
        ("click", "Upload"),
        ("read", "{title}"),
        ("click", "Expenses"),
        ("click", "Delete in the row of {title}"),
    ]
    with expenses_site() as site, installation.serving() as darwin:
        answers = [
            *(
                "Expenses",
                "Staging",
                f"{site.url}/login",
                "File an expense",
                "People get paid back",
            ),
            *("Nobody is paid", "An employee", "The account exists", "The expense has its receipt"),
        ]
        you.create_admin(darwin.setup_link())
        you.open("Intake")
        page.get_by_label("What should a browser prove?").fill("An employee can file an expense")
        you.press("Start the interview")
        for done, answer in enumerate(answers):
            you.sees(f"{done} of 14")
            page.locator("textarea").fill(answer)
            you.press("Next")
        for done in range(9, 14):
            you.sees(f"{done} of 14")
            you.press("Confirm this")
        you.press("Yes, nothing is missing")

        for rows in range(3, len(actions) + 1):
            you.press("Add an action" if rows <= len(actions) - 2 else "Add a clean-up")
            expect(page.locator("[data-action]")).to_have_count(rows, timeout=PATIENCE_MS)
        for number, (kind, name) in enumerate(actions, 1):
            page.get_by_label(f"Action {number}", exact=True).select_option(kind)
            page.get_by_label(f"Control {number}", exact=True).fill(name)
        page.get_by_role("button", name="Accept", exact=True).click()

        for label, value in {"Username": USER, "Password": PASSWORD, "Amount": "18.50"}.items():
            page.get_by_label(f"Test value for “{label}”").fill(value)
        receipt = {"name": "Taxi bill.pdf", "mimeType": "application/pdf", "buffer": b"%PDF-1.4"}
        page.get_by_label("File for “Receipt file”").set_input_files(receipt)
        page.get_by_label("Afterwards the page shows").fill("{title}\n{receipt_file}")
        you.press("Confirm and make the contract")
        you.sees("Ready for the browser")
        you.press("Approve and prove it")
        you.sees("The browser is at work")
        expect(page.get_by_text("The browser is at work")).to_be_hidden(timeout=5 * PATIENCE_MS)
        you.sees("A browser has proved it")
        you.follow("Review the skill")
        you.press("Promote")
        you.press("Replay now")
        expect(page.get_by_text("Chain verified")).to_be_visible(timeout=5 * PATIENCE_MS)
        you.open("Harness", "Skills")
        you.sees("Healthy")

        saves = [path for path in site.writes if path == "/expenses/new"]
        assert len(saves) >= 3
        assert [row.title for row in site.rows.values()] == ["Hotel in Lyon", "Team lunch"]
        assert PASSWORD not in darwin.output()
    assert you.faults == []


@pytest.mark.slow
def test_the_operator_chooses_between_equal_controls_and_observations_come_back(
    notes,  # noqa: F811
    operator,
):
    notes.pages["/"] = notes.pages["/"].replace("<form", "<button>Save note</button><form")
    interview = confirmed(url=f"{notes.url}/")
    accept(
        interview, ("fill", "Title field", "", "title"), ("click", "Save note"), ("read", "Result")
    )

    def seen():
        return {"seen": flow(interview).session.handover_hash, "now": now()}

    def hand_over(title):
        shown = [{"kind": "text_contains", "value": "Kept {title}"}]
        inputs = {"title": title}
        return proofs.hand_over(CLI, interview, inputs=inputs, postconditions=shown, **seen())

    def prove():
        proofs.prove(CLI, interview, **seen())
        run_jobs()
        tasks.adopt_discoveries()

    mock = runs.create_mock_run(CLI, hand_over("Milk"), EXAMPLE_PAGE | {"text": "Kept Milk"})
    assert converge(mock).status == "converged"
    prove()
    assert flow(interview).stage == "proving"
    page = signed_in(operator).get(interview.get_absolute_url()).text
    assert "Which “Save note” is meant?" in page
    with refused("bad_choice"):
        proofs.choose(CLI, interview, 3, **seen())
    proofs.choose(CLI, interview, 1, **seen())
    assert "number 1 of those" in signed_in(operator).get(interview.get_absolute_url()).text
    proofs.choose_again(CLI, interview, **seen())
    proofs.choose(CLI, interview, 2, **seen())
    assert proofs.proof_of(interview, now=now()).approval is None
    prove()

    assert "“Title” <strong>(you wrote “Title field”)" in Tab(operator, interview).text
    context = flow(interview).session.context
    assert assess_readiness(context).ready
    assert [each.url.value for each in context.pages] == [
        f"{notes.url}/",
        f"{notes.url}/saved?title=Milk",
    ]
    assert [(each.role.value, each.page_id) for each in context.elements] == [
        ("textbox", "page_1"),
        ("button", "page_1"),
        ("status", "page_2"),
    ]
    assert ("id", "title") in [(e.strategy, e.value.value) for e in context.elements[0].locators]
    assert context.evidence[-1].source == "browser"
    assert handover.routes(interview.session) == ("/", "/saved")

    hand_over("Bread")
    assert not assess_readiness(flow(interview).session.context).ready


@pytest.mark.slow
def test_equal_options_of_one_control_are_explained_and_are_no_choice(notes, operator):  # noqa: F811
    twice = "<label>Shelf <select><option>Top</option><option>Top</option></select></label>"
    notes.pages["/"] = notes.pages["/"].replace("<form", f"{twice}<form")
    interview = confirmed(url=f"{notes.url}/")
    accept(interview, ("select", "Shelf"), ("read", "Result"))
    tab = Tab(operator, interview)
    tab.press("values", value_shelf="Top", text_contains="Kept")
    proofs.prove(CLI, interview, seen=flow(interview).session.handover_hash, now=now())
    run_jobs()
    tab.open()
    assert "several options called “Top”" in tab.text
