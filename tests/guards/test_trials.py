"""Skills replay in real Chromium, on real previews of a real repository."""

import html
import json

import pytest
from django.test import override_settings
from django.urls import reverse
from django.utils import timezone

from darwin_site.errors import Refusal
from harness.services import skills
from harness.services.replays import replay_now
from mutations.delivery.forges.base import HostPreview
from mutations.delivery.services import executions, previews
from mutations.guards import gate
from mutations.guards.models import Place
from mutations.guards.origins import origin_offers, preview_origins
from mutations.guards.queries import guards_of
from mutations.guards.rules.findings import SkillFinding
from mutations.guards.services import trials
from mutations.guards.status import home_items
from mutations.observations.ingest.telemetry import snippet
from mutations.portfolio.rules.flags import FlagTerms
from mutations.portfolio.services import create_manifest
from mutations.targets.services import add_target, change_target
from tests.support.delivery import page_of, press, settled, until
from tests.support.harness import CLI, Notes, live_run, notes_site, step
from tests.support.http import serving
from tests.support.portfolio import make_manifest
from tests.support.site import audited, signed_in
from tests.support.vault import Api

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("impatient", "shared_browser")]

FORM = """<h1>Notes</h1><label>Title <input id="title"></label><button id="save">Save note</button>
<p id="out"></p><script>save.onclick = () => out.textContent = "%s " + title.value</script>"""
WORKS, BREAKS = FORM % "Kept", FORM % "Lost"
ESCAPED_REASON = "The task &lt;b&gt;changed&lt;/b&gt; on purpose."


@pytest.fixture
def contract():
    command = 'test ! -e src/crash && python3 -m http.server "$PORT" -b "$HOST" -d src'
    return {"preview": {"command": command}}


@pytest.fixture
def site(shop, notes):
    """The shop's production serves what its repository does, and says which commit that is."""
    shop.clone.commit({"src/index.html": WORKS})
    notes.live = WORKS
    notes.pages["/"] = lambda: shop.page(None)[2].decode() + notes.live
    change_target(CLI, shop.target, production_url=notes.url)
    shop.manifest = make_manifest(shop.target)
    return notes


@pytest.fixture
def skill(site):
    skill = live_run(site.contract()).skill
    return skills.promote(
        CLI, skill, origins=[site.url, *origin_offers(CLI, skill)], now=timezone.now()
    )


def findings(execution, place=Place.PREVIEW):
    return [each.finding for each in execution.trials.filter(place=place)[0].comparisons.all()]


def stopped_by(execution):
    blocker = gate.blocker(execution)
    return blocker.reason if blocker else ""


def override(user, trial, **fields):
    url = reverse("guards:override", args=[trial.execution.target.slug, trial.public_id])
    fields = {"reason": "The task <b>changed</b> on purpose.", "seen": trial.status} | fields
    return signed_in(user).post(url, fields, headers={"Referer": "/"})


def assert_on_record(execution, user, reviewer, skill, base):
    """Genome, its exports and the API all tell of the break and of its override."""
    read = Api(user).get(f"/api/targets/shop/executions/{execution.public_id}").json()
    entry, client = reverse("genome:entry", args=["shop", execution.public_id]), signed_in(user)
    exported = json.loads(client.get(f"{entry}export.json").getvalue())["entries"][0]
    for live, preview in (read["trials"], exported["trials"]):
        [given] = preview["overrides"]
        assert (live["place"], live["commit"]) == ("production", execution.merged_sha)
        assert (preview["status"], preview["compared_with"]) == ("broken", base)
        assert preview["skills"] == [{"id": skill.slug, "finding": "broken"}]
        assert (given["given_by"], given["status"]) == (str(reviewer), "broken")
    assert ESCAPED_REASON in client.get(entry).text
    assert f"Overridden by {reviewer}" in client.get(f"{entry}export.md").getvalue().decode()


def test_a_broken_skill_stops_the_release_until_a_reviewer_says_why(
    shop, site, skill, reviewer, operator
):
    assert replay_now(CLI, skill, now=timezone.now()).passed
    base, execution = shop.main, shop.implement({"src/index.html": BREAKS})
    head, trial = execution.current_round.head_sha, execution.trials.get()

    assert (findings(execution), trial.compared_with) == ([SkillFinding.BROKEN], base)
    page = page_of(execution, reviewer)
    assert "Passed before, fails now" in page
    assert page.count("the page as the skill left it") == 2
    press(reviewer, execution, "release", head=head)
    assert override(operator, trial).status_code == 403
    override(reviewer, trial, reason=" ")
    override(reviewer, trial, seen="running")
    assert (settled(execution).state, shop.main) == ("preview_ready", base)
    assert audited("trial.overridden") == []

    override(reviewer, trial)
    [entry] = audited("trial.overridden")
    assert "purpose" not in str(entry)
    assert ESCAPED_REASON in page_of(execution, operator)

    site.live, tip = BREAKS, shop.clone.commit({"README.md": "Moved on.\n"})
    press(reviewer, execution, "release", head=head)
    until(execution, "released", settled)  # the same break on a newer base needs no second reason
    assert len(audited("trial.override_carried")) == 1
    assert_on_record(execution, operator, reviewer, skill, tip)
    assert findings(execution, Place.PRODUCTION) == [SkillFinding.BROKEN]
    assert [item.part for item in home_items(operator)] == ["regressed"]

    site.live = WORKS
    trials.try_again(operator, execution)
    assert findings(settled(execution), Place.PRODUCTION) == [SkillFinding.PASSED]
    assert list(home_items(operator)) == []


def test_a_flagged_change_is_replayed_with_its_flag_off_and_on(shop, skill, reviewer):
    flag = FlagTerms(key="wording", task=shop.target.study.tasks[0].id)
    analysis = shop.manifest.analysis
    shop.manifest = create_manifest(CLI, analysis, ["M1"], now=timezone.now(), flag=flag)
    stub = snippet(shop.target).splitlines()[0]
    page = stub + FORM.replace('"%s "', '(darwin.variant("wording") ? "Lost " : "Kept ")')
    execution = shop.propose({"src/index.html": page})

    [tried] = execution.trials.get().comparisons.all()
    assert [side.passed for side in (tried.before, tried.after, tried.flagged)] == [
        True,
        True,
        False,
    ]
    assert "does not pass now" in stopped_by(execution)
    assert "Flag on" in page_of(execution, reviewer)


def test_a_change_that_cannot_start_is_stopped_and_an_override_covers_one_trial(
    shop, skill, reviewer
):
    execution = shop.propose({"src/crash": "yes\n"})
    assert findings(execution) == [SkillFinding.UNPROVEN]
    assert "exited with status 1" in execution.trials.get().problem

    override(reviewer, execution.trials.get())
    assert stopped_by(execution) == ""
    trials.try_again(reviewer, execution)
    assert stopped_by(execution) == "The skills are still being replayed."
    with pytest.raises(Refusal, match="already being replayed"):
        trials.try_again(reviewer, execution)


def test_a_hosts_preview_is_compared_with_production_unless_it_asks_for_a_sign_in(
    shop, site, skill, reviewer
):
    with notes_site() as host:
        url = host.url.replace("127.0.0.1", "localhost")
        skills.promote(CLI, skill, origins=[site.url, url], now=timezone.now())
        execution = shop.propose()
        assert not execution.trials.exists()
        assert "Not replayed on this change" in page_of(execution, reviewer)

        host.pages["/"] = WORKS
        previews.record_host_preview(execution.current_round, HostPreview("ready", url))
        assert findings(settled(execution), Place.HOST) == [SkillFinding.PASSED]

        host.pages["/"] = (401, {}, "Sign in")
        trials.try_again(reviewer, execution)
        assert "asks for a sign-in" in settled(execution).trials.first().problem
        assert "could not check" in stopped_by(execution)

        executions.cancel(CLI, execution)  # its next change waits for that address
        assert "could not check" in stopped_by(shop.propose())


def test_a_protected_preview_is_guarded_and_nothing_else_sees_its_header(
    shop, site, skill, reviewer, root
):
    key, host, seen = "open-sesame-4417", Notes(), {"host": [], "elsewhere": []}

    def protected(request):
        seen["host"].append(given := request.headers.get("x-bypass"))
        return host.answer(request) if given == key else (401, {}, b"Sign in")

    def elsewhere(request):
        seen["elsewhere"].append(request.headers.get("x-bypass"))
        return 204, {}, b""

    with serving(protected) as address, serving(elsewhere) as other:
        url = address.replace("127.0.0.1", "localhost")
        host.pages["/"] = f'{WORKS}<img src="/logo"><script>console.log("{key}")</script>'
        host.pages["/logo"] = (302, {"Location": other}, "")
        skills.promote(CLI, skill, origins=[site.url, url, other], now=timezone.now())
        previews.set_bypass(CLI, shop.target, host="localhost", header="x-bypass", value=key)
        execution = shop.propose()
        previews.record_host_preview(execution.current_round, HostPreview("ready", url))
        assert findings(settled(execution), Place.HOST) == [SkillFinding.PASSED]
        assert (set(seen["host"]), set(seen["elsewhere"])) == ({key}, {None})
        assert not any(key in path.read_text() for path in root.rglob("*.jsonl"))

        host.pages["/"] = BREAKS
        trials.try_again(reviewer, execution)
        assert findings(settled(execution), Place.HOST) == [SkillFinding.BROKEN]


def test_a_skill_guards_only_its_own_target_and_only_while_it_is_promoted(shop, skill):
    other = add_target(CLI, "Other", production_url="https://other.example")
    assert list(origin_offers(CLI, skill)) == [preview_origins()]
    assert [guard.skill for guard in guards_of(shop.target)] == [skill]
    assert guards_of(other) == []

    skills.retire(CLI, skill, now=timezone.now())
    execution = shop.propose({"src/index.html": BREAKS})
    assert not execution.trials.exists()
    assert shop.release(execution).state == "released"


def test_leave_not_to_wait_does_not_cover_a_break_that_is_then_found(shop, site, skill, reviewer):
    execution = shop.propose({"src/index.html": BREAKS})
    trials.try_again(reviewer, execution)
    override(reviewer, execution.trials.first())
    press(reviewer, execution, "release", head=execution.current_round.head_sha)
    assert len(audited("execution.release_approved")) == 1

    assert "does not pass now" in stopped_by(settled(settled(execution)))
    assert (execution.state, execution.merged_sha) == ("pull_request_open", "")
    override(reviewer, execution.trials.first())
    assert stopped_by(execution) == ""
    assert [each.seen for each in execution.trials.first().overrides.all()] == ["running", "broken"]

    site.live = BREAKS  # the skill has never replayed there, so the review's base is its before
    assert findings(shop.release(execution), Place.PRODUCTION) == [SkillFinding.BROKEN]


def test_a_release_waits_for_every_skill_that_can_be_tried_and_a_bad_day_clears_no_break(
    shop, site, operator, settings
):
    skill, execution = live_run(site.contract()).skill, shop.propose({"src/index.html": BREAKS})
    skills.promote(CLI, skill, origins=[site.url], now=timezone.now())
    assert stopped_by(execution) == ""

    skills.promote(CLI, skill, origins=[site.url, preview_origins()], now=timezone.now())
    assert "has not been replayed" in stopped_by(execution)
    trials.try_again(operator, execution)
    assert findings(settled(execution)) == [SkillFinding.BROKEN]

    settings.HARNESS_CHROMIUM = "/no/such/browser"
    trials.try_again(operator, execution)
    assert findings(settled(execution)) == [SkillFinding.UNPROVEN]
    assert "does not pass now" in stopped_by(execution)


def test_a_release_on_a_moved_base_goes_on_only_if_the_skills_pass_on_that_merge(
    shop, skill, reviewer
):
    """Each side works alone. Together, the change's script calls one that the base has renamed."""
    page = FORM % "Kept" + '<script src="words.js"></script><script src="extra.js"></script>'
    shop.clone.commit({"src/index.html": page, "src/words.js": 'const word = "Kept";\n'})
    shop.manifest = make_manifest(shop.target)
    extra = "save.onclick = () => out.textContent = `${word} ${title.value}`;\n"
    execution = shop.propose({"src/extra.js": extra})
    assert findings(execution) == [SkillFinding.PASSED]

    tip = shop.clone.commit({"src/words.js": 'const verb = "Kept";\n'})
    press(reviewer, execution, "release", head=execution.current_round.head_sha)
    until(execution, "pull_request_open", settled)
    assert (findings(execution), execution.trials.first().compared_with) == (
        [SkillFinding.BROKEN],
        tip,
    )
    assert "Start the preview" in page_of(execution, reviewer)
    assert (execution.problem_code, execution.released_by, shop.main) == (
        "release_blocked",
        None,
        tip,
    )


def test_without_a_browser_a_release_is_stopped_until_a_reviewer_says_why(
    shop, skill, reviewer, settings
):
    settings.HARNESS_CHROMIUM = "/no/such/browser"
    base, execution = shop.main, shop.propose()
    head, trial = execution.current_round.head_sha, execution.trials.get()
    press(reviewer, execution, "release", head=head)
    assert (trial.status, settled(execution).released_by, shop.main) == ("no_browser", None, base)
    assert "No browser" in stopped_by(execution)
    assert "/no/such/browser is not a program" in page_of(execution, reviewer)
    read = Api(reviewer).get(f"/api/targets/shop/executions/{execution.public_id}").json()
    assert [each["stops_release"] for each in read["trials"]] == [True]

    override(reviewer, trial)
    assert shop.release(execution, by=reviewer).state == "released"


SERVER = """
import os, sqlite3, sys
from wsgiref.simple_server import make_server

def notes(request, respond):
    if request["PATH_INFO"].startswith(sys.argv[1]):
        sqlite3.connect("notes.db").execute("select * from notes")
    respond("200 OK", [("Content-Type", "text/html")])
    return [open("src/index.html", "rb").read()]

make_server(os.environ["HOST"], int(os.environ["PORT"]), notes).serve_forever()
"""


def set_contract(shop, **keys):
    present = json.loads((shop.clone.path / "darwin.target.json").read_text())
    shop.clone.commit({"darwin.target.json": json.dumps(present | keys), "server.py": SERVER})
    shop.manifest = make_manifest(shop.target)


def assert_stopped_until_overridden(shop, execution, reviewer, *causes):
    base, head = shop.main, execution.current_round.head_sha
    press(reviewer, execution, "release", head=head)
    assert (settled(execution).released_by, shop.main) == (None, base)
    page = html.unescape(page_of(execution, reviewer))
    assert [cause for cause in causes if cause not in page] == []
    read = Api(reviewer).get(f"/api/targets/shop/executions/{execution.public_id}").json()
    assert (read["trials"][0]["status"], read["trials"][0]["stops_release"]) == ("unverified", True)

    override(reviewer, execution.trials.first())
    press(reviewer, execution, "release", head=head)
    assert settled(execution).state == "released"


@pytest.mark.parametrize(
    ("preview", "causes"),
    [
        (
            {"command": "python3 server.py /"},
            ["GET / answered 500", "The page said: A server error", "no such table: notes"],
        ),
        ({"command": "echo no $((1 + 1))nd database; exit 3"}, ["status 3", "no 2nd database"]),
        (None, ["no preview command, so there is nothing to replay on"]),
    ],
    ids=["no database", "never came up", "no command"],
)
def test_a_skill_that_could_not_check_stops_the_release(shop, skill, reviewer, preview, causes):
    set_contract(shop, preview=preview)
    execution = shop.propose({"src/index.html": BREAKS})
    assert_stopped_until_overridden(shop, execution, reviewer, *causes)


def test_a_skills_secret_is_not_shown_and_a_missing_one_stops_the_release(
    shop, site, reviewer, monkeypatch
):
    monkeypatch.setenv("HARNESS_SECRET_TITLE", "A private title")
    kept = [{"kind": "text_contains", "value": "Kept"}]
    skill = live_run(
        site.contract(inputs={"title": {"secret": "TITLE"}}, postconditions=kept)
    ).skill
    skills.promote(CLI, skill, origins=[site.url, preview_origins()], now=timezone.now())
    logs = BREAKS + "<script>save.onclick = () => fetch(`/save?title=${title.value}`)</script>"
    execution = shop.propose({"src/index.html": logs})
    page = page_of(execution, reviewer)
    assert "GET /save?title=" in page
    assert "private" not in page.partition('id="skills"')[2]

    executions.cancel(CLI, execution)
    monkeypatch.delenv("HARNESS_SECRET_TITLE")
    assert_stopped_until_overridden(shop, shop.propose(), reviewer, "TITLE has no value")


def test_reaching_the_right_address_is_no_pass_when_the_server_fails_there(shop, site, reviewer):
    site.live, site.pages["/orders"] = '<a href="/orders">Orders</a>', "<h1>Your orders</h1>"
    shop.clone.commit({"src/index.html": site.live})
    steps, arrives = [step("click", "Orders")], [{"kind": "url_contains", "value": "/orders"}]
    skill = live_run(site.contract(inputs={}, steps=steps, postconditions=arrives)).skill
    skills.promote(CLI, skill, origins=[site.url, preview_origins()], now=timezone.now())
    set_contract(shop, preview={"command": "python3 server.py /orders"})
    assert_stopped_until_overridden(shop, shop.propose(), reviewer, "with the status 500")


@pytest.mark.parametrize(
    "link",
    [
        '<a href="/orders">Orders</a>',
        """<a href="/orders" onclick="event.preventDefault();
        fetch(href).then(() => history.pushState(0, '', href))">Orders</a>""",
    ],
    ids=["as a document", "as Turbo and htmx do"],
)
def test_a_change_that_removes_the_page_at_the_right_address_breaks_the_skill(
    shop, site, reviewer, link
):
    link = link.replace("/orders", "/orders.html")
    site.live, site.pages["/orders.html"] = link, "<h1>Your orders</h1>"
    shop.clone.commit({"src/index.html": link, "src/orders.html": "<h1>Your orders</h1>"})
    shop.manifest = make_manifest(shop.target)
    steps, arrives = [step("click", "Orders")], [{"kind": "url_contains", "value": "/orders"}]
    skill = live_run(site.contract(inputs={}, steps=steps, postconditions=arrives)).skill
    skills.promote(CLI, skill, origins=[site.url, preview_origins()], now=timezone.now())
    page = page_of(shop.propose({"src/orders.html": None}), reviewer)
    assert "Passed before, fails now" in page
    assert "GET /orders.html answered 404" in page


@pytest.mark.parametrize(
    ("status", "also", "converges"),
    [
        (500, [{"kind": "text_contains", "value": "Sorry"}], False),
        (404, [], False),
        (404, [{"kind": "text_contains", "value": "Sorry"}], True),
        (503, [{"kind": "network_response_shape", "value": {"status": 503}}], True),
    ],
)
def test_an_error_page_proves_only_a_task_that_expects_one(site, status, also, converges):
    site.live = '<a href="/orders">Orders</a>'
    site.pages["/orders"] = (status, {"Content-Type": "text/html"}, "<h1>Sorry</h1>")
    arrives = [{"kind": "url_contains", "value": "/orders"}, *also]
    run = live_run(
        site.contract(inputs={}, steps=[step("click", "Orders")], postconditions=arrives)
    )
    assert (run.status == "converged") == converges


def test_replaying_again_uses_a_preview_that_was_mended_on_the_default_branch(
    shop, skill, operator, reviewer
):
    set_contract(shop, preview={"command": "python3 server.py /"})
    execution = shop.propose()
    head = execution.current_round.head_sha
    again = reverse("guards:try_again", args=["shop", execution.public_id])
    assert "could not check this change" in page_of(execution, reviewer)

    database = """python3 -c 'import sqlite3
sqlite3.connect("notes.db").execute("create table notes (title)")'"""
    set_contract(shop, preview={"command": f"{database} && python3 server.py /"})
    signed_in(operator).post(again)
    assert findings(settled(execution)) == [SkillFinding.PASSED]
    press(reviewer, execution, "release", head=head)
    assert (settled(execution).state, audited("trial.overridden")) == ("released", [])


def test_a_skill_waits_for_a_hosts_preview_however_long_that_takes(shop, site, skill, reviewer):
    set_contract(shop, preview=None)
    origins = [site.url, preview_origins(), "http://127.0.0.1:*"]
    skills.promote(CLI, skill, origins=origins, now=timezone.now())
    execution = shop.propose()
    assert "The host has built no preview" in page_of(execution, reviewer)
    assert stopped_by(execution)

    with notes_site() as host:
        host.pages["/"] = WORKS
        with override_settings(DARWIN_PUBLIC_URL="http://darwin.example"):
            previews.record_host_preview(execution.current_round, HostPreview("ready", host.url))
        assert stopped_by(settled(execution)) == ""

    executions.cancel(CLI, execution)
    execution = shop.propose()
    previews.record_host_preview(execution.current_round, HostPreview("failed"))
    cause = "failed to build its preview. The skills replay as soon"
    assert_stopped_until_overridden(shop, settled(execution), reviewer, cause)


def test_leave_not_to_wait_does_not_cover_skills_that_then_cannot_check(
    shop, skill, reviewer, settings
):
    settings.HARNESS_CHROMIUM = "/no/such/browser"
    base, execution = shop.main, shop.propose()
    trials.try_again(reviewer, execution)
    override(reviewer, execution.trials.first())
    press(reviewer, execution, "release", head=execution.current_round.head_sha)
    assert (settled(settled(execution)).problem_code, shop.main) == ("release_blocked", base)


def test_a_skill_goes_on_guarding_when_production_moves(shop, skill, reviewer):
    executions.cancel(CLI, shop.propose())
    change_target(CLI, shop.target, production_url="https://moved.example")
    assert "Passed before, fails now" in page_of(shop.propose({"src/index.html": BREAKS}), reviewer)
