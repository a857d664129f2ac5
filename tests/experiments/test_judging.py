"""The statistics, on made-up people. benchmarks/experiments.py measures them over many runs."""

from dataclasses import replace

import numpy as np
import pytest
from django.utils import timezone

from mutations.demo import experiment as demo
from mutations.experiments import analysis
from mutations.experiments.charts import chart_of
from mutations.experiments.models import Experiment
from mutations.experiments.rules import judging, statistics
from mutations.experiments.rules.judging import Comparison, Design, judge
from mutations.observations.rules.exposures import Exposed
from tests.support.site import signed_in
from tests.support.traffic import BUY, shoppers

UNPLANNED = Design("buy", ["old", "new"], [1, 1])
PLANNED = replace(UNPLANNED, planned_people=1_000, has_steady_split=True)


def people(size, old, new=None, *, seed=0, arms=2, **columns):
    """They take turns in the arms, and complete with these chances."""
    variant, everybody = np.arange(size) % arms, np.ones(size, bool)
    chance = np.where(variant == arms - 1, old if new is None else new, old)
    completed = np.random.default_rng(seed).random(size) < chance
    plain = {
        **dict.fromkeys(("exposed_ms", "reached_ms"), np.arange(size) * 600_000),
        **dict.fromkeys(("is_settled", "has_had_time"), everybody),
        "value": np.zeros(size),
        "history": np.zeros((size, 0)),
        "met_error": ~everybody,
        "tasks": {"buy": (everybody, completed)},
    }
    return Exposed(variant=variant, completed=completed, properties={}, **plain | columns)


def test_the_boundary_keeps_its_false_rate_and_its_power():
    looks = np.arange(1, statistics.LOOKS + 1)
    z = np.random.default_rng(0).standard_normal((100_000, len(looks))).cumsum(1) / looks**0.5
    bounds = [statistics.planned_bound(look) for look in looks]
    drift = statistics.FOUND_AT * (looks / len(looks)) ** 0.5
    false = (abs(z) > bounds).any(axis=1).mean()
    assert 0.035 < false < statistics.FALSE_RATE - statistics.EARLY_FALSE_RATE
    assert (z + drift > bounds).any(axis=1).mean() == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_swapping_the_arms_mirrors_the_result(seed):
    exposed = people(60 + 200 * seed, 0.4, 0.5, seed=seed)
    one = Comparison(exposed, UNPLANNED)
    other = Comparison(replace(exposed, variant=1 - exposed.variant), UNPLANNED)
    assert one.interval == pytest.approx((-other.interval[1], -other.interval[0]))
    assert one.interval[0] < one.estimate.effect < one.interval[1]


@pytest.mark.parametrize(("old", "new"), [(0.9, 0.1), (0.5, 0.5), (0.5, 0.62)])
def test_the_charts_axis_holds_every_effect_and_no_impossible_one(old, new):
    result = judge(people(600, old, new), UNPLANNED)
    (_, low), *_, (_, high) = chart_of(result).ticks
    assert -1 <= low <= result.interval[0] < result.interval[1] <= high <= 1
    assert all(low <= look.effect <= high for look in result.looks)


def test_a_plan_ends_and_later_people_change_nothing():
    exposed = people(3_000, 0.5)
    midway, done, later = (judge(exposed.first(size), PLANNED) for size in (1_000, 2_000, 3_000))
    assert (midway.is_final, midway.progress) == (False, 0.5)
    assert (done.verdict, done.is_final) == ("inconclusive", True)
    assert later.interval == done.interval


def test_a_plain_effect_needs_no_planned_look_and_a_fall_is_harm():
    result = judge(people(120, 0.7, 0.1), PLANNED)
    assert (result.verdict, result.is_final) == ("regressed", True)
    assert "complete buy" in result.harm


@pytest.mark.parametrize("size", [0, 1, 18])
def test_a_few_people_who_all_did_alike_prove_nothing(size):
    result = judge(people(size, 0, 1), PLANNED)
    assert (result.verdict, result.interval, result.harm) == ("inconclusive", None, "")


def test_history_narrows_the_interval_only_where_it_predicts():
    rng = np.random.default_rng(1)
    habit, noise = rng.choice([0.1, 0.9], 2_000), rng.random(2_000)
    plain, helped, unhelped = (
        Comparison(people(2_000, habit, history=history), UNPLANNED)
        for history in (np.zeros((2_000, 0)), habit[:, None], noise[:, None])
    )
    assert helped.estimate.error < 0.7 * plain.estimate.error
    assert unhelped.estimate == plain.estimate


def test_a_history_that_the_change_brought_to_light_is_not_used():
    exposed = people(2_000, 0.3, 0.6)
    signed_in_by_it = replace(exposed, history=exposed.completed[:, None].astype(float))
    assert Comparison(signed_in_by_it, UNPLANNED).estimate.effect > 0.25


def test_getting_further_is_no_harm():
    """More people meet the errors on the last page, and try the next task with less success."""
    exposed = people(4_000, 0.3, 0.6)
    bought = exposed.completed
    reviewed = bought & (np.random.default_rng(2).random(4_000) < 0.9 - 0.3 * exposed.variant)
    further = replace(exposed, met_error=bought, tasks={"review": (bought, reviewed)})
    assert judge(further, PLANNED).harm == ""


def test_a_change_that_keeps_people_from_the_task_is_invalid_and_harmful():
    exposed = people(2_000, 0.8)
    reached = (exposed.variant == 0) | (np.arange(2_000) % 4 == 1)
    kept_away = replace(
        exposed,
        is_settled=reached,
        reached_ms=np.where(reached, 1, -1),
        tasks={"buy": (reached, reached & exposed.completed)},
    )
    result = judge(kept_away, PLANNED)
    assert (result.verdict, result.is_final) == ("invalid", True)
    assert "1,000 in old, 500 in new" in result.limitations[0]
    assert "complete buy" in result.harm


def test_of_several_changes_the_leading_one_is_judged():
    result = judge(people(3_000, 0.4, 0.6, arms=3), Design("buy", ["a", "b", "c"], [1, 1, 1]))
    assert (result.verdict, result.variant, len(result.arms)) == ("improved", "c", 3)
    assert "That of b is" in result.limitations[0]


def test_a_plan_takes_from_one_to_eight_weeks_unless_it_is_told_the_gain():
    def plan(daily_people, gain=None):
        asked = {"daily_people": daily_people, "waiting_days": 0, "gain": gain}
        return judging.plan(people(20_000, 0.6), "completion", **asked)

    assert (plan(10_000).days, plan(5).days) == (7, 56)
    assert plan(10_000).effect < 0.01 < 0.1 < plan(5).effect
    assert plan(5, gain=0.05 / 0.6).people == pytest.approx(1_690, rel=0.03)


def test_a_plan_comes_from_the_targets_own_events(traffic):
    traffic.define(BUY)
    asked = Experiment(target=traffic.target, task="buy", share=50, smallest_effect=0.2)
    traffic.load(shoppers("1", 140, 0.5))

    plan = analysis.plan(asked, timezone.now())

    assert (plan.baseline, plan.people) == (0.5, 439)
    assert plan.days == pytest.approx(44, abs=1)


def test_the_demo_has_a_finished_experiment_that_says_it_is_synthetic(target, viewer):
    demo.install(target, now=timezone.now())
    experiment = target.experiments.get()
    page = signed_in(viewer).get(experiment.get_absolute_url()).text
    assert experiment.latest.verdict == "improved"
    for part in ("Synthetic", "Completions a week", "The effect over time", "Exploratory"):
        assert part in page
    assert "Synthetic" in signed_in(viewer).get("/").text.partition(experiment.title)[2]
