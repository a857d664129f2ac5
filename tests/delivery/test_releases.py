from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.audit.services import verify_chain
from darwin_site.errors import Forbidden
from darwin_site.jobs.models import Job
from mutations.delivery import tasks
from mutations.delivery.forges.factory import forge_of
from mutations.delivery.services import executions, releases, rounds, verification
from mutations.targets.services import change_target, check_production
from tests.support.delivery import CLEARER, page_of, polled, press, settled
from tests.support.refusals import refused
from tests.support.site import audited, signed_in


def commits_on_main(shop):
    return int(shop.clone.git("rev-list", "--count", "main"))


def test_a_release_merges_the_reviewed_head_once_and_verifies_it(shop, reviewer):
    execution = shop.implement()
    head = execution.current_round.head_sha

    press(reviewer, execution, "release", head=head)
    press(reviewer, execution, "release", head=head)
    settled(execution)
    press(reviewer, execution, "release", head=head)

    assert (settled(execution).state, execution.released_by) == ("released", reviewer)
    assert execution.deployment.commit_sha == execution.merged_sha == shop.clone.head
    assert shop.clone.git("diff", head, "main") == ""
    assert commits_on_main(shop) == 2
    assert shop.clone.git("branch", "--list", "darwin/*") == ""
    assert len(audited("execution.release_approved")) == 1
    verify_chain()


@pytest.mark.parametrize("role", ["viewer", "operator"])
def test_nobody_below_a_reviewer_releases(shop, request, role):
    user, execution = request.getfixturevalue(role), shop.propose()

    response = press(user, execution, "release", head=execution.current_round.head_sha)

    assert response.status_code == 403
    assert "You need the reviewer role to release" in response.text
    assert "Needs the reviewer role" in signed_in(user).get(execution.get_absolute_url()).text
    assert settled(execution).state == "pull_request_open"
    assert commits_on_main(shop) == 1
    assert audited("request.refused")[0]["actor"] == user.public_id


def test_a_target_can_require_a_second_person(shop, reviewer, admin):
    change_target(admin, shop.target, needs_second_person=True)
    execution = shop.propose(by=reviewer)

    with refused("release_blocked", "somebody else"):
        shop.release(execution, by=reviewer)
    assert shop.release(execution, by=admin).state == "released"


def test_a_head_that_moved_after_review_is_reviewed_again(shop, reviewer):
    execution = shop.propose()
    first = execution.current_round
    pushed = shop.clone.commit({"src/menu.js": "sneaked();\n"}, branch=execution.branch)

    shop.release(execution)

    assert commits_on_main(shop) == 1
    assert (execution.state, execution.current_round.head_sha) == ("pull_request_open", pushed)
    page = signed_in(reviewer).get(execution.get_absolute_url()).text
    assert f"from {first.head_sha[:12]} to {pushed[:12]}" in page
    assert "sneaked" in page
    assert "patch, then later commits to the branch" in page
    with refused("head_moved"):
        releases.release(reviewer, execution, head=first.head_sha)
    assert shop.release(execution).state == "released"


@pytest.mark.slow
def test_a_moved_head_must_pass_the_policy_too(shop):
    execution = shop.propose()
    shop.clone.commit({"src/payments/charge.js": "free();\n"}, branch=execution.branch)

    assert shop.release(execution).problem_code == "protected_path"
    assert commits_on_main(shop) == 1


def test_a_base_that_moved_is_validated_again_before_the_merge(shop, viewer):
    execution = shop.propose()
    moved = shop.clone.commit({"README.md": "# Our shop\n"})

    shop.release(execution)

    assert (shop.clone.head, execution.current_round.base_sha) == (moved, moved)
    assert settled(execution).state == "released"
    assert (execution.merged_onto, execution.merge_caveat) == (moved, "")
    assert "Implemented by</dt><dd>A person&#x27;s patch</dd>" in page_of(execution, viewer)


@pytest.mark.slow
def test_a_base_that_outruns_validation_returns_the_release_to_review(shop, viewer, monkeypatch):
    monkeypatch.setattr(releases, "MAX_REVALIDATIONS", 1)
    monkeypatch.setattr(rounds, "MAX_ROUNDS", 1)
    execution = shop.propose()
    shop.clone.commit({"README.md": "# Our shop\n"})
    shop.release(execution)
    moved = shop.clone.commit({"README.md": "# Your shop\n"})

    assert (settled(execution).state, execution.released_by) == ("pull_request_open", None)
    assert (execution.problem_code, shop.main) == ("base_keeps_moving", moved)
    assert execution.current_round.reason
    assert not signed_in(viewer).get(execution.get_absolute_url()).context["review"].shows_reason

    assert settled(shop.release(execution)).state == "released"
    assert (execution.round_number, execution.merge_caveat) == (3, "")


def test_uncommitted_work_stops_the_release_and_is_untouched(shop):
    execution = shop.propose()
    shop.clone.write({"src/cart.js": "half a thought\n"})

    shop.release(execution)

    assert (execution.state, execution.problem_code) == ("pull_request_open", "working_tree_busy")
    assert (shop.clone.path / "src/cart.js").read_text() == "half a thought\n"


def test_a_crash_just_after_the_merge_merges_once(shop, reviewer):
    execution = shop.propose()
    reviewed = execution.current_round
    releases.release(reviewer, execution, head=reviewed.head_sha)
    merged = forge_of(shop.target).squash_merge(execution.proposal(), "Buy")

    assert settled(execution).merged_sha == merged
    assert commits_on_main(shop) == 2


def test_a_production_that_never_updates_leaves_a_release_that_can_be_resumed(shop, reviewer):
    shop.deployed = shop.clone.head
    execution = shop.release(shop.propose())
    Job.objects.update(created_at=F("created_at") - tasks.VERIFY_FOR - timedelta(seconds=1))

    assert settled(execution).state == "deployment_verifying"
    page = signed_in(reviewer).get(execution.get_absolute_url()).text
    assert "deployment_timeout" in page
    assert "Resume the release" in page

    shop.deployed = None
    press(reviewer, execution, "resume")
    assert settled(execution).state == "released"


@pytest.mark.slow
def test_the_right_commit_under_another_version_is_not_verified(shop):
    shop.version = "2.0.0"
    execution = shop.release(shop.propose())
    assert execution.state == "deployment_verifying"

    change_target(System.DARWIN, shop.target, names_own_versions=True)
    assert settled(execution).deployment.app_version == "2.0.0"


def test_a_reviewer_may_accept_a_later_commit_that_contains_the_change(shop, reviewer):
    shop.deployed = shop.clone.head
    execution = shop.release(shop.propose())
    with refused("deployment_changed"):
        verification.accept_later_deployment(reviewer, execution, commit=shop.deployed)

    shop.deployed = shop.clone.commit({"README.md": "# Our shop\n"})
    assert settled(execution).state == "deployment_verifying"
    press(reviewer, execution, "accept_deployment", commit=shop.deployed)

    assert settled(execution).deployment.commit_sha == shop.deployed


def test_a_rollback_is_a_new_commit_with_its_own_review(shop, reviewer, operator):
    execution = shop.release(shop.propose())
    with pytest.raises(Forbidden):
        executions.prepare_rollback(operator, execution)

    rollback = settled(executions.prepare_rollback(reviewer, execution))

    assert executions.prepare_rollback(reviewer, execution) == rollback
    assert (rollback.state, shop.clone.head) == ("pull_request_open", execution.merged_sha)
    assert shop.release(rollback).state == "released"
    assert shop.clone.git("diff", shop.manifest.base_sha, "main") == ""
    assert commits_on_main(shop) == 3
    with refused("not_released"):
        executions.prepare_rollback(reviewer, rollback)


def test_a_rollback_that_conflicts_names_the_files(shop, reviewer):
    execution = shop.release(shop.propose())
    shop.clone.commit(dict.fromkeys(CLEARER, "rewritten();\n"))

    rollback = settled(executions.prepare_rollback(reviewer, execution))

    assert rollback.state == "failed"
    assert "src/cart.js" in rollback.problem


@pytest.mark.slow
def test_a_reviewer_resolves_a_conflicting_rollback_with_a_patch(shop, reviewer, operator):
    execution = shop.release(shop.propose())
    shop.clone.commit(dict.fromkeys(CLEARER, 'button("pay", "Buy now");\n'))
    rollback = settled(executions.prepare_rollback(reviewer, execution))
    assert "Undo it by hand" in page_of(rollback, reviewer)
    patch = shop.clone.patch(dict.fromkeys(CLEARER, 'button("pay", "Buy");\n'))
    assert press(operator, rollback, "resolve", patch=patch).status_code == 403

    press(reviewer, rollback, "resolve", patch=shop.clone.patch({"check.sh": "true\n"}))
    assert settled(rollback).problem_code == "path_not_allowed"
    press(reviewer, rollback, "resolve", patch=patch)
    assert "has failed takes a patch" in press(reviewer, rollback, "resolve", patch=patch).text

    assert shop.release(settled(rollback)).state == "released"
    assert shop.clone.git("show", "main:src/cart.js") == 'button("pay", "Buy");'
    assert "Rolled back" in signed_in(reviewer).get(f"/t/shop/genome/{execution.public_id}/").text


@pytest.mark.slow
def test_a_change_that_never_deploys_can_still_be_rolled_back(shop, reviewer):
    shop.deployed = shop.clone.head
    execution = shop.release(shop.propose())
    assert "Prepare rollback" in signed_in(reviewer).get(execution.get_absolute_url()).text

    rollback = shop.release(settled(executions.prepare_rollback(reviewer, execution)))
    shop.deployed = None

    assert settled(rollback).state == "released"
    assert settled(execution).state == "rolled_back"
    assert "Rolled back" in signed_in(reviewer).get(f"/t/shop/genome/{execution.public_id}/").text
    assert not Job.objects.active().exists()


@pytest.mark.slow
def test_only_a_reviewer_gives_up_a_release_and_only_once_it_has_stalled(shop, reviewer, operator):
    execution = shop.propose()
    releases.release(reviewer, execution, head=execution.current_round.head_sha)
    with refused("wrong_state", "being released"):
        executions.cancel(reviewer, execution)

    shop.clone.path.rename(shop.clone.path.with_name("moved"))
    assert settled(execution).state == "releasing"
    with pytest.raises(Forbidden):
        executions.cancel(operator, execution)
    executions.cancel(reviewer, execution)

    assert execution.state == "cancelled"


def test_a_release_can_be_stopped_until_the_merge_is_asked_for(shop, reviewer, operator):
    execution = shop.propose()
    releases.release(reviewer, execution, head=execution.current_round.head_sha)
    assert "Stop the release" in page_of(execution, reviewer)
    assert press(operator, execution, "stop").status_code == 403

    press(reviewer, execution, "stop")

    assert (settled(execution).state, execution.released_by) == ("pull_request_open", None)
    assert commits_on_main(shop) == 1


@pytest.mark.slow
def test_an_approval_does_not_outlive_a_failed_validation_on_a_moved_base(shop, reviewer):
    execution = shop.propose()
    shop.clone.commit({"src/menu.js": "BROKEN\n"})

    shop.release(execution, by=reviewer)
    assert (execution.problem_code, execution.released_by) == ("validation_failed", None)

    shop.clone.commit({"src/menu.js": "mended\n"})
    press(reviewer, execution, "check_again")
    assert settled(execution).state == "pull_request_open"
    assert commits_on_main(shop) == 3


@pytest.mark.slow
def test_a_deployment_that_comes_after_the_timeout_is_noticed(shop):
    shop.deployed = shop.clone.head
    execution = shop.release(shop.propose())
    Job.objects.update(created_at=F("created_at") - tasks.VERIFY_FOR * 2)
    assert polled(execution).state == "deployment_verifying"

    shop.deployed = None
    check_production(System.DARWIN, shop.target, now=timezone.now())

    assert polled(execution).state == "released"


@pytest.mark.slow
def test_a_target_that_measures_by_period_takes_the_first_deployment_with_the_merge(shop):
    change_target(System.DARWIN, shop.target, measures_by_period=True)
    shop.deployed = shop.clone.head
    execution = shop.release(shop.propose())
    assert execution.state == "deployment_verifying"

    first = shop.deployed = shop.clone.commit({"README.md": "# Our shop\n"})
    check_production(System.DARWIN, shop.target, now=timezone.now())
    shop.deployed = shop.clone.commit({"README.md": "# Your shop\n"})

    assert settled(execution).deployment.commit_sha == first
