"""What storing, summarising and asking cost at tens of millions of events.

    uv run --with chdb python -m benchmarks.scale [--millions 10] [--home DIR] [--steps STEP...]

A simulated million is imported. DuckDB then copies it, with new ids, sessions, people and times,
into the store's bulk path: each copy is searched for duplicates, checked against the limits, sorted
and written, but not parsed or validated. The rest is what a job or a page does.

Each step runs in a process of its own, on a scratch SQLite database. ClickHouse counts the same
funnel from the same event files, with as many threads, and the counts must be equal.
"""

import argparse
import json
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any
from zlib import crc32

from django.conf import settings
from django.test import Client
from django.utils import timezone

from benchmarks import simulate_study
from benchmarks.checkouts import megabytes, size_of
from benchmarks.packs import apart
from benchmarks.servers import set_up_darwin

MILLION = 1_000_000
BROWSERS = ("Chrome", "Chrome", "Chrome", "Safari", "Safari", "Firefox", "Edge")
CLICKS = [control for _, control in simulate_study.PATHS["create-assigned-task"]]
WINDOW_MS = 30 * 86_400_000
"""Longer than anybody stays, since ClickHouse lets a window open at any start."""
FUNNEL = {
    "id": "assign",
    "start": {"target": CLICKS[0]},
    "steps": [{"target": control} for control in CLICKS[1:-1]],
    "success": {"target": CLICKS[-1]},
    "windowMs": WINDOW_MS,
}
COPIES_APART_MS = 6 * 3_600_000
STEPS = ["store", "summary", "pack", "pages", "funnel", "refresh"]

Counts = dict[str, list[int]]


@contextmanager
def reported(step: str) -> Iterator[None]:
    cpu, wall = time.process_time(), time.perf_counter()
    yield
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = megabytes(resource.getrusage(resource.RUSAGE_SELF))
    print(f"{step:<44} {cpu:7.2f} s of CPU {wall:8.2f} s on the clock {peak:6,} MB", flush=True)


def _target() -> Any:
    from mutations.targets.services import find_target

    return find_target("bench")


def _simulated(count: int, people_seed: int) -> Iterator[dict[str, Any]]:
    flags = [f"--participants={count}", f"--people-seed={people_seed}", "--start=2024-01-01"]
    events = simulate_study.simulate(simulate_study.parser().parse_args(["-", *flags]), Counter())
    for event in islice(events, count):
        browser = BROWSERS[crc32(event["participantId"].encode()) % len(BROWSERS)]
        yield event | {"properties": {**event.get("properties", {}), "browser": browser}}


def prepare() -> None:
    from darwin_site.access.actors import System
    from darwin_site.access.roles import Role
    from darwin_site.access.services import add_user
    from mutations.targets import services
    from mutations.targets.rules.study import parse_tasks

    target = services.add_target(System.COMMAND_LINE, "bench")
    tasks = parse_tasks(json.dumps([*simulate_study.tasks(), FUNNEL]))
    services.set_tasks(System.COMMAND_LINE, target, tasks)
    add_user(System.COMMAND_LINE, "operator", Role.OPERATOR)


def add_events(count: int, people_seed: int) -> None:
    from darwin_site.access.actors import System
    from mutations.observations.ingest.imports import import_events

    events = _simulated(count, people_seed)
    import_events(System.COMMAND_LINE, _target(), events, now=timezone.now())


def store_copies(copies: int) -> None:
    from mutations.observations.store import bulk, files

    target = _target()
    originals = [files.folder_of(target) / file.name for file in files.overlapping(target)]

    def copy(engine: Any, number: int) -> None:
        def renamed(column: str, digits: int) -> str:
            return f"right(lpad(lower(hex(hash({column}, {number}))), 16, '0'), {digits})"

        engine.run(
            f"""
            CREATE TEMP TABLE incoming AS SELECT '' AS file, 0 AS line,
                * EXCLUDE (received_ms, imported, coarse_routes, added_by) REPLACE (
                    uuid() AS id, 'J-' || {renamed("session", 16)} AS session,
                    'p' || {renamed("participant", 15)} AS participant,
                    CASE attempt WHEN '' THEN '' ELSE {renamed("attempt", 12)} END AS attempt,
                    occurred_ms + {number * COPIES_APART_MS} AS occurred_ms
                )
            FROM {engine.files(originals)}
            """
        )

    with reported(f"Making and storing {copies} million more"):
        for number in range(1, copies + 1):
            load = lambda engine, number=number: copy(engine, number)  # noqa: E731
            with bulk.storing(target, load, None, timezone.now()) as added:
                assert added.events == MILLION


def summarise(step: str) -> None:
    from mutations.observations.store import summaries

    target = _target()
    with reported(step):
        definitions = summaries.definitions_of(target.study)
        summaries.current(target, "synthetic", definitions, now=timezone.now())


def pack(events: int) -> None:
    from darwin_site.access.actors import System
    from mutations.observations.packs import build_pack

    with reported("A pack from it"):
        assert build_pack(System.COMMAND_LINE, _target(), now=timezone.now()).events == events


def pages() -> None:
    from darwin_site.access.models import User

    browser = Client(headers={"Host": "127.0.0.1"})
    browser.force_login(User.objects.get(username="operator"))
    for step, path in {
        "Frictions, in a new process": "frictions/",
        "Frictions under a new filter (Safari)": "frictions/?p.browser=Safari",
        "Frictions under a new filter (mobile)": "frictions/?viewport=mobile",
        "Frictions under a filter seen before": "frictions/?viewport=mobile",
        "The overview": "",
        "A task's page": f"tasks/{FUNNEL['id']}/",
        "Journeys": "journeys/",
    }.items():
        with reported(step):
            response = browser.get(f"/t/bench/observations/{path}")
        assert response.status_code == 200
        assert b"Summarising" not in response.content


def _repeated(count: Callable[[], Counts]) -> tuple[Counts, float]:
    """The counts, and the median CPU time of three rounds that follow the first."""
    counts, rounds = count(), []
    for _ in range(3):
        started = time.process_time()
        count()
        rounds.append(time.process_time() - started)
    return counts, median(rounds)


def darwin_funnel() -> tuple[Counts, float]:
    from mutations.observations.queries import funnels, reports
    from mutations.observations.queries.selection import Selection
    from mutations.observations.store import summaries

    def count() -> Counts:
        target = _target()
        summary = summaries.stored(target, "synthetic", summaries.definitions_of(target.study))
        rows = reports.rows_of(summary, Selection("synthetic"), timezone.now())
        return {one.key: one.reached for one in funnels.funnel(rows, FUNNEL["id"], "browser")}

    return _repeated(count)


def clickhouse_funnel() -> tuple[Counts, float]:
    import chdb

    from mutations.observations.store import files

    stages = ", ".join(f"control = '{control}'" for control in CLICKS)
    reached = ", ".join(f"countIf(stage > {stage})" for stage in range(len(CLICKS)))
    query = f"""
        SELECT JSONExtractString(known, 'browser') AS browser, {reached} FROM (
            SELECT any(properties) AS known,
                windowFunnel({WINDOW_MS})(toUInt64(assumeNotNull(occurred_ms)), {stages}) AS stage
            FROM file('{files.folder_of(_target())}/*.parquet')
            WHERE type = 'element_clicked' AND control IN {tuple(CLICKS)} GROUP BY participant
        ) GROUP BY browser SETTINGS max_threads = {settings.DARWIN_QUERY_THREADS}
    """

    def count() -> Counts:
        rows = json.loads(chdb.query(query, "JSONCompact").bytes())["data"]
        return {browser: list(map(int, counts)) for browser, *counts in rows}

    return _repeated(count)


def measure(home: Path, millions: int, steps: list[str]) -> None:
    set_up_darwin(home)
    if "store" in steps:
        prepare()
        apart(add_events, MILLION, 0)
        apart(store_copies, millions - 1)
    if "summary" in steps:
        apart(summarise, "The first summary")
    if "pack" in steps:
        apart(pack, millions * MILLION)
        print(f"{size_of(home) / (millions * MILLION):.1f} bytes an event, all told", flush=True)
    if "pages" in steps:
        apart(pages)
    if "funnel" in steps:
        ours, seconds = apart(darwin_funnel)
        print(f"A funnel by browser: {seconds:.3f} s of CPU", flush=True)
        theirs, peer = apart(clickhouse_funnel)
        assert ours == theirs, (ours, theirs)
        print(f"ClickHouse, with equal counts: {peer:.3f} s, {peer / seconds:.1f} times as long")
    if "refresh" in steps:
        apart(add_events, 1_000, 1)
        apart(summarise, "The next summary, after 1,000 more events")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=10)
    parser.add_argument("--home", type=Path, help="is kept, so that later steps can be run again")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure((options.home or Path(scratch)).resolve(), options.millions, options.steps)


if __name__ == "__main__":
    main()
