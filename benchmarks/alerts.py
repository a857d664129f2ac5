"""How often Darwin raises an alert for nothing, and how soon it raises one for a real fall.

    uv run python -m benchmarks.alerts [--months 12] [--runs 200] [--seed N]

Simulated attempts go through the product's own rule. There are five deployments a day at random
working hours. The rate drifts from day to day, with the weekday and with the hour. Some people
return, some keep an old tab, and one fails all day. A success is known when it happens. Giving up
is known at once if the browser says goodbye, and otherwise after 30 idle minutes.
"""

import argparse
import secrets
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from mutations.alerts.rules.falls import Attempts, find_fall
from mutations.alerts.rules.periods import EVERY_MS, HISTORY_MS
from mutations.observations.rules.attempts import IDLE_MS
from mutations.observations.rules.events import DAY_MS
from mutations.observations.rules.windows import HOUR_MS

TASKS, DEPLOYMENTS_A_DAY, MONTH, LEAD_IN = 10, 5, 30, 14
GOODBYES, OLD_TABS, RETURNING = 0.6, 0.05, 0.3
WEEKEND, EVENING = -0.1, 0.1
"""In log odds, as the drift is. Near a rate of 60%, 0.1 is 2.4 points."""


@dataclass
class World:
    attempts: Attempts
    known_ms: np.ndarray
    changed_ms: int
    culprit: int

    def seen_at(self, now: int) -> Attempts:
        first, last = np.searchsorted(self.attempts.began_ms, [now - HISTORY_MS, now])
        seen, finished = self.attempts[first:last], self.known_ms[first:last] <= now
        last_ms = np.minimum(seen.last_ms, now)
        return replace(seen, finished=finished, good=seen.good & finished, last_ms=last_ms)


def simulate(
    rng: Generator,
    days: int,
    traffic: int,
    drift: float,
    rate: float,
    falls_to: float | None = None,
    versions: bool = True,
) -> World:
    """With `falls_to`, a deployment on the first day after the lead-in brings that rate."""
    hours = rng.uniform(8, 19, (days, DEPLOYMENTS_A_DAY)) + 24 * np.arange(days)[:, None]
    deployed = np.sort(hours.ravel()) * HOUR_MS
    times = rng.uniform(0, days * DAY_MS, rng.poisson(2 * traffic * days))
    times = times[rng.random(len(times)) < 0.5 - 0.35 * np.cos(2 * np.pi * times / DAY_MS)]
    heavy = np.arange(rng.integers(days) * DAY_MS, days * DAY_MS, HOUR_MS)
    began = np.concatenate([times, heavy]).astype(np.int64)
    size, is_heavy = len(began), np.arange(len(began)) >= len(times)
    regulars = rng.integers(1, 2 * traffic, size)
    person = np.where(rng.random(size) < RETURNING, regulars, 2 * traffic + np.arange(size))
    person[is_heavy] = 0
    opened = began - (rng.random(size) < OLD_TABS) * rng.exponential(6 * HOUR_MS, size)
    version, day = np.searchsorted(deployed, opened), began // DAY_MS
    culprit = LEAD_IN * DEPLOYMENTS_A_DAY + int(rng.integers(1, DEPLOYMENTS_A_DAY + 1))
    rates = np.where(version >= culprit, falls_to or rate, rate)
    odds = np.log(rates / (1 - rates)) + rng.normal(0, drift, days)[day]
    odds += WEEKEND * (day % 7 > 4) + EVENING * np.sin(2 * np.pi * began / DAY_MS)
    good = (rng.random(size) < 1 / (1 + np.exp(-odds))) & ~is_heavy
    duration = (rng.lognormal(np.log(np.where(good, 60_000, 30_000)), 0.7)).astype(np.int64)
    known = began + duration + IDLE_MS * (~good & (rng.random(size) >= GOODBYES))
    version *= versions
    # As the product's query does: each person's first attempt on each day and version.
    order = np.argsort(began)
    keys = (person * days + day) * (len(deployed) + 1) + version
    order = order[np.sort(np.unique(keys[order], return_index=True)[1])]
    no, yes = np.zeros(size, bool), np.ones(size, bool)
    columns = np.arange(size), began, began + duration, duration, person, version, no, yes, good
    return World(Attempts(*columns)[order], known[order], int(deployed[culprit - 1]), culprit)


def false_alerts(rng: Generator, traffic: int, drift: float, every_hours: int) -> int:
    """In a month of ten tasks. A check judges all of the last week, so few are needed."""
    raised = 0
    for rate in np.linspace(0.15, 0.9, TASKS):
        world, since = simulate(rng, LEAD_IN + MONTH, traffic, drift, rate), LEAD_IN * DAY_MS
        for now in range((LEAD_IN + MONTH) * DAY_MS, since, -every_hours * HOUR_MS)[::-1]:
            if find_fall(world.seen_at(now), now, since):
                raised, since = raised + 1, now
    return raised


def detection(
    rng: Generator, traffic: int, drift: float, falls_to: float, versions: bool
) -> tuple[float, float, bool]:
    """The finished attempts and the minutes until the alert, and whether it names the commit."""
    days = LEAD_IN + 2 + 400 // traffic
    world = simulate(rng, days, traffic, drift, 0.6, falls_to, versions)
    ends = np.sort(world.known_ms[world.attempts.began_ms >= world.changed_ms])
    phase = rng.integers(EVERY_MS)
    # Only the checks that follow every fifth finished attempt are run, which can only delay it.
    for now in np.unique(ends[20:1_000:5] + (phase - ends[20:1_000:5]) % EVERY_MS).tolist():
        if fall := find_fall(world.seen_at(now), now, world.changed_ms - DAY_MS):
            minutes = (now - world.changed_ms) / 60_000
            is_named = bool(fall.suspects) and fall.previous < world.culprit <= max(fall.suspects)
            return np.searchsorted(ends, now, "right"), minutes, is_named
    return np.inf, np.inf, False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--months", type=int, default=12)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--traffic", type=int, nargs="+", default=[30, 300, 3_000])
    parser.add_argument("--drift", type=float, nargs="+", default=[0.1, 0.2])
    parser.add_argument("--falls-to", type=float, default=0.15)
    parser.add_argument("--every-hours", type=int, default=23, help="between harmless checks")
    parser.add_argument("--no-versions", action="store_true", help="in the runs with a fall")
    parser.add_argument("--seed", type=int, default=secrets.randbits(32))
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print(f"Seed {options.seed}, {options.months} months, {options.runs} falls")
    print("attempts/day  drift  false/month  within 100  median  minutes   commit named")
    for traffic in options.traffic:
        for drift in options.drift:
            world = rng, traffic, drift
            false = [false_alerts(*world, options.every_hours) for _ in range(options.months)]
            fall = options.falls_to, not options.no_versions
            counts, minutes, named = np.array(
                [detection(*world, *fall) for _ in range(options.runs)]
            ).T
            print(
                f"{traffic:12,}  {drift:5}  {np.mean(false):11.2f}  {np.mean(counts <= 100):10.1%}"
                f"  {np.median(counts):6.0f}  {np.median(minutes):7.0f}  {named.mean():13.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
