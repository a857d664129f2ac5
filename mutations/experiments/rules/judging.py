"""From the people in an experiment to its verdict, its guardrails and its plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil, isfinite
from typing import Literal

import numpy as np

from mutations.experiments.rules import statistics
from mutations.experiments.rules.results import (
    Arm,
    Guardrail,
    Interval,
    Look,
    Plan,
    Result,
    Segment,
    Shortfall,
    Verdict,
    in_words,
)
from mutations.experiments.rules.statistics import LOOKS, Estimate, Floats
from mutations.observations.rules.columns import Ints, Mask
from mutations.observations.rules.events import DAY_MS, date_of, from_ms
from mutations.observations.rules.exposures import Exposed

SPLIT_FAILS = 0.001
SPLIT_FAILS_FOR_GOOD = 1e-6
"""Over many looks, a sound split fails the first now and then, and recovers."""
FALSE_HARM_RATE = 0.02
"""Over all guardrails and looks. Half of it falls on the side of good."""
UNPLANNED_PEOPLE = 800
"""A side. With no plan, the bound is narrowest here."""
MANY_IN_BOTH = 0.05
FEWEST_IN_A_SEGMENT = 30
SEGMENTS_OF_A_PROPERTY = 5
MAX_LOOKS = 60

USUAL_GAIN = 0.1
"""What a plan looks for, as a part of the present figure, unless it is told."""
USUAL_DAYS = (7, 56)
FEWEST_TO_PLAN_FROM = 50
SMALLEST_PLAN = 50


@dataclass(frozen=True)
class Design:
    task: str
    variants: Sequence[str]
    """The control first."""
    weights: Sequence[float]
    measure: Literal["completion", "value"] = "completion"
    planned_people: int | None = None
    has_steady_split: bool = False
    """The arms are known to fill in one ratio throughout, as those of Darwin's own flags do."""
    evidence_class: str = "measured"

    @property
    def planned_total(self) -> int:
        """An uneven split takes more people to tell as much."""
        part = self.weights[0] / sum(self.weights)
        return ceil((self.planned_people or 0) / (2 * part * (1 - part)))


class Comparison:
    """One arm against the control."""

    def __init__(self, exposed: Exposed, design: Design, arm: int = 1) -> None:
        self.exposed, self.design, self.arm = exposed, design, arm
        self._is_compared = (exposed.variant == 0) | (exposed.variant == arm)
        counted = np.flatnonzero(self._is_compared & exposed.is_settled)
        self._arrivals = np.argsort(exposed.reached_ms[counted], kind="stable")
        self._counted = counted[self._arrivals]
        """In the order in which they reached the task, to which later people only add."""
        self._treated = exposed.variant[self._counted] == arm
        measured, self.span = _measured(exposed, design.measure, self._counted)
        self._outcome, self.variance_removed = statistics.adjusted(
            self._treated, measured, exposed.history[self._counted]
        )
        self.estimate, self.interval = self._among_first(len(self._counted))

    @property
    def verdict(self) -> Verdict:
        return _verdict(self.interval)

    @property
    def progress(self) -> float | None:
        planned = self.design.planned_total
        return min(1, len(self._counted) / planned) if planned else None

    def looks(self) -> Iterator[Look]:
        """As it stood with those who had reached the task by the end of each day."""
        reached = self.exposed.reached_ms[self._counted]
        days = np.unique(reached // DAY_MS)
        for day in days[:: -max(1, ceil(len(days) / MAX_LOOKS))][::-1].tolist():
            people = int(np.searchsorted(reached, (day + 1) * DAY_MS))
            estimate, interval = self._among_first(people)
            if estimate and interval:
                at = from_ms(int(reached[people - 1]))
                yield Look(at=at, people=people, effect=estimate.effect, interval=interval)

    def segments(self) -> Iterator[Segment]:
        """With ordinary 95% intervals, which allow for neither their number nor repeated looks."""
        for name, column in self.exposed.properties.items():
            codes = column.codes[self._counted]
            sizes = np.bincount(codes)
            for code in np.argsort(-sizes, kind="stable")[:SEGMENTS_OF_A_PROPERTY].tolist():
                control, treated = np.bincount(self._treated[codes == code], minlength=2).tolist()
                if min(control, treated) < FEWEST_IN_A_SEGMENT or sizes[code] == len(codes):
                    continue
                if estimate := self._of(codes == code):
                    yield Segment(
                        name=name,
                        value=column.values[code],
                        people=(control, treated),
                        effect=estimate.effect,
                        interval=estimate.interval(1.96),
                    )

    def guardrails(self) -> Iterator[Guardrail]:
        exposed = self.exposed
        false_rate = FALSE_HARM_RATE / (len(exposed.tasks) + 1)
        for task, (reached, completed) in exposed.tasks.items():
            if not (found := self._guardrail(task, reached, completed, false_rate)):
                continue
            # A change that brings more people to a task may lower its rate, and harm nobody.
            overall = self._guardrail(task, exposed.has_had_time, completed, false_rate) or found
            keeps_people_away = task == self.design.task and overall.is_harmed
            is_harmed = found.is_harmed and overall.effect < 0
            yield (
                overall
                if keeps_people_away and not is_harmed
                else found.model_copy(update={"is_harmed": is_harmed})
            )
        # Whoever gets further meets more of the errors that were always there.
        everybody = np.ones_like(exposed.met_error)
        if found := self._guardrail(
            "", everybody, exposed.met_error, false_rate, exposed.completed
        ):
            yield found.model_copy(update={"is_harmed": found.interval[0] > 0})

    def _guardrail(
        self, task: str, among: Mask, happened: Mask, false_rate: float, alike: Mask | None = None
    ) -> Guardrail | None:
        some = among & self._is_compared
        treated, outcome = self.exposed.variant[some] == self.arm, happened[some].astype(float)
        strata = 2 * self._strata(np.arange(len(treated))) + (0 if alike is None else alike[some])
        estimate = statistics.difference(treated, outcome, strata)
        if not (estimate and isfinite(estimate.error)):
            return None
        low, high = estimate.interval(statistics.any_time_bound(estimate.people, false_rate))
        return Guardrail(
            task=task,
            rates=(outcome[~treated].mean(), outcome[treated].mean()),
            people=(int((~treated).sum()), int(treated.sum())),
            effect=estimate.effect,
            interval=(max(low, -1), min(high, 1)),
            is_harmed=high < 0,
        )

    def _among_first(self, people: int) -> tuple[Estimate | None, Interval | None]:
        """A plan's latest look stands until its next, unless the effect is plain before that."""
        others, planned = len(self.design.variants) - 1, self.design.planned_total
        if not (estimate := self._of(slice(people))):
            return None, None
        if not planned:
            bound = statistics.any_time_bound(
                estimate.people, statistics.FALSE_RATE / others, UNPLANNED_PEOPLE
            )
            return estimate, self._bounded(estimate, bound)
        bound = statistics.any_time_bound(estimate.people, statistics.EARLY_FALSE_RATE)
        early = self._bounded(estimate, bound)
        look = min(LOOKS, people * LOOKS // planned)
        then = self._of(slice(ceil(look * planned / LOOKS)))
        if not (then and (on_plan := self._bounded(then, statistics.planned_bound(look)))):
            return estimate, early
        is_early = _verdict(on_plan) == "inconclusive" and (
            _verdict(early) != "inconclusive" or _width(early) < _width(on_plan)
        )
        return (estimate, early) if is_early else (then, on_plan)

    def _of(self, some: Mask | slice) -> Estimate | None:
        treated, strata = self._treated[some], self._strata(self._arrivals[some])
        return statistics.difference(treated, self._outcome[some], strata, self.span)

    def _strata(self, arrivals: Ints) -> Ints:
        """`arrivals` are some people's places in the order of exposure."""
        if self.design.has_steady_split:
            return np.zeros(len(arrivals), np.int64)
        return statistics.blocks(arrivals)

    def _bounded(self, estimate: Estimate, bound: float) -> Interval | None:
        if not (isfinite(estimate.error) and self.span):
            return None
        low, high = estimate.interval(bound)
        return max(low, -self.span), min(high, self.span)


def _verdict(interval: Interval | None) -> Verdict:
    low, high = interval or (0, 0)
    return "improved" if low > 0 else "regressed" if high < 0 else "inconclusive"


def _width(interval: Interval | None) -> float:
    return interval[1] - interval[0] if interval else np.inf


def judge(exposed: Exposed, design: Design, weekly_people: float | None = None) -> Result:
    """With several changes, the verdict is of the one that leads."""
    each = [Comparison(exposed, design, arm) for arm in range(1, len(design.variants))]
    leading = max(each, key=lambda one: one.interval[0] if one.interval else -np.inf)
    arms = list(_arms(exposed, design))
    chance, fault, among = _check_split(exposed, design)
    guardrails = list(leading.guardrails())
    is_done = leading.progress == 1
    result = Result(
        verdict="invalid",
        effect=None,
        interval=None,
        arms=arms,
        limitations=[*_limitations(leading)],
        variant=design.variants[leading.arm],
        task=design.task,
        measure=design.measure,
        evidence_class=design.evidence_class,
        is_final=is_done or chance < SPLIT_FAILS_FOR_GOOD,
        progress=leading.progress,
        in_both_arms=exposed.in_both_arms,
        harm=" ".join(_harm(one) for one in guardrails if one.is_harmed),
        guardrails=guardrails,
    )
    if chance < SPLIT_FAILS:
        shortfalls = _shortfalls(exposed, design, among)
        return result.model_copy(
            update={"limitations": [fault, *result.limitations], "shortfalls": shortfalls}
        )
    found = {
        "verdict": leading.verdict,
        "limitations": [*_other_arms(leading, each), *result.limitations],
        "effect": leading.estimate.effect if leading.estimate else None,
        "interval": leading.interval,
        "is_final": is_done or leading.verdict != "inconclusive",
        "weekly_people": weekly_people,
        "variance_removed": leading.variance_removed,
        "looks": list(leading.looks()),
        "segments": list(leading.segments()),
    }
    return result.model_copy(update=found)


def plan(
    past: Exposed,
    measure: str,
    *,
    daily_people: float,
    waiting_days: float,
    gain: float | None = None,
    enrolled: float = 1,
) -> Plan | None:
    """From how people did lately. `daily_people` is how many a side could reach the task.

    A small `enrolled` part makes it longer and no weaker, since the share may be widened.
    None if too few have tried it, or none with success.
    """
    counted = np.flatnonzero(past.is_settled)
    measured, _ = _measured(past, measure, counted)
    if len(counted) < FEWEST_TO_PLAN_FROM or not daily_people * enrolled:
        return None
    if (baseline := float(measured.mean())) <= 0 or not measured.std():
        return None
    nobody = np.zeros(len(counted), bool)
    deviation = float(statistics.adjusted(nobody, measured, past.history[counted]).outcome.std())
    effect = baseline * (gain or USUAL_GAIN)
    if measure == "completion":
        effect = min(effect, (1 - baseline) * (1 if gain else 0.5))
        # A rate varies more as it nears a half.
        middle = baseline + effect / 2
        deviation *= max(1, middle * (1 - middle) / (baseline * (1 - baseline))) ** 0.5
    else:  # More orders vary more.
        deviation *= (1 + effect / baseline) ** 0.5
    people = statistics.people_needed(deviation, effect)
    if not gain:
        fewest, most = (days * daily_people for days in USUAL_DAYS)
        people = int(min(max(people, fewest * enrolled), most))
    people = max(people, SMALLEST_PLAN)
    return Plan(
        people=people,
        days=ceil(people / (daily_people * enrolled) + waiting_days),
        baseline=baseline,
        effect=statistics.effect_found_by(deviation, people),
    )


def _measured(exposed: Exposed, measure: str, counted: Ints) -> tuple[Floats, float]:
    """Each one's outcome, and how far apart two can be."""
    if measure == "completion":
        return exposed.completed[counted].astype(float), 1.0
    cap = statistics.value_cap(values := exposed.value[counted])
    return values.clip(-cap, cap), cap


def _arms(exposed: Exposed, design: Design) -> Iterator[Arm]:
    for arm, (variant, weight) in enumerate(zip(design.variants, design.weights, strict=True)):
        own = exposed.variant == arm
        counted = own & exposed.is_settled
        outcomes = (exposed.value if design.measure == "value" else exposed.completed)[counted]
        yield Arm(
            variant=variant,
            people=len(outcomes),
            successes=int(exposed.completed[counted].sum()),
            mean=float(outcomes.mean()) if len(outcomes) else None,
            exposed=int(own.sum()),
            waiting=int((own & exposed.has_reached & ~counted).sum()),
            intended_share=weight / sum(design.weights),
        )


def _check_split(exposed: Exposed, design: Design) -> tuple[float, str, Mask]:
    """The lower chance of two tests, what it would mean, and whom it counted."""
    weights, everybody = np.array(design.weights, float), np.ones_like(exposed.has_reached)
    given, reached = (
        np.bincount(exposed.variant[some], minlength=len(weights))
        for some in (everybody, exposed.has_reached)
    )

    def listed(counts: Ints) -> str:
        return ", ".join(
            f"{n:,} in {name}" for name, n in zip(design.variants, counts, strict=True)
        )

    of_given, of_reached = (statistics.split_chance(one, weights) for one in (given, reached))
    if of_given < SPLIT_FAILS:
        intended = " to ".join(f"{share:.3g}" for share in 100 * weights / weights.sum())
        fault = (
            f"The split is not the intended {intended}: {listed(given)}. People are missing at "
            "their exposure, as when one arm redirects, crashes or loads more slowly."
        )
        if not design.has_steady_split:
            fault += " If it was meant to be uneven, or its share changed, give the intended split."
        return of_given, fault, everybody
    fault = (
        f"The split is sound at exposure, but not among those who reach the task: "
        f"{listed(reached)}. The change decides who gets there, so measure a task that starts "
        "before it."
    )
    return of_reached, fault, exposed.has_reached


def _shortfalls(exposed: Exposed, design: Design, among: Mask) -> list[Shortfall]:
    """The groups whose split differs most from that of the other people."""
    arms, variant = len(design.variants), exposed.variant[among]
    totals = np.bincount(variant, minlength=arms)
    days, day = np.unique(exposed.exposed_ms[among] // DAY_MS, return_inverse=True)
    groupings = {name: (one.codes[among], one.values) for name, one in exposed.properties.items()}
    groupings["day"] = day, np.array([str(date_of(one)) for one in days.tolist()])
    weights, found = np.array(design.weights, float), []
    for name, (codes, values) in groupings.items():
        cells = np.bincount(codes * arms + variant, minlength=len(values) * arms).reshape(-1, arms)
        for code in np.argsort(-cells.sum(axis=1), kind="stable")[:MAX_LOOKS].tolist():
            own, others = cells[code], totals - cells[code]
            chance = statistics.split_chance(own, weights)
            stands_out = min(
                statistics.split_chance(one, totals.astype(float)) for one in (own, others)
            )
            if max(chance, stands_out) < SPLIT_FAILS < statistics.split_chance(others, weights):
                found.append(
                    (chance, Shortfall(name=name, value=values[code], people=own.tolist()))
                )
    return [shortfall for _, shortfall in sorted(found, key=lambda one: one[0])[:3]]


def _harm(guardrail: Guardrail) -> str:
    without, with_ = (f"{rate:.1%}" for rate in guardrail.rates)
    what = f"complete {guardrail.task}" if guardrail.task else "meet an error"
    return f"With the change {with_} {what}, against {without} without it."


def _limitations(leading: Comparison) -> Iterator[str]:
    exposed, design, estimate = leading.exposed, leading.design, leading.estimate
    counted, everybody = int(exposed.is_settled.sum()), len(exposed.variant) + exposed.in_both_arms
    if design.evidence_class != "measured":
        yield f"These events are {design.evidence_class}, and say nothing of real people."
    if both := exposed.in_both_arms:
        many = ", so many that the rest may not be alike" * (both > MANY_IN_BOTH * everybody)
        yield f"{_people(both)} seen in more than one arm and left out{many}."
    if waiting := int(exposed.has_reached.sum()) - counted:
        yield f"{_people(waiting)} not counted yet, since their window has not passed."
    sizes = np.bincount(exposed.variant[exposed.is_settled], minlength=len(design.variants))
    control, treated = sizes[[0, leading.arm]].tolist()
    if min(control, treated) < statistics.FEWEST_PEOPLE:
        yield f"A verdict needs at least {statistics.FEWEST_PEOPLE} people in each arm."
    elif (estimate.people if estimate else 0) < control * treated / (control + treated):
        yield "The arms mostly ran at different times. Only people who came together are compared."
    elif not leading.span:
        yield "No success has a value."
    if design.measure == "value" and (exposed.value[exposed.is_settled] > leading.span).any():
        yield f"Nobody's value counts for more than {leading.span:,.2f}."
    if counted >= 2 * statistics.FEWEST_PEOPLE and exposed.completed[exposed.is_settled].all():
        yield "Everybody completed the task, as they would if only a success records the arm."


def _other_arms(leading: Comparison, each: Sequence[Comparison]) -> Iterator[str]:
    design = leading.design
    for other in each:
        if other is not leading and other.estimate:
            name = design.variants[other.arm]
            effect = in_words(other.estimate.effect, design.measure)
            yield (
                f"The effect is that of {design.variants[leading.arm]}, which leads. "
                f"That of {name} is {effect} ({other.verdict})."
            )


def _people(count: int) -> str:
    return "1 person was" if count == 1 else f"{count:,} people were"
