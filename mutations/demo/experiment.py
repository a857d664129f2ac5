"""A finished experiment on made-up people, judged by the rules that judge real ones."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from mutations.experiments.models import Experiment, Serves, State
from mutations.experiments.rules import judging
from mutations.experiments.rules.judging import Design
from mutations.observations.rules.columns import Coded
from mutations.observations.rules.events import DAY_MS, to_ms
from mutations.observations.rules.exposures import Exposed
from mutations.targets.models import Target

KEY, TASK, OTHER_TASK = "assignee-first", "create-assigned-task", "create-project"
DAILY_PEOPLE, LONGEST = 260, timedelta(days=28)
GAIN = {"desktop": 0.05, "mobile": 0.13}
"""The rates are invented."""


def install(target: Target, *, now: datetime) -> None:
    if target.experiments.filter(key=KEY).exists():
        return
    start, rng = now - LONGEST, np.random.default_rng(1)
    experiment = Experiment(target=target, key=KEY, task=TASK, share=50, started_at=start)
    everybody = _people(to_ms(start), rng)
    past = replace(everybody, is_settled=everybody.is_settled & (everybody.variant == 0))
    daily = float(everybody.is_settled.sum()) / LONGEST.days
    plan = judging.plan(past, experiment.measure, daily_people=daily / 2, waiting_days=0)
    assert plan
    design = Design(
        TASK,
        list(experiment.split),
        list(experiment.split.values()),
        planned_people=plan.people,
        has_steady_split=True,
        evidence_class="synthetic",
    )
    for day in range(1, LONGEST.days + 1):
        if (
            result := judging.judge(everybody.first(day * DAILY_PEOPLE), design, 7 * daily)
        ).is_final:
            break
    experiment.planned_people, experiment.planned_days = plan.people, plan.days
    experiment.state, experiment.serves = State.CONCLUDED, Serves.NOBODY
    experiment.shares = [[start.isoformat(), experiment.share]]
    experiment.ended_at = experiment.looked_at = start + timedelta(days=day)
    experiment.result = result.model_dump(mode="json")
    experiment.save()


def _people(start_ms: int, rng: np.random.Generator) -> Exposed:
    size = DAILY_PEOPLE * LONGEST.days
    at = start_ms + np.arange(size) * DAY_MS // DAILY_PEOPLE

    def happens(chance: float | np.ndarray) -> np.ndarray:
        return rng.random(size) < chance

    treated, on_a_phone, is_back, reached = map(happens, (0.5, 0.3, 0.4, 0.8))
    skill = rng.beta(3, 2, size) * 0.85
    gain = np.where(on_a_phone, GAIN["mobile"], GAIN["desktop"])
    completed, tried_another = reached & happens(skill + gain * treated), happens(0.4)
    return Exposed(
        variant=treated.astype(np.int64),
        exposed_ms=at,
        reached_ms=np.where(reached, at, -1),
        is_settled=reached,
        completed=completed,
        value=np.zeros(size),
        history=np.column_stack([is_back, is_back * rng.binomial(3, skill) / 3]),
        has_had_time=np.ones(size, bool),
        met_error=happens(0.04),
        tasks={
            TASK: (reached, completed),
            OTHER_TASK: (tried_another, tried_another & happens(skill)),
        },
        properties={
            "viewport": Coded.of(np.where(on_a_phone, "mobile", "desktop").tolist()),
            "visitor": Coded.of(np.where(is_back, "returning", "new").tolist()),
        },
    )
