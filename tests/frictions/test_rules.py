import random

import pytest

from mutations.frictions.rules import answered_by, friction_id, group, has_grown, has_returned
from mutations.observations.rules.catalogue import RULES, SEGMENT_GAP, signal_id
from mutations.observations.rules.evidence import HitMost, Signal
from mutations.observations.rules.prevalence import Prevalence


def signal(rule, target="pay", *, task="buy", route="/cart", size=20, **fields):
    counts = dict.fromkeys(("events", "attempts", "sessions", "participants"), size)
    own = {"id": signal_id(rule, task, route, target), "symptom": RULES[rule].symptom}
    blank = {"comparison": None, "lost_completions": None, "interval": None, "examples": ()}
    place = {"rule": rule, "task": task, "route": route, "target": target}
    return Signal(**own | blank | counts | place | fields, rule_version=1)


def failure(control="pay", size=20):
    details = {"control": control, "times": size}
    return signal("failed_request", "POST /orders", size=size, details=details)


def test_unanswered_clicks_on_one_control_are_one_friction_whichever_are_seen():
    clicks = [signal("dead_click"), signal("rage_click"), signal("repeated_target", task=None)]
    [whole] = group(clicks)
    assert whole.signals == tuple(clicks)
    assert {group([one])[0].id for one in clicks} == {whole.id}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (signal("dead_click"), signal("rage_click", "coupon")),
        (signal("dead_click"), signal("dead_click", route="/profile")),
        (signal("dead_click", None), signal("rage_click", None)),
        (signal("dead_click"), signal("disabled_click")),
        (signal("dead_click"), signal("slow_response")),
        (signal("dead_click"), signal("hover_hesitation")),
        (signal("dead_click"), failure("coupon")),
        (signal("dead_click", size=100), failure(size=3)),
        (signal("task_abandonment", None), signal("task_abandonment", None, task="join")),
        (signal("validation_friction", "email"), signal("validation_friction", "zip")),
    ],
)
def test_different_problems_stay_apart(one, other):
    assert len(group([one, other])) == 2


def test_a_failure_takes_in_the_clicks_that_led_to_it_and_keeps_its_own_id_and_cost():
    failed, rage = failure(), signal("rage_click")
    echo = signal("error_click", cause=failed.id, symptom=True)
    [problem] = group([rage, failed, echo])
    assert (problem.id, problem.lead) == (friction_id(failed), failed)
    assert problem.explained == (rage, echo)
    assert problem.answers_to(friction_id(rage))


@pytest.mark.parametrize(("browser", "frictions"), [("Safari", 1), ("Firefox", 2)])
def test_a_segments_gap_joins_only_a_friction_that_strikes_that_segment(browser, frictions):
    loss = {"lost_completions": 15, "interval": (9, 20)}
    gap = signal(SEGMENT_GAP, None, segment={"browser": "Safari"}, **loss)
    hit = HitMost(segment={"browser": browser}, share=0.8, others_share=0)
    assert len(group([gap, signal("dead_click", hits_most=hit, **loss)])) == frictions


def test_a_symptom_that_is_cited_beside_a_cause_is_not_taken_to_be_fixed():
    both = cause, symptom = signal("dead_click"), signal("task_abandonment", None)
    assert [one.lead for one in answered_by({cause.id, symptom.id}, both)] == [cause]
    assert [one.lead for one in answered_by({symptom.id}, both)] == [symptom]


def test_each_signal_is_in_one_friction_and_order_changes_no_membership():
    lot = random.Random(1)
    for _ in range(100):
        drawn = [failure(size=lot.randint(1, 40))] + [
            signal(
                lot.choice([name for name in RULES if name != SEGMENT_GAP]),
                lot.choice(["pay", "coupon", None]),
                task=lot.choice(["buy", None]),
                size=lot.randint(1, 40),
            )
            for _ in range(25)
        ]
        signals = list({one.id: one for one in drawn}.values())
        first, second = (
            {problem.id: sorted(one.id for one in problem.signals) for problem in group(order)}
            for order in (signals, lot.sample(signals, len(signals)))
        )
        assert first == second
        assert sorted(name for ids in first.values() for name in ids) == sorted(
            one.id for one in signals
        )


@pytest.mark.parametrize(
    ("is_back", "share", "least", "most"),
    [
        (has_returned, 0.05, 0, 0),
        (has_returned, 0.2, 190, 200),
        (has_grown, 0.2, 0, 0),
        (has_grown, 0.6, 190, 200),
    ],
)
def test_looking_again_and_again_reopens_only_what_is_clearly_back(is_back, share, least, most):
    lot, before = random.Random(2), Prevalence(300, 60, 60)

    def comes_back():
        met = 0
        for people in range(1, 401):
            met += lot.random() < share
            if is_back(before, Prevalence(people, met, met)):
                return True
        return False

    assert least <= sum(comes_back() for _ in range(200)) <= most


def test_a_segment_that_now_stops_as_often_as_the_others_has_not_fallen_behind_again():
    before = Prevalence(1000, 700, 700, 5000, 2000)
    assert not has_returned(before, Prevalence(1000, 420, 420, 5000, 2000))
    assert has_returned(before, before)
