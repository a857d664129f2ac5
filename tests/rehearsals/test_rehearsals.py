"""Test this setup, through the real runner, sandbox, PostgreSQL and Chromium."""

import json
import sys

import pytest
from django.core.management import CommandError
from django.urls import reverse
from django.utils import timezone

from darwin_site.jobs import services as jobs
from darwin_site.jobs.models import Job
from darwin_site.lib import cancellation
from harness.services import skills
from mutations import checklist
from mutations.guards.origins import origin_offers
from mutations.rehearsals import rules, services
from mutations.rehearsals.rules import Answer
from mutations.runner.languages import is_requirement, satisfies
from mutations.targets.services import change_target, set_variable
from tests.support.harness import CLI, live_run
from tests.support.repositories import CONTRACT
from tests.support.runs import PYTHON
from tests.support.site import audited, darwin, run_jobs, signed_in

SERVER = """\
import os, sqlite3
from http.server import BaseHTTPRequestHandler, HTTPServer

class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        status = 200
        if self.path == "/cart":
            try:
                sqlite3.connect("shop.db").execute("SELECT * FROM cart")
            except sqlite3.Error as error:
                print(error, flush=True)
                status = 500
        self.send_response(status)
        self.end_headers()

HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Pages).serve_forever()
"""
SERVE = f"{PYTHON} server.py"
MIGRATE = (
    f"""{PYTHON} -c 'import sqlite3; sqlite3.connect("shop.db").execute("CREATE TABLE cart (a)")'"""
)


def write_contract(shop, **keys):
    shop.clone.commit({"darwin.target.json": json.dumps(CONTRACT | keys), "server.py": SERVER})


def rehearsed(shop, **keys):
    if keys:
        write_contract(shop, **keys)
    rehearsal = services.start(CLI, shop.target)
    run_jobs()
    rehearsal.refresh_from_db()
    return rehearsal


def outline(rehearsal):
    return [(step.stage, step.status) for step in rehearsal.steps[1:]]


def standing(shop):
    [finding] = checklist.check_repository(shop.target)
    return finding.label or finding.status


def test_a_contract_is_ready_only_while_it_is_the_one_that_passed(shop, operator, admin):
    assert standing(shop) == "Not tested"
    client = signed_in(operator)
    page = client.post(reverse("rehearsals:start", args=["shop"]), follow=True)
    assert ("Stop" in page.text, standing(shop)) == (True, "Testing")
    assert services.start(CLI, shop.target) == shop.target.rehearsals.get()
    run_jobs()
    assert standing(shop) == "ok"
    assert "all good" in client.get(page.request["PATH_INFO"]).text
    assert len(audited("target.setup_test_finished")) == 1

    shop.clone.commit({"README.md": "Moved on."})
    assert standing(shop) == "ok"
    write_contract(shop, setupCommands=["true"])
    assert standing(shop) == "Not tested"
    assert "out of date" in client.get(page.request["PATH_INFO"]).text
    assert darwin("target", "test", "shop", "--json")["status"] == "passed"
    set_variable(admin, shop.target, purpose="validation", name="A", value="b")
    assert standing(shop) == "Not tested"


def test_a_failed_install_ends_it_and_says_what_to_mend(shop):
    write_contract(shop, setupCommands=["no-such-installer", "true"], preview={"command": SERVE})
    with pytest.raises(CommandError, match=r"no-such-installer.*status 127"):
        darwin("target", "test", "shop")
    assert outline(shop.target.rehearsals.get()) == [("setup", "failed"), ("preview", "skipped")]
    [finding] = checklist.check_repository(shop.target)
    assert (finding.status, "A program is missing" in finding.fix) == ("broken", True)


@pytest.mark.slow
def test_a_preview_with_no_database_fails_though_its_first_page_answers(shop, settings):
    failed = rehearsed(shop, preview={"command": SERVE})
    [step] = (step for step in failed.steps if step.status == "failed")
    assert (step.detail, step.fix) == ("/cart answered 500.", rules.MIGRATE)
    assert rehearsed(shop, preview={"command": f"{MIGRATE} && {SERVE}"}).status == "passed"
    assert list((settings.DARWIN_HOME / "previews").glob(f"{failed.public_id}*")) == []


@pytest.mark.parametrize("slow", ["validationCommands", "preview"])
def test_it_can_be_stopped_and_then_shows_nothing(shop, slow):
    commands = {"validationCommands": ["sleep 300"], "preview": {"command": "sleep 300"}}
    write_contract(shop, **{slow: commands[slow]})
    rehearsal = services.start(CLI, shop.target)

    def stop_it():
        job = Job.objects.get(key=rehearsal.job_key)
        if job.is_active and ("sleep" in job.note or "preview" in job.note):
            jobs.cancel(CLI, job)

    with cancellation.watched(stop_it):
        run_jobs()
    rehearsal.refresh_from_db()
    assert (rehearsal.status, standing(shop)) == ("stopped", "Not tested")


@pytest.mark.slow
@pytest.mark.usefixtures("bubblewrap")
def test_each_checkout_gets_an_empty_postgresql_and_the_language_that_it_asks_for(shop, admin):
    set_variable(admin, shop.target, purpose="validation", name="DB", value="postgres://real/db")
    series = "{}.{}".format(*sys.version_info)
    rehearsal = rehearsed(
        shop,
        languages={"python": series},
        database={"engine": "postgresql", "variable": "DB"},
        setupCommands=['psql "$DB" -c "CREATE TABLE cart (a int)"'],
        validationCommands=['psql -c "SELECT * FROM cart"', f"python -V | grep -F ' {series}.'"],
        preview={"command": f'psql "$DB" -c "SELECT * FROM cart" && {MIGRATE} && {SERVE}'},
    )
    assert (rehearsal.status, rehearsal.problem) == ("passed", "")
    assert "asks for Python 2.1, and" in rehearsed(shop, languages={"python": "2.1"}).problem


@pytest.mark.slow
@pytest.mark.usefixtures("impatient", "shared_browser")
def test_a_skill_that_cannot_do_its_task_on_the_preview_fails_it(shop, notes):
    form = """<h1>Notes</h1><label>Title <input id="title"></label><button id="save">Save note
    </button><p id="out"></p><script>save.onclick = () => out.textContent = "%s " + title.value
    </script>"""
    notes.pages["/"] = lambda: form % "Kept"
    change_target(CLI, shop.target, production_url=notes.url)
    skill = live_run(notes.contract()).skill
    skills.promote(CLI, skill, origins=[notes.url, *origin_offers(CLI, skill)], now=timezone.now())
    assert outline(rehearsed(shop))[-1] == ("skills", "failed")
    write_contract(shop, preview={"command": f'{PYTHON} -m http.server "$PORT" -b "$HOST" -d src'})
    for word, status in (("Lost", "failed"), ("Kept", "passed")):
        shop.clone.commit({"src/index.html": form % word})
        assert outline(rehearsed(shop))[-2:] == [("preview", "passed"), ("skills", status)]


@pytest.mark.parametrize(
    ("pages", "assets", "log", "status", "fix"),
    [
        ([Answer("/", 200), Answer("/gone", 404)], [], "", "passed", ""),
        ([Answer("/", 200)], [], "You have 18 unapplied migration(s).", "failed", "migrations"),
        ([Answer("/", 400, "DisallowedHost at /")], [], "", "failed", "ALLOWED_HOSTS"),
        ([Answer("/", 301, leads_to="https://localhost/")], [], "", "failed", "HTTPS"),
        ([Answer("/", 404)], [], "", "failed", "application.routes"),
        ([Answer("/", 200), Answer("/a", 0)], [], "ECONNREFUSED ::1:5432", "failed", "postgresql"),
        ([Answer("/", 200)], [Answer("/bundle.js", 404)], "", "warning", "built"),
    ],
)
def test_a_preview_is_judged_by_its_answers_and_its_log(pages, assets, log, status, fix):
    step = rules.judge_preview(pages, assets, log)
    assert (step.status, fix in step.fix) == (status, True)


@pytest.mark.parametrize(
    "output", [".venv/bin/python: No module named pytest", "error: Failed to spawn: `ruff`"]
)
def test_a_check_whose_tool_is_missing_is_not_told_to_go(output):
    assert "is missing" in rules.advice("validation", output)


@pytest.mark.parametrize(
    ("requirement", "suits", "does_not"),
    [
        ("3.1", (3, 1, 5), (3, 12, 0)),
        (">=3.10,<3.13", (3, 12, 9), (3, 13, 0)),
        (">= 18.17.0 <21", (20, 0, 0), (18, 16, 9)),
        ("^20.9 || ^22", (22, 1, 0), (21, 9, 0)),
        ("20.x", (20, 3, 0), (22, 0, 0)),
        ("~20.1.2", (20, 1, 7), (20, 2, 0)),
        ("~=3.11", (3, 13, 0), (4, 0, 0)),
        ("~> 3.3.1", (3, 3, 6), (3, 4, 0)),
        ("==3.12.*", (3, 12, 4), (3, 11, 4)),
        ("^8.1|^9", (9, 0, 0), (8, 0, 9)),
    ],
)
def test_a_range_of_versions_means_what_its_own_tool_means(requirement, suits, does_not):
    assert is_requirement(requirement)
    assert (satisfies(suits, requirement), satisfies(does_not, requirement)) == (True, False)


@pytest.mark.parametrize("text", ["lts/*", "latest", "3.12 ||", "18 - 20", "3; rm"])
def test_anything_else_is_no_range(text):
    assert not is_requirement(text)
