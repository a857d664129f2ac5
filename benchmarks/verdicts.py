"""How often the shipped rule gives each verdict on simulated studies whose truth is known.

    uv run python -m benchmarks.verdicts --pairs 200 --first-seed 10001

Each pair has its own application and its own people. Its events go through the real reader,
sessions and evidence, so a pair of 1,500 participants takes several seconds.
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from itertools import groupby

from benchmarks.simulate_study import Event
from mutations.genome.comparison import compare
from mutations.observations.evidence import Evidence
from tests.support.evidence import evidence_from, simulated_events

LOOKS = 10
FIRST_DAY = date(2024, 1, 1)


def events(seed: int, side: int, participants: int, **options: float) -> list[Event]:
    """Side 0 is one week, and side 1 the next version in the week after."""
    return simulated_events(
        participants=participants,
        app_seed=seed,
        people_seed=seed,
        app_version=f"{side + 1}.0.0",
        start=FIRST_DAY + timedelta(weeks=side),
        **options,
    )


@lru_cache(maxsize=8)
def cohort(seed: int, side: int, participants: int, **options: float) -> Evidence:
    return evidence_from(events(seed, side, participants, **options))


def verdict(baseline: Evidence, evolved: Evidence) -> str:
    numbers = compare(baseline, evolved).numbers
    return numbers.verdict if numbers else "inconclusive"


def fixed(count: int, participants: int) -> Callable[[int], str]:
    return lambda seed: verdict(
        cohort(seed, 0, participants), cohort(seed, 1, participants, fixed=count)
    )


def swapped(seed: int) -> str:
    return verdict(cohort(seed, 1, 400, fixed=3), cohort(seed, 0, 400))


def drifting(seed: int) -> str:
    return verdict(cohort(seed, 0, 1_500, drift=0.6), cohort(seed, 1, 1_500, drift=0.6))


def looked_at_repeatedly(seed: int) -> str:
    """Both sides grow by a tenth of their people at each look. The first verdict counts."""
    sides = [
        [list(own) for _, own in groupby(events(seed, side, 400), lambda e: e["participantId"])]
        for side in (0, 1)
    ]
    for look in range(1, LOOKS + 1):
        so_far = ([e for own in people[: 400 * look // LOOKS] for e in own] for people in sides)
        if (found := verdict(*map(evidence_from, so_far))) != "inconclusive":
            return found
    return "inconclusive"


def quitting_early(seed: int) -> str:
    rng = random.Random(seed)
    whole = events(seed, 1, 1_500)
    cut = {
        event["taskAttemptId"]
        for event in whole
        if "outcome" in event and (event["outcome"] == "abandoned" or rng.random() < 0.1)
    }
    kept, inside = [], False
    for event in whole:
        if not inside:
            kept.append(event)
        if event.get("taskAttemptId") in cut:
            inside = "outcome" not in event
    return verdict(cohort(seed, 0, 1_500), evidence_from(kept))


@dataclass(frozen=True)
class Row:
    case: str
    trial: Callable[[int], str]
    counted: tuple[str, ...]
    lowest: int = 0
    highest: int = 100

    def line(self, verdicts: Counter[str]) -> str:
        count, pairs = sum(verdicts[name] for name in self.counted), verdicts.total()
        goal = f"at least {self.lowest}%" if self.lowest else f"at most {self.highest}%"
        met = self.lowest * pairs <= 100 * count <= self.highest * pairs
        cells = (self.case, " or ".join(self.counted), goal, f"{count} of {pairs}")
        return f"| {' | '.join(cells)} | {'yes' if met else 'no'} |"


ANY = ("improved", "regressed")
ROWS = {
    "looks": Row("No change, 400, ten looks", looked_at_repeatedly, ANY, highest=5),
    "drift": Row("No change, 1,500, `--drift 0.6`", drifting, ANY, highest=5),
    "tiny": Row("`--fixed 3`, 3", fixed(3, 3), ANY, highest=0),
    "three": Row("`--fixed 3`, 400", fixed(3, 400), ("improved",), lowest=90),
    "one": Row("`--fixed 1`, 1,500", fixed(1, 1_500), ("improved",), lowest=65),
    "swapped": Row("`--fixed 3`, sides swapped, 400", swapped, ("regressed",), lowest=90),
    "quitting": Row("People quit early, 1,500", quitting_early, ("improved",), highest=0),
}


def main() -> None:
    cli = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    cli.add_argument("--pairs", type=int, default=200, help="for each row")
    cli.add_argument(
        "--first-seed", type=int, default=10_001, help="the method was chosen on seeds 1 to 100"
    )
    cli.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    options = cli.parse_args()
    verdicts: dict[str, Counter[str]] = {name: Counter() for name in options.rows}
    for seed in range(options.first_seed, options.first_seed + options.pairs):
        for name, seen in verdicts.items():
            seen[ROWS[name].trial(seed)] += 1
    print("| Case (participants a side) | Verdict | Goal | Pairs | Met |\n|---|---|---|---|---|")
    for name, seen in verdicts.items():
        print(ROWS[name].line(seen))


if __name__ == "__main__":
    main()
