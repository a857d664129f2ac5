"""Time pages, routes, MCP tools, scheduled work and commands, on two sizes of installation.

    uv run python -m benchmarks.timing [--seed 1] [--groups requests] [--only REGEX] [--keep FOLDER]

The large installation has ten times the small one's events, deployments, targets, people, changes,
comments, documents, jobs and audit entries. Pages are found by following links and from the list of
addresses. Times are CPU time, and each is also given as a multiple of its group's first row.
"""

import argparse
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path

from benchmarks.timing.costs import GROUPS, Cost, measure_installation

SCALES = (1, 10)
HEADINGS = ("small ms", "large ms", "first ms", "growth", "of bare", "queries")


def report(small: dict[tuple[str, str], Cost], large: dict[tuple[str, str], Cost]) -> None:
    for group, keys in groupby((key for key in large if key in small), lambda key: key[0]):
        bare, *others = keys
        print(f"\n{group:<58}", *(f"{heading:>9}" for heading in HEADINGS))
        for key in [bare, *sorted(others, key=lambda key: -large[key].seconds)]:
            one, ten = small[key], large[key]
            times = (f"{1_000 * s:9,.0f}" for s in (one.seconds, ten.seconds, ten.first_seconds))
            ratios = (f"{ten.seconds / base.seconds:9.1f}" for base in (one, large[bare]))
            queries = f"{one.queries:4} {ten.queries:4}" if ten.queries else ""
            print(f"{key[1][:58]:<58}", *times, *ratios, queries)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1, help="of the application and its visitors")
    parser.add_argument("--only", type=re.compile, default="", help="time what has such a name")
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="build once, and use again")
    parser.add_argument("--profile", type=Path, metavar="FOLDER", help="for cProfile's files")
    options = parser.parse_args()
    # Django can be set up only once, so each installation has a process of its own.
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(2, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        folder = (options.keep or Path(scratch)).resolve()
        runs = [pool.submit(measure_installation, folder / str(n), n, options) for n in SCALES]
        report(*(run.result() for run in runs))


if __name__ == "__main__":
    main()
