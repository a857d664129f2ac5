"""What holds a release back, from rows alone. `test_trials.py` has the browser's part."""

from django.utils import timezone

from harness.models import Health
from mutations.delivery.services import releases
from mutations.guards import gate
from mutations.guards.models import Place, TrialStatus
from tests.support.delivery import settled
from tests.support.harness import mock_run
from tests.support.vault import Api


def add_trial(execution, base, status, broken=()):
    head = execution.current_round.head_sha
    trial = execution.trials.create(
        place=Place.PREVIEW, commit=head, compared_with=base, status=status
    )
    for skill in broken:
        before, after = (skill.replays.create(status=s) for s in (Health.HEALTHY, Health.BROKEN))
        trial.comparisons.create(skill=skill, before=before, after=after)
    gate.carry_override(trial)
    return trial


def test_an_override_follows_a_new_base_only_for_the_same_breaks_and_a_release_waits_to_see(
    shop, root, reviewer
):
    one, other = mock_run().skill, mock_run().skill
    base, execution = shop.main, shop.propose()
    first = add_trial(execution, "a", TrialStatus.BROKEN, [one])
    gate.override(reviewer, first, reason="On purpose.", seen="broken", now=timezone.now())
    assert add_trial(execution, "b", TrialStatus.BROKEN, [one]).overrides.get().given_by == reviewer

    releases.release(reviewer, execution, head=first.commit)
    running = add_trial(execution, "c", TrialStatus.RUNNING)
    assert (settled(execution).state, shop.main) == ("releasing", base)

    running.delete()
    assert not add_trial(execution, "c", TrialStatus.BROKEN, [one, other]).overrides.exists()
    assert (settled(execution).problem_code, shop.main) == ("release_blocked", base)


def test_a_brief_tells_an_agent_when_a_skill_holds_its_change(shop, root, reviewer):
    skill, execution = mock_run().skill, shop.propose()
    url = f"/api/targets/shop/briefs/{execution.manifest.public_id}"
    trial = add_trial(execution, "a", TrialStatus.BROKEN, [skill])
    brief = Api(reviewer).get(url).json()
    assert brief["status"] == "in_review"
    assert brief["problem"] == "A skill that passed before this change does not pass now."

    gate.override(reviewer, trial, reason="On purpose.", seen="broken", now=timezone.now())
    assert Api(reviewer).get(url).json()["problem"] is None
