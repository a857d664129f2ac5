"""Experiments that other tools assign, from their exports to `darwin experiment compare`."""

import json
import random
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from django.core.management import CommandError

from darwin_site.access.actors import System
from mutations.experiments import analysis, services
from mutations.experiments.models import Experiment
from tests.support.site import darwin, signed_in
from tests.support.traffic import BUY, LAST_MONTH, WEEK

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)


class Export:
    """In PostHog's form."""

    def __init__(self, traffic):
        self.traffic, self.rows, self.draw = traffic, [], random.Random(1)
        traffic.define(BUY)

    def emit(self, person, at, event, path="/", **properties):
        session = {
            "$session_id": f"{person}-{at:%j}",
            "$current_url": f"https://shop.example{path}",
        }
        self.rows.append(
            {"uuid": str(uuid4()), "event": event, "distinct_id": person}
            | {"timestamp": at.isoformat(), "properties": session | properties}
        )

    def expose(self, person, at, variant, **properties):
        flag = {"$feature_flag": "one-page", "$feature_flag_response": variant}
        self.emit(person, at, "$feature_flag_called", **flag, **properties)

    def shop(self, person, at, buys, **properties):
        self.emit(person, at, "$pageview", "/cart", **properties)
        if buys:
            self.emit(person, at + MINUTE, "$pageview", "/thanks", **properties)

    def crowd(self, variant, people, buyers, *, start=LAST_MONTH, during=WEEK, **properties):
        """The page starts the task, and then asks for its flag."""
        for number in range(people):
            person, at = str(uuid4()), start + self.draw.random() * during
            self.shop(person, at, number < buyers, **properties)
            self.expose(person, at + timedelta(seconds=1), variant, **properties)

    def load(self, *options):
        path = self.traffic.folder / "export.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in self.rows))
        darwin("events", "import", self.traffic.target.slug, path, *options)
        return self

    def compare(self, *options, by="one-page", control="control", json=True):
        asked = (f"--by={by}", f"--control={control}", "--task=buy", *options, *["--json"] * json)
        return darwin("experiment", "compare", self.traffic.target.slug, *asked)


@pytest.fixture
def export(traffic):
    return Export(traffic)


def counts(result):
    return [(arm["variant"], arm["people"], arm["successes"]) for arm in result["arms"]]


def test_posthogs_flag_events_give_a_verdict(export):
    export.crowd("control", 200, 100)
    export.crowd("test", 200, 150)
    export.crowd(False, 50, 0)  # outside the rollout

    result = export.load().compare()

    assert counts(result) == [("control", 200, 100), ("test", 200, 150)]
    assert result["verdict"] == "improved"
    assert 0 < result["interval"][0] < 0.25 < result["interval"][1]
    assert result["effect"] == pytest.approx(0.25, abs=0.02)
    assert result["limitations"] == ["These values are no arm, and were passed over: false."]
    assert export.compare(by="$feature/one-page", control="TEST")["verdict"] == "regressed"
    assert "test: 150 of 200 completed (75.0%)" in export.compare(json=False)


def test_a_variant_may_be_named_none(export):
    for variant in ("none", "banner", "None", None):
        export.crowd(variant, 2, 1)
    assert counts(export.load().compare(control="none")) == [("none", 2, 1), ("banner", 2, 1)]


def test_each_person_counts_once_and_only_from_their_first_exposure(export):
    at = LAST_MONTH
    export.shop("bought-before", at, True)
    export.expose("bought-before", at + 5 * MINUTE, False)
    export.shop("failed-since", at, True)
    export.expose("failed-since", at + DAY, False)
    export.shop("failed-since", at + 2 * DAY, False)
    export.expose("never-reached", at, True)
    export.expose("heavy", at, True)
    for day in range(9):
        export.shop("heavy", at + day * DAY + MINUTE, True)
    export.crowd(False, 1, 1)
    for variant in (False, True):
        export.expose("both", at + variant * DAY, variant)
        export.shop("both", at + variant * DAY, True)

    result = export.load().compare(control="false")

    assert counts(result) == [("false", 2, 1), ("true", 1, 1)]
    assert [arm["exposed"] for arm in result["arms"]] == [3, 2]
    assert (result["verdict"], result["in_both_arms"]) == ("inconclusive", 1)
    assert "1 person was seen in more than one arm" in result["limitations"][0]


def test_somebody_who_signs_in_after_their_exposure_is_one_person(export):
    export.expose("browser", LAST_MONTH, "test")
    export.emit("account", LAST_MONTH + DAY, "$identify", **{"$anon_distinct_id": "browser"})
    export.shop("account", LAST_MONTH + 2 * DAY, True)
    export.crowd("control", 1, 0)
    assert counts(export.load().compare()) == [("control", 1, 0), ("test", 1, 1)]


def test_a_window_opens_at_the_exposure_and_must_have_passed(export):
    export.traffic.define(BUY | {"window_ms": 3 * 86_400_000})
    for person, variant in (("again", "test"), ("gave-up", "control")):
        export.shop(person, LAST_MONTH, True)
        export.expose(person, LAST_MONTH + DAY, variant)
        export.shop(person, LAST_MONTH + DAY + MINUTE, False)
    export.emit("again", LAST_MONTH + 3 * DAY, "$pageview", "/thanks")
    export.crowd("test", 2, 2, start=datetime.now(UTC) - 2 * DAY, during=DAY)

    result = export.load().compare()

    assert counts(result) == [("control", 1, 0), ("test", 1, 1)]
    assert "2 people were not counted yet" in result["limitations"][0]


def test_a_broken_split_is_invalid_and_says_where(export, viewer):
    for variant, on_safari in (("control", 120), ("test", 10)):
        export.crowd(variant, 150, 75, **{"$browser": "Chrome"})
        export.crowd(variant, on_safari, 5, **{"$browser": "Safari"})

    result = export.load().compare()

    assert (result["verdict"], result["effect"]) == ("invalid", None)
    assert "270 in control, 160 in test" in result["limitations"][0]
    assert "give the intended split" in result["limitations"][0]
    assert result["shortfalls"] == [{"name": "browser", "value": "Safari", "people": [120, 10]}]
    asked = {"by": "one-page", "control": "control", "task": "buy", "measure": "completion"}
    page = signed_in(viewer).get(f"/t/{export.traffic.target.slug}/experiments/compare/", asked)
    assert "Where browser is Safari, the split is 120 to 10." in page.text
    assert export.compare("--split=control=63,test=37")["verdict"] == "improved"


def test_a_share_that_widens_in_a_better_week_is_no_effect(export):
    export.crowd("control", 450, 135)
    export.crowd("test", 50, 15)
    export.crowd("control", 50, 40, start=LAST_MONTH + WEEK)
    export.crowd("test", 450, 360, start=LAST_MONTH + WEEK)

    result = export.load().compare()

    assert counts(result) == [("control", 500, 175), ("test", 500, 375)]
    assert result["verdict"] == "inconclusive"
    assert abs(result["effect"]) < 0.08


def test_a_kept_property_assigns_from_when_it_is_first_given(export):
    for person, variant in (("one", "A"), ("two", "B")):
        export.shop(person, LAST_MONTH, True)
        export.shop(person, LAST_MONTH + DAY, variant == "B", layout=variant)

    result = export.load("--keep=layout").compare(by="Layout", control="A")

    assert counts(result) == [("A", 1, 0), ("B", 1, 1)]


def test_one_huge_order_is_no_effect(export):
    for variant in ("control", "test"):
        export.crowd(variant, 60, 30, revenue=40)
    export.crowd("test", 1, 1, revenue=1_000_000)

    result = export.load().compare("--measure=value")

    assert result["verdict"] == "inconclusive"
    assert abs(result["effect"]) < 2
    assert result["limitations"] == ["Nobody's value counts for more than 40.00."]


def test_errors_that_come_with_the_change_are_harm(export):
    for variant in ("control", "test"):
        export.crowd(variant, 60, 30)
    for row in [row for row in export.rows if "test" in row["properties"].values()][::2]:
        at = datetime.fromisoformat(row["timestamp"]) + MINUTE
        export.emit(row["distinct_id"], at, "$exception", **{"$exception_type": "TypeError"})

    result = export.load().compare()

    assert result["harm"] == "With the change 50.0% meet an error, against 0.0% without it."


@pytest.mark.parametrize(
    ("by", "control"), [("Checkout layout", "Original"), ("8765432100", "8765432101")]
)
def test_segments_experiment_viewed_goes_by_names_or_ids(export, by, control):
    for number, (id_, name) in enumerate([(8765432101, "Original"), (8765432102, "Variation #1")]):
        sender = {"anonymousId": f"browser-{number}", "timestamp": LAST_MONTH.isoformat()}
        told = {"experiment_id": "8765432100", "experiment_name": "Checkout layout"}
        told |= {"variation_id": id_, "variation_name": name}
        cart = {"path": "/cart", "url": "https://shop.example/cart"}
        export.rows += [
            sender | {"messageId": str(uuid4()), "type": "page", "properties": cart},
            sender
            | {"messageId": str(uuid4()), "type": "track", "event": "Experiment Viewed"}
            | {"properties": told},
        ]

    result = export.load().compare(by=by, control=control)

    assert counts(result) == [("Original", 1, 0), ("Variation-1", 1, 0)]


def test_a_mistake_is_named_with_what_would_do(export):
    export.crowd("control", 2, 1)
    export.crowd("test", 2, 1)
    export.load()
    for options, named, said in (
        ([], {"by": "two-page"}, "The flags seen are: one-page"),
        ([], {"control": "old"}, "Its values are: control, test"),
        (["--split=control=1,tset=1"], {}, "Nobody has 'tset'"),
        (["--split=control=50"], {}, "give each arm once"),
        (["--task=sell"], {}, "The tasks are: buy"),
    ):
        with pytest.raises(CommandError, match=said):
            export.compare(*options, **named)


def test_posthogs_property_for_a_flag_can_be_kept_in_place_of_its_events(export):
    for variant in ("control", "test"):
        export.shop(variant, LAST_MONTH, variant == "test", **{"$feature/layout": variant})
    export.load("--keep=$feature/layout")
    for by in ("$feature/layout", "layout"):
        assert counts(export.compare(by=by)) == [("control", 1, 0), ("test", 1, 1)]


def test_editing_a_task_does_not_change_the_measure_of_its_experiment(export):
    target = export.traffic.target
    experiment = services.start(System.COMMAND_LINE, target, "one-page", task="buy", now=LAST_MONTH)
    for variant in (False, True):
        export.crowd(variant, 3, 2)
    export.load().traffic.define(BUY | {"success": {"route": "/elsewhere"}})

    result = analysis.look(Experiment.objects.get(pk=experiment.pk), datetime.now(UTC))

    assert [(arm.people, arm.successes) for arm in result.arms] == [(3, 2), (3, 2)]
