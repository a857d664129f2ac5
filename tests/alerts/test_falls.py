"""The rule, on attempts that are written out. Each stretch is one version's."""

from dataclasses import replace

import numpy as np
import pytest

from mutations.alerts.rules.falls import Attempts, find_fall, recovery
from mutations.alerts.rules.reports import worst_step
from mutations.alerts.rules.shares import Share

MINUTE = 60_000


def history(*stretches, every=5 * MINUTE):
    """Of (version, attempts, rate). Successes are spread evenly, so nothing is left to chance."""
    version = np.concatenate([np.full(size, version) for version, size, _ in stretches])
    good = np.concatenate(
        [np.diff(np.floor(rate * np.arange(size + 1))) > 0 for _, size, rate in stretches]
    )
    each = np.arange(len(good))
    began, no = each * every, each < 0
    return Attempts(each, began, began + MINUTE, each * 0 + MINUTE, each, version, no, ~no, good)


def end_of(attempts):
    return int(attempts.began_ms[-1]) + 2 * MINUTE


def fall_in(attempts):
    return find_fall(attempts, end_of(attempts))


def test_a_fall_names_the_version_that_brought_it_and_not_its_successor():
    fall = fall_in(history((0, 300, 0.6), (1, 100, 0.6), (2, 60, 0.15), (3, 60, 0.15)))
    assert (fall.version, fall.suspects, fall.previous) == (2, (2,), 1)
    assert fall.before.share().rate == pytest.approx(0.6, abs=0.01)
    assert fall.after.share().rate == pytest.approx(0.15, abs=0.02)


def test_short_lived_versions_are_judged_together():
    fall = fall_in(history((0, 400, 0.6), *((n, 5, 0.2) for n in range(1, 20))))
    assert fall.suspects[0] == 1
    assert 1 < len(fall.suspects) < 5


@pytest.mark.parametrize(
    "stretches",
    [
        [(0, 400, 0.6), (1, 19, 0)],
        [(0, 10, 1), (1, 400, 0.15)],
        [(0, 5_000, 0.6), (1, 5_000, 0.53)],
        [(0, 400, 0.15), (1, 400, 0.6)],
    ],
)
def test_too_few_people_a_small_drift_or_a_rise_is_no_fall(stretches):
    assert fall_in(history(*stretches)) is None


def test_losing_a_recent_gain_is_a_fall():
    assert fall_in(history((0, 1_500, 0.2), (1, 300, 0.7), (2, 200, 0.2))).version == 2


def test_a_rate_drifts_less_in_hours_than_in_days():
    stretches = (0, 150, 0.56), (1, 100, 0.2)
    assert fall_in(history(*stretches, every=1_000)).version == 1
    assert fall_in(history(*stretches, every=5 * MINUTE)) is None


def test_two_versions_that_begin_side_by_side_are_compared():
    assert fall_in(history(*[(0, 5, 0.6), (1, 5, 0.2)] * 25, every=1_000)).version == 1


def test_without_versions_a_fall_is_placed_in_time():
    fall = fall_in(history((0, 400, 0.6), (0, 100, 0.15)))
    assert fall.suspects == ()
    assert fall.began_ms == pytest.approx(400 * 5 * MINUTE, abs=30 * MINUTE)


def test_a_harmless_version_is_not_blamed_for_what_began_long_after_it():
    fall = fall_in(history((0, 400, 0.6), (1, 100, 0.6), (1, 400, 0.1)))
    assert (fall.version, fall.suspects) == (1, ())


def test_one_person_makes_no_fall():
    attempts = history((0, 400, 0.6), (1, 30, 0.6), (1, 200, 0))
    assert fall_in(attempts)
    assert fall_in(replace(attempts, person=np.minimum(attempts.person, 430))) is None


def test_old_tabs_that_fail_are_nobodys_fall():
    attempts = history((0, 400, 0.6), (1, 400, 0.6))
    stale = (attempts.row > 400) & (attempts.row % 3 > 0)
    attempts = replace(attempts, good=attempts.good & ~stale)
    assert fall_in(attempts)
    assert fall_in(replace(attempts, version=attempts.version * ~stale)) is None


def test_an_import_can_be_what_came_before_and_is_never_the_fall():
    attempts = history((0, 400, 0.6), (1, 100, 0.15))
    assert fall_in(replace(attempts, imported=attempts.version == 0)).version == 1
    assert fall_in(replace(attempts, imported=attempts.version == 1)) is None
    unversioned = replace(attempts, imported=attempts.version == 0, version=attempts.row * 0)
    assert fall_in(unversioned) is None


def test_failures_that_end_first_are_no_fall_while_the_others_are_still_at_it():
    attempts = history((0, 400, 0.6), (1, 400, 0.6), every=1_000)
    busy, now = attempts.good & (attempts.version == 1), end_of(attempts)
    last_ms = np.where(busy, now, attempts.last_ms)
    attempts = replace(attempts, good=attempts.good & ~busy, last_ms=last_ms)
    assert find_fall(attempts, now)
    assert find_fall(replace(attempts, finished=~busy), now) is None


def test_recovery_waits_for_the_failures_and_for_a_canary():
    def recovered(attempts):
        rates = Share(240, 400), Share(15, 100)
        return recovery(attempts, end_of(attempts), *rates, int(attempts.began_ms[400]), 1)

    fell = (0, 400, 0.6), (1, 100, 0.15)
    assert recovered(history(*fell, (2, 60, 0.6))).rate == pytest.approx(0.6, abs=0.03)
    assert recovered(history(*fell, (0, 200, 0.6)))  # a rollback
    still = history(*fell, (2, 300, 0.15))
    assert not recovered(replace(still, finished=still.good | (still.version < 2)))
    assert not recovered(history(*fell, *[(0, 20, 0.6), (1, 3, 0)] * 20))


def test_the_step_is_the_one_whose_own_loss_grew():
    before, after = [0] * 50 + [1] * 5 + [3] * 45, [0] * 50 + [1] * 40 + [3] * 10
    assert worst_step(before, after, stages=4) == 2
