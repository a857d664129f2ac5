"""Whatever goes wrong around a merge, it happens at most once and Darwin's record is true."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.utils import timezone

from darwin_site.jobs import engine
from darwin_site.jobs.models import Job
from mutations.delivery import tasks
from mutations.delivery.forges import client
from mutations.delivery.models import Execution, Implementer
from mutations.delivery.services import executions, releases, verification
from mutations.targets import mirrors
from mutations.targets.models import CodingAgent, Target
from tests.factories import create_passed_execution
from tests.support.delivery import CLEARER, hosted_shop, page_of, polled, settled, until
from tests.support.github import Answer
from tests.support.http import serving
from tests.support.portfolio import make_manifest
from tests.support.programs import wait_for
from tests.support.refusals import refused
from tests.support.site import audited

pytestmark = pytest.mark.slow

MERGE = "pulls/merge"
WORKER = """
import sys, django
from django.conf import settings
settings.DATABASES["default"]["NAME"] = sys.argv[1]
django.setup()
from darwin_site.jobs import engine
import mutations.delivery.tasks
engine.execute(sys.argv[2])
"""


@pytest.fixture
def shop(github, target, tmp_path):
    with hosted_shop(github, target, tmp_path / "shop") as shop:
        yield shop


def approve(execution, reviewer):
    releases.release(reviewer, execution, head=execution.proposal().head)


def assert_merged_once_by_darwin(execution, github):
    until(execution, "released", step=settled)
    assert (github.merges, execution.merged_sha) == (1, github.tip())
    assert (execution.merged_on_forge, execution.merge_caveat) == (False, "")
    assert len(audited("execution.merged")) == 1


@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("fault", [502, "drop", "hang"])
def test_a_server_error_or_a_timeout_on_merge(shop, github, monkeypatch, fault, after):
    execution = shop.propose()
    monkeypatch.setattr(client, "SECONDS", 1)
    github.fail(MERGE, fault, after=after)

    assert_merged_once_by_darwin(shop.release(execution), github)
    assert len(github.calls(MERGE)) == (1 if after else 2)


def test_a_rate_limit_on_merge_is_waited_out(shop, github, reviewer):
    execution = shop.propose()
    github.fail(MERGE, "rate_limit")

    shop.release(execution)

    waiting = Job.objects.newest(releases.release_key(execution))
    assert waiting.run_after - waiting.created_at > timedelta(seconds=80)
    assert "limits the token" in page_of(execution, reviewer)
    with refused("wrong_state"):
        releases.stop(reviewer, execution)
    github.lift_rate_limit()
    assert_merged_once_by_darwin(execution, github)


@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
@pytest.mark.stack
def test_a_worker_that_is_killed_during_the_merge(transactional_db, shop, github, reviewer, after):
    execution = shop.propose()
    approve(execution, reviewer)
    job = Job.objects.newest(releases.release_key(execution))

    def kill():
        worker.kill()
        return Answer(502, {"message": "Nobody hears this"})

    github.fail(MERGE, kill, after=after)
    worker = subprocess.Popen(
        [sys.executable, "-c", WORKER, str(connection.settings_dict["NAME"]), job.public_id],
        env=os.environ | {"DJANGO_SETTINGS_MODULE": "darwin_site.settings"},
    )
    assert worker.wait() == -9
    assert (settled(execution).state, github.merges) == ("releasing", int(after))

    engine.sweep(timezone.now() + 2 * engine.LEASE)

    assert_merged_once_by_darwin(execution, github)


@pytest.mark.stack
def test_two_reviewers_who_press_together(transactional_db, shop, github, reviewer, admin):
    execution, together = shop.propose(), threading.Barrier(2)

    def press_and_work(user):
        try:
            mine = Execution.objects.get()
            together.wait()
            approve(mine, user)
            polled(mine)
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(press_and_work, [reviewer, admin]))

    assert_merged_once_by_darwin(execution, github)
    [approval] = audited("execution.release_approved")
    assert (approval["actor"], len(github.calls(MERGE))) == (execution.released_by.public_id, 1)


def test_a_force_push_in_the_instant_of_merging(shop, github):
    execution = shop.propose()
    sneak = {"src/menu.js": "sneaked();\n"}
    github.fail(MERGE, lambda: github.push(sneak, execution.branch, force=True))

    until(shop.release(execution), "pull_request_open", step=settled)

    assert "sneaked" in execution.current_round.patch
    assert (github.merges, execution.released_by) == (0, None)


def test_a_base_that_moves_in_the_instant_of_merging(shop, github, reviewer):
    execution = shop.propose()
    github.fail(MERGE, lambda: github.push({"README.md": "# Our shop\n"}))

    until(shop.release(execution), "released", step=settled)

    assert execution.merged_onto == github.bare.git("rev-parse", "main~1")
    assert "has not validated the two together" in page_of(execution, reviewer)
    rollback = settled(executions.prepare_rollback(reviewer, execution))
    assert github.bare.git("diff", "main~1", rollback.branch) == ""


def test_a_conflict_names_its_files(shop, github):
    execution = shop.propose()
    github.push({"src/cart.js": "rewritten();\n"})

    until(shop.release(execution), "failed")

    assert (execution.problem_code, github.merges) == ("merge_conflict", 0)
    assert "src/cart.js" in execution.problem


def test_a_merge_that_the_forge_refuses_returns_to_review(shop, github):
    execution = shop.propose()
    github.settings["allow_squash_merge"] = False

    assert shop.release(execution).state == "pull_request_open"
    assert "Squash merges are not allowed" in execution.problem


def test_a_production_that_never_updates(shop, github, reviewer):
    shop.deployed = github.tip()
    execution = shop.release(shop.propose())
    Job.objects.update(created_at=F("created_at") - 2 * tasks.VERIFY_FOR)

    assert (polled(execution).state, execution.deployment) == ("deployment_verifying", None)
    assert Job.objects.newest(releases.release_key(execution)).error_code == "deployment_timeout"

    shop.deployed = github.push({"README.md": "# Our shop\n"})
    releases.resume(reviewer, execution)
    assert verification.later_deployment(settled(execution)).commit_sha == shop.deployed
    assert github.merges == 1


def test_a_merge_queue_is_joined_and_waited_for(shop, github, reviewer):
    github.protect(queue=True, ruleset=True)
    execution = shop.release(shop.propose())
    assert "merge queue" in page_of(settled(execution), reviewer)

    github.run_queue(passes=False)
    assert settled(execution).problem_code == "left_queue"

    shop.release(execution)
    github.run_queue()
    assert_merged_once_by_darwin(execution, github)


@pytest.mark.parametrize(("checks", "rounds"), [(["test"], 1), ([], 2)])
def test_a_moved_base_is_left_to_a_merge_queue_that_has_checks(shop, github, checks, rounds):
    github.protect(queue=True, ruleset=True, checks=checks)
    execution = shop.propose()
    github.set_status(execution.proposal().head, "test", "success")
    github.push({"NOTES.md": "Busy"})

    shop.release(execution)
    wait_for(lambda: settled(execution).merge_request == "queued", "the queue")
    github.push({"NOTES.md": "Busier"})
    github.run_queue()

    assert (until(execution, "released").round_number, github.merges) == (rounds, 1)
    assert "merge queue" in execution.merge_caveat


def test_a_queue_does_not_excuse_a_change_from_the_newest_policy(shop, github):
    github.protect(queue=True, ruleset=True, checks=["test"])
    execution = shop.propose()
    github.set_status(execution.proposal().head, "test", "success")
    stricter = json.loads(github.read("darwin.target.json")) | {"protectedPaths": list(CLEARER)}
    github.push({"darwin.target.json": json.dumps(stricter)})

    assert shop.release(execution).problem_code == "protected_path"
    assert not github.pull_requests[1].queued


@pytest.mark.parametrize(("permission", "rounds"), [("write", 1), (None, 2)])
def test_a_change_opens_although_the_workflows_have_changed(shop, github, permission, rounds):
    workflow = ".github/workflows/ci.yml"
    github.push({workflow: "on: push"})
    shop.clone.git("pull", github.push_url, "main")
    mirrors.fetch(shop.target)
    shop.manifest = make_manifest(shop.target, title="On the old workflow")
    execution = create_passed_execution(shop.manifest, shop.clone.patch(CLEARER))
    execution.rounds.update(implementer=Implementer.CODEX, instruction="")
    Target.objects.update(coding_agent=CodingAgent.CODEX)
    github.push({workflow: "on: pull_request"})
    github.permissions["workflows"] = permission

    assert (settled(execution).state, execution.round_number) == ("pull_request_open", rounds)
    assert {path: github.read(path, execution.branch) for path in CLEARER} == {
        path: text.strip() for path, text in CLEARER.items()
    }
    assert executions.reviser_of(Execution.objects.get()) == (Implementer.CODEX, "")


def test_a_queue_that_merges_between_two_reads_has_not_thrown_it_out(shop, github, reviewer):
    github.protect(queue=True, ruleset=True)
    execution = shop.release(shop.propose(), by=reviewer)
    github.fail("graphql", github.run_queue)

    assert_merged_once_by_darwin(execution, github)
    assert execution.released_by == reviewer


@pytest.mark.parametrize("operation", ["git/push", "pulls/create"])
def test_a_lost_reply_while_publishing_costs_no_round(shop, github, operation):
    github.fail(operation, 502, after=True)

    execution = until(shop.propose(), "pull_request_open", step=settled)

    assert (execution.round_number, len(github.pulls())) == (1, 1)
    assert github.bare.git("rev-list", f"main..{execution.branch}") == execution.proposal().head


def test_a_pull_request_whose_opening_went_unheard_is_closed_too(shop, github, operator):
    github.fail("pulls/create", 502, after=True)
    execution = shop.propose()

    executions.cancel(operator, execution)

    assert (settled(execution).state, github.pulls()[0]["state"]) == ("cancelled", "closed")


def test_a_rejection_that_comes_too_late_gives_way_to_the_merge(shop, github, reviewer):
    execution = shop.propose()
    github.merge(execution.pull_request_number)

    executions.reject(reviewer, execution, "It shouts.")

    assert until(execution, "released", step=settled).merged_on_forge


def test_a_late_merge_is_noted_even_if_the_manifest_has_been_started_again(shop, github, reviewer):
    first = shop.propose()
    commit = github.merge(first.pull_request_number)
    executions.reject(reviewer, first, "It shouts.")
    shop.target.executions.create(manifest=shop.manifest)

    assert f"merged on the forge all the same, as {commit[:12]}" in settled(first).problem


def test_the_hosts_preview_of_the_head_appears_on_the_review(shop, github, reviewer):
    execution = shop.propose()
    shop.deployed = head = execution.proposal().head
    github.deploy(head, "pending")
    assert "The host is building" in page_of(polled(execution), reviewer)

    with serving(shop.page) as address:
        github.deploy(head, "success", url := address.replace("127.0.0.1", "localhost"))
        assert polled(execution).state == "preview_ready"

    assert f'href="{url}"' in page_of(execution, reviewer)
