"""A flagged change from its approval to its clean-up, on a real repository and real events."""

import json
from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.errors import Refusal
from mutations.delivery.services import executions, releases
from mutations.experiments import services, tasks
from mutations.experiments.flags import Person, evaluate, serves_flags
from mutations.memory.models import Memory
from mutations.portfolio.rules.flags import FlagTerms
from mutations.portfolio.services import create_manifest, renew
from mutations.targets.services import change_target
from tests.experiments.conftest import KEY, add_task, crowd, start, started_long_ago
from tests.support.delivery import CLEARER, page_of, settled
from tests.support.site import audited, run_jobs, signed_in
from tests.support.vault import Api

CLI = System.COMMAND_LINE
FLAGGED = {"src/cart.js": f'button("checkout", darwin.variant("{KEY}") ? "Buy now" : "Go");\n'}


@pytest.fixture
def flagged(shop):
    add_task(shop.target)
    terms = FlagTerms(key=KEY, task="buy")
    analysis = shop.manifest.analysis
    shop.manifest = create_manifest(CLI, analysis, ["M1"], now=timezone.now(), flag=terms)
    return shop


@pytest.fixture
def running(flagged):
    return started_long_ago(flagged.release(flagged.propose(FLAGGED)).experiment)


def looked(experiment):
    tasks.watch()
    settled(experiment.execution) if experiment.execution else run_jobs()
    experiment.refresh_from_db()
    return experiment


def served(target):
    return {evaluate(target, Person(f"new-{number}"))[0].value for number in range(40)}


def record_of(experiment):
    memory = Memory.objects.get(execution=experiment.execution)
    return memory.fate, memory.document.latest.text


def press(user, experiment, button, **fields):
    url = reverse(f"experiments:{button}", args=["shop", experiment.public_id])
    signed_in(user).post(url, fields, headers={"Referer": "/"})
    experiment.refresh_from_db()


def test_an_approval_names_the_flag_in_the_brief_and_keeps_it_on_a_newer_base(shop, operator):
    add_task(shop.target)
    url = reverse("portfolio:create_manifest", args=["shop", shop.manifest.analysis.public_id])
    chosen = {"flag-is_experiment": "on", "flag-task": "buy", "flag-smallest_effect": "5"}
    page = signed_in(operator).post(url, {"mutation": "M1", **chosen}, follow=True)
    manifest = page.context["manifest"]
    flag = manifest.contents.flag
    assert (flag.task, flag.smallest_effect) == ("buy", 0.05)
    assert f'darwin.variant("{flag.key}")' in manifest.contents.brief
    assert "Whoever releases it agrees" in page.text
    assert "flag" not in shop.manifest.document
    shop.clone.commit({"src/other.js": "1\n"})
    assert renew(CLI, manifest, now=timezone.now()).contents.flag == flag


def test_a_patch_that_never_reads_its_flag_is_not_released_and_frees_its_key(flagged):
    change = flagged.propose(CLEARER)
    assert "never reads the flag" in releases.release_blocker(CLI, change)
    assert services.is_taken(flagged.target, KEY)
    executions.cancel(CLI, change)
    tasks.watch()
    assert not services.is_taken(flagged.target, KEY)


@pytest.mark.slow
def test_it_is_planned_in_review_and_starts_when_production_reports_it(flagged, traffic, reviewer):
    traffic.load(crowd(flagged.target, 200, lambda _: 0.5, flag=None))
    change = flagged.propose(FLAGGED)
    experiment = change.experiment
    assert f"{experiment.planned_people:,} people a side" in page_of(change, reviewer)
    flagged.deployed = flagged.main
    flagged.release(change, by=reviewer)
    assert served(flagged.target) == {False}
    flagged.deployed = None
    experiment = settled(change).experiment
    assert (experiment.state, experiment.share) == ("running", 10)
    assert len(audited("experiment.started")) == 1
    assert not change.outcomes.exists()


@pytest.mark.slow
def test_it_widens_once_a_day_and_only_while_people_are_seen(running, traffic):
    assert looked(running).share == 10
    traffic.load(crowd(running.target, 150, lambda _: 0.5))
    assert [looked(running).share for _ in range(2)] == [25, 25]
    services.review(running, now=timezone.now() + timedelta(days=1))
    assert running.share == 50


@pytest.mark.slow
def test_harm_switches_it_off_tells_people_and_leaves_the_rollback_to_them(
    flagged, running, traffic, reviewer
):
    services.widen(CLI, running, 50, now=timezone.now())
    traffic.load(crowd(running.target, 240, lambda is_on: 0.1 if is_on else 0.9))
    merged = flagged.main
    assert (looked(running).stop_cause, served(running.target)) == ("harm", {False})
    assert "did harm" in running.target.notices.get(kind="regression").title
    assert (running.rollback.state, flagged.main) == ("pull_request_open", merged)
    assert record_of(running)[0] == "regressed"
    with pytest.raises(Refusal, match="stays off"):
        services.resume(reviewer, running, now=timezone.now())

    flagged.release(running.rollback)
    fate, text = record_of(running)
    assert fate == "rolled_back"
    assert "randomised experiment, and then rolled back" in text
    assert not serves_flags(running.target)


@pytest.mark.slow
def test_a_winner_goes_to_everybody_and_the_agent_removes_its_flag(
    flagged, running, traffic, viewer
):
    winner = """sed -i 's/darwin.variant(.*) ? \\("Buy now"\\) : "Go"/\\1/' src/cart.js"""
    change_target(CLI, running.target, implementer_command=winner)
    services.widen(CLI, running, 50, now=timezone.now())
    traffic.load(crowd(running.target, 300, lambda is_on: 0.85 if is_on else 0.3))
    assert (looked(running).verdict, served(running.target)) == ("improved", {True})
    fate, text = record_of(running)
    assert (fate, "assigned at random" in text) == ("improved", True)
    entry = reverse("genome:entry", args=["shop", running.execution.public_id])
    exported = json.loads(signed_in(viewer).get(f"{entry}export.json").getvalue())["entries"][0]
    assert exported["experiment"]["effect"] == pytest.approx(0.55, abs=0.15)
    assert "randomised" in signed_in(viewer).get(f"{entry}export.md").getvalue().decode()

    clean_up = running.clean_up_under_way
    assert (clean_up.state, serves_flags(running.target)) == ("pull_request_open", True)
    flagged.release(clean_up)
    assert flagged.clone.git("show", "main:src/cart.js") == CLEARER["src/cart.js"].strip()
    assert not serves_flags(running.target)
    with pytest.raises(Refusal, match="no longer reads"):
        services.stop(CLI, running, now=timezone.now())


@pytest.mark.slow
def test_a_reviewer_may_keep_a_change_that_showed_nothing(running, traffic, reviewer):
    running.planned_people = 50
    running.save()
    services.widen(CLI, running, 50, now=timezone.now())
    traffic.load(crowd(running.target, 160, lambda _: 1))
    assert (looked(running).verdict, served(running.target)) == ("inconclusive", {False})
    rollback = running.rollback
    press(reviewer, running, "keep")
    assert (settled(rollback).state, served(running.target)) == ("cancelled", {True})
    running.refresh_from_db()
    assert running.clean_up_under_way.title == f"Remove the flag {KEY}, and keep its change"


@pytest.mark.slow
def test_only_a_reviewer_switches_it_off_and_a_rollback_does_so_for_good(
    flagged, running, operator, reviewer
):
    press(operator, running, "stop")
    assert running.is_running
    press(reviewer, running, "stop")
    assert (running.stopped_by, served(running.target)) == (reviewer, {False})
    press(reviewer, running, "resume")
    assert "switched off for a while" in looked(running).latest.limitations[-1]
    flagged.release(settled(executions.prepare_rollback(CLI, running.execution)))
    running.refresh_from_db()
    assert (running.stop_cause, served(running.target)) == ("rollback", {False})


def test_a_teams_own_flag_is_planned_first_and_keeps_its_share_at_the_verdict(
    target, traffic, reviewer
):
    add_task(target)
    traffic.load(crowd(target, 200, lambda _: 0.3, flag=None))
    terms = {"flag-key": KEY, "flag-task": "buy", "flag-share": 50, "flag-smallest_effect": 100}
    shown = signed_in(reviewer).get(reverse("experiments:plans", args=["shop"]), terms).text
    signed_in(reviewer).post(reverse("experiments:new", args=["shop"]), terms)
    experiment = started_long_ago(target.experiments.get())
    assert f"{experiment.planned_people:,} people a side" in shown
    traffic.load(crowd(target, 300, lambda is_on: 0.85 if is_on else 0.3))
    assert (looked(experiment).verdict, served(target)) == ("improved", {True, False})
    with pytest.raises(Refusal, match="has had an experiment"):
        start(target, KEY.upper())


def test_the_api_lists_experiments_with_their_latest_result(target, traffic, viewer):
    harmful = started_long_ago(start(target))
    traffic.load(crowd(target, 120, lambda is_on: not is_on))
    services.review(harmful, now=timezone.now())
    start(target, "newer")
    api, path = Api(viewer), "/api/targets/shop/experiments"

    page = api.get(path, limit=1).json()
    [newer], [stopped] = page["items"], api.get(path, state="stopped").json()["items"]

    assert (page["total"], page["next_offset"]) == (2, 1)
    assert (newer["key"], newer["verdict"], newer["result"]) == ("newer", None, None)
    assert (stopped["key"], stopped["serves"], stopped["verdict"]) == (KEY, "nobody", "regressed")
    control, change = stopped["result"]["arms"]
    assert (control["successes"], change["successes"]) == (120 - change["people"], 0)
    assert stopped["result"]["effect"] == pytest.approx(-1)


def test_a_small_first_share_makes_the_plan_longer_and_no_weaker(target, traffic):
    add_task(target)
    traffic.load(crowd(target, 200, lambda _: 0.3, flag=None))
    half, small = start(target, "half"), start(target, "small", share=1)
    assert small.planned_people == half.planned_people
    assert small.planned_days > 40 * half.planned_days
    services.widen(CLI, small, 50, now=timezone.now())
    assert small.planned_days == pytest.approx(half.planned_days, abs=1)
