"""How often an experiment's verdict is false, and the people it needs beside GrowthBook's rule.

    uv pip install --no-deps --target .tools/gbstats gbstats==0.8.0
    PYTHONPATH=.tools/gbstats uv run python -m benchmarks.experiments [--runs 2000] [--seed N]

gbstats pins an old NumPy, though its tests run on the present one. The seed is fresh unless given.
"""

import argparse
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

import numpy as np
from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import SampleMeanStatistic

from mutations.experiments.rules import judging
from mutations.experiments.rules.judging import Comparison, Design
from mutations.observations.rules.exposures import Exposed

DAYS = 14
"""Each row has the traffic that fills its plan in so many."""
LONGEST = 14 * DAYS
PLANS = (10, 13, 15, 18)
DEFAULT_TUNING = 5_000
ORDER = 1.0
"""The spread of the logarithm of an order's value."""


@dataclass(frozen=True)
class World:
    name: str
    completion: float = 0.6
    gain: float = 0.05
    reach: float = 0.9
    measure: str = "completion"
    drift: float = 0
    """How far the rate climbs in the planned days. It also swings by half as much each week."""
    shares: tuple[float, ...] = (0.5,)
    """Of the change, over equal parts of the planned days."""
    returning: float = 0
    """The part of the people who have tried before, a few of them hundreds of times."""
    huge_orders: float = 0
    is_planned: bool = True
    looks_a_day: int = 1

    @property
    def truth(self) -> float:
        return self.gain * (np.exp(ORDER**2 / 2) if self.measure == "value" else 1)


POWER = [
    World("70%; 15 points; 90% reach it", 0.7, 0.15),
    World("60%; 5 points; 90%"),
    World("60%; 5 points; 50%", reach=0.5),
    World("60%; 5 points; all", reach=1),
    World("10%; 2 points; 70%", 0.1, 0.02, 0.7),
    World("60%; 5 points; 90%; half have a history", returning=0.5),
    World("Value; 30%; 6 points; 70%", 0.3, 0.06, 0.7, "value"),
]
ERRORS = [
    World("Steady"),
    World("Few people", 0.7, 0.2),
    World("A look every three hours", gain=0.1, looks_a_day=8),
    World("Drift", 0.45, drift=0.2),
    World("Heavy users", returning=0.5),
    World("Skewed values", 0.3, 0.06, measure="value"),
    World("Huge orders", 0.3, 0.06, measure="value", huge_orders=0.001),
    World("No plan", is_planned=False),
    World(
        "No plan; drift; share 5% to 90%",
        0.45,
        drift=0.2,
        shares=(0.05, 0.2, 0.5, 0.9),
        is_planned=False,
    ),
    World(
        "No plan; values; share 10%", 0.3, 0.06, measure="value", shares=(0.1,), is_planned=False
    ),
]


def crowd(world: World, daily: int, days: int, rng: np.random.Generator) -> Exposed:
    size = daily * days
    day = np.arange(size) / daily
    period = np.minimum(day * len(world.shares) // DAYS, len(world.shares) - 1).astype(int)
    treated = rng.random(size) < np.array(world.shares)[period]
    chance = world.completion + world.drift * (np.minimum(day / DAYS, 1) + np.sin(day * 0.9) / 4)
    history, gain = np.zeros((size, 0)), world.gain
    if world.returning:
        chance = rng.beta(2 * world.completion, 2 * (1 - world.completion), size)
        gain = world.gain * (1 - chance) / (1 - world.completion)
        tries = (rng.random(size) < world.returning) * np.minimum(rng.zipf(1.7, size), 1_000)
        rate = rng.binomial(tries, chance) / np.maximum(tries, 1)
        history = np.column_stack([tries > 0, np.log1p(tries), rate])
    reached = rng.random(size) < world.reach
    completed = reached & (rng.random(size) < chance + gain * treated)
    value = np.zeros(size)
    if world.measure == "value":
        value = completed * rng.lognormal(0, ORDER, size)
        value[rng.random(size) < world.huge_orders] *= 10_000
    return Exposed(
        variant=treated.astype(np.int64),
        exposed_ms=np.arange(size),
        reached_ms=np.where(reached, np.arange(size), -1),
        is_settled=reached,
        completed=completed,
        value=value,
        history=history,
        has_had_time=np.ones(size, bool),
        met_error=rng.random(size) < 0.03,
        tasks={},
        properties={},
    )


def planned(world: World, rng: np.random.Generator) -> tuple[Design, int]:
    """By Darwin's own plan, from a past without the change. Also the people exposed in a day."""
    past = crowd(replace(world, gain=0, drift=0), 5_000, DAYS, rng)
    gain = world.gain / world.completion
    plan = judging.plan(past, world.measure, daily_people=1, waiting_days=0, gain=gain)
    assert plan
    design = Design(
        "task",
        ["control", "change"],
        [1, 1],
        world.measure,
        planned_people=plan.people if world.is_planned else None,
        has_steady_split=world.is_planned,
    )
    return design, round(2 * plan.people / world.reach / DAYS)


def final_look(world: World, design: Design, daily: int, rng: np.random.Generator) -> Comparison:
    """With no plan, it is watched for four times as long."""
    days = DAYS + 4 if world.is_planned else 4 * DAYS
    exposed = crowd(world, daily, days, rng)
    for look in range(1, days * world.looks_a_day + 1):
        found = Comparison(exposed.first(look * daily // world.looks_a_day), design)
        if found.verdict != "inconclusive" or found.progress == 1:
            break
    return found


def errors(runs: int, rng: np.random.Generator) -> Iterator[str]:
    yield "| | False verdicts | Interval covers a true gain | Finds it |\n|---|---|---|---|"
    for world in ERRORS:
        design, daily = planned(world, rng)
        harmless = (final_look(replace(world, gain=0), design, daily, rng) for _ in range(runs))
        false = sum(one.verdict != "inconclusive" for one in harmless)
        covered = found = 0
        for _ in range(runs):
            look = final_look(world, design, daily, rng)
            covered += bool(look.interval and look.interval[0] <= world.truth <= look.interval[1])
            found += look.verdict == "improved"
        yield f"| {world.name} | {false / runs:.1%} | {covered / runs:.1%} | {found / runs:.0%} |"


def false_harm(runs: int, rng: np.random.Generator) -> float:
    """With errors, the task itself and four others as guardrails."""
    world, stopped = World("", gain=0), 0
    design, daily = planned(World(""), rng)
    for _ in range(runs):
        exposed = crowd(world, daily, DAYS, rng)
        draws = rng.random((4, daily * DAYS))
        tasks = {f"other-{n}": (draw < 0.3, draw < 0.2) for n, draw in enumerate(draws)}
        exposed = replace(exposed, tasks={"task": (exposed.is_settled, exposed.completed), **tasks})
        looks = (Comparison(exposed.first(day * daily), design) for day in range(1, DAYS + 1))
        stopped += any(one.is_harmed for look in looks for one in look.guardrails())
    return stopped / runs


def plan_finds_it(exposed: Exposed, design: Design, daily: int, days: int) -> bool:
    """With a plan of as many people as reach the task in so many days."""
    design = replace(design, planned_people=int(exposed.is_settled[: days * daily].sum()) // 2)
    looks = (Comparison(exposed.first(day * daily), design) for day in range(1, days + 1))
    verdicts = (look.verdict for look in looks if look.verdict != "inconclusive")
    return next(verdicts, "") == "improved"


def day_that_gbstats_finds_it(
    exposed: Exposed, outcome: np.ndarray, counted: np.ndarray, daily: int, tuning: float
) -> int:
    config = SequentialConfig(difference_type="absolute", sequential_tuning_parameter=tuning)
    totals = [
        np.column_stack([(own * outcome**power).reshape(-1, daily).sum(1) for power in range(3)])
        .cumsum(axis=0)
        .tolist()
        for own in (counted & (exposed.variant == arm) for arm in (0, 1))
    ]
    for day, arms in enumerate(zip(*totals, strict=True), 1):
        sides = [SampleMeanStatistic(int(people), *sums) for people, *sums in arms]
        if all(side.variance > 0 for side in sides):
            low, high = SequentialTwoSidedTTest(*sides, config).confidence_interval
            if low > 0 or high < 0:
                return day if low > 0 else LONGEST + 1
    return LONGEST + 1


def people_needed(world: World, runs: int, rng: np.random.Generator) -> tuple[float, float, float]:
    """Exposed a side for 80% power: Darwin's, gbstats's default, and its best with the trigger."""
    design, daily = planned(world, rng)
    tunings = [part * DAYS * daily * world.reach for part in (0.5, 1, 2, 4)]
    own, theirs = [], []
    for _ in range(runs):
        exposed = crowd(world, daily, LONGEST, rng)
        outcome = exposed.value if world.measure == "value" else exposed.completed.astype(float)
        own.append([plan_finds_it(exposed, design, daily, days) for days in PLANS])
        ways = [(exposed.has_had_time, DEFAULT_TUNING), *((exposed.is_settled, t) for t in tunings)]
        theirs.append(
            [
                day_that_gbstats_finds_it(exposed, outcome, who, daily, tuning)
                for who, tuning in ways
            ]
        )

    def at_80_percent(power: np.ndarray, days: Sequence[int] = range(1, LONGEST + 1)) -> float:
        assert power[0] < 0.8 < power[-1], "It is not among the days that were simulated."
        return float(np.interp(0.8, np.maximum.accumulate(power), days)) * daily / 2

    by_day = (np.array(theirs).T[:, :, None] <= np.arange(1, LONGEST + 1)).mean(axis=1)
    default, *tuned = map(at_80_percent, by_day)
    return at_80_percent(np.mean(own, axis=0), PLANS), default, min(tuned)


def power(runs: int, rng: np.random.Generator) -> Iterator[str]:
    yield "| | Darwin | gbstats | Ratio | Tuned, with the trigger | Ratio |\n" + "|---" * 6 + "|"
    ratios = []
    for world in POWER:
        own, *theirs = people_needed(world, runs, rng)
        ratios.append([own / one for one in theirs])
        cells = " | ".join(f"{one:,.0f} | {own / one:.2f}" for one in theirs)
        yield f"| {world.name} | {own:,.0f} | {cells} |"
    default, tuned = map(geometric_mean, zip(*ratios, strict=True))
    yield f"| Geometric mean | | | {default:.2f} | | {tuned:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2_000)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print(f"Seed {options.seed}, {options.runs:,} runs a row\n")
    for table in (power, errors):
        for line in table(options.runs, rng):
            print(line, flush=True)
        print()
    print(f"Harmless changes that were switched off: {false_harm(options.runs, rng):.1%}")


if __name__ == "__main__":
    main()
