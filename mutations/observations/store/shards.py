"""Turning events into summary rows, in shards that any worker can take. No database takes part.

A folder holds the work. `plan` keeps the rows of the people who have not changed, and divides the
others' events by person. `work` then summarises shard after shard.
"""

import fcntl
import gc
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from math import ceil
from pathlib import Path
from sys import intern
from tempfile import TemporaryDirectory

from pydantic_core import from_json

from mutations.observations.rules.events import Event
from mutations.observations.rules.summaries import Definitions
from mutations.observations.store.engine import Engine, Row
from mutations.observations.store.owners import Changes, events_of
from mutations.observations.store.sealing import Progress

EVENTS_IN_A_SHARD = 2_000_000
_SHARDS_AT_ONCE = 50
"""Each that is being written holds buffers in memory."""
_FEW_ROWS = 50_000
"""Files with fewer are merged, or every refresh would leave one more."""
EVENT_FIELDS = """
    sequence, occurred_ms, attempt, participant, concat_ws(
        chr(10), version, type, control, task, viewport, details, properties,
        coalesce(value::TEXT, ''), route
    ) AS alike
"""
"""Each cell is dear to copy and fetch, so those that repeat go as one text, which is split once."""
IN_ORDER = "sequence, occurred_ms, id"


def row_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("rows-*.parquet"))


def plan(engine: Engine, folder: Path, definitions: Definitions, changes: Changes | None) -> int:
    """Call it after `assign_owners`. Gives the number of shards that are left for `work`."""
    from mutations.observations.store import rows  # NumPy is slow to load

    folder.mkdir(parents=True, exist_ok=True)
    owners = changes.owners if changes else "owners"
    if changes and changes.previous:
        _keep_rows(engine, changes, row_files(changes.previous))
    [size] = engine.one(f"SELECT coalesce(sum(events), 0) FROM {owners}")
    shards: int = ceil(size / EVENTS_IN_A_SHARD)
    events = events_of(engine, owners)
    if shards <= 1:
        _summarise(engine, events, definitions, folder / "rows-0.parquet")
        return 0
    events = f"(SELECT {', '.join(rows.READ)}, hash(person) % {shards} AS shard FROM {events})"
    for first in range(0, shards, _SHARDS_AT_ONCE):
        some = f"FROM {events} WHERE shard >= {first} AND shard < {first + _SHARDS_AT_ONCE}"
        engine.write(some, folder / "shards", ", PARTITION_BY shard, APPEND")
    return shards


def work(
    folder: Path, definitions: Definitions, *, finish: bool, progress: Progress | None = None
) -> None:
    """Summarise the shards that nobody has taken. To `finish`, then wait for the others."""
    shards = {
        shard: folder / f"rows-{shard.name.removeprefix('shard=')}.parquet"
        for shard in sorted(folder.glob("shards/shard=*"))
    }
    for waits in (False, True) if finish else (False,):
        for shard, rows in shards.items():
            with _taking(shard, waits) as is_taken:
                if is_taken and not rows.exists():
                    if progress:
                        progress(sum(map(Path.exists, shards.values())), len(shards) + 1)
                    engine = Engine()
                    _summarise(engine, engine.files(shard.glob("*.parquet")), definitions, rows)
    if finish and shards:
        shutil.rmtree(folder / "shards")


@contextmanager
def apart(engine: Engine, events: str, definitions: Definitions) -> Iterator[str]:
    """SQL for the rows of only these events, as if their people had done nothing else."""
    [size] = engine.one(f"SELECT count(*) FROM {events}")
    shards = max(1, ceil(size / EVENTS_IN_A_SHARD))
    with TemporaryDirectory() as name:
        for shard in range(shards):
            some = f"(FROM {events} WHERE hash(person) % {shards} = {shard})"
            _summarise(engine, some, definitions, Path(name, f"rows-{shard}.parquet"))
        yield engine.files(row_files(Path(name)))


def as_events(rows: Iterable[Row]) -> list[Event]:
    """From `EVENT_FIELDS`. Once they are in order, events need no id."""
    new = tuple.__new__  # A named tuple's own constructor takes three times as long.
    return [
        new(Event, (sequence, at, "") + what + (attempt, participant) + rest)  # noqa: RUF005
        for sequence, at, attempt, participant, alike in rows
        for _, what, rest in [_split(alike)]
    ]


def _keep_rows(engine: Engine, changes: Changes, paths: list[Path]) -> None:
    """A file in which nobody has changed is not even copied."""
    small = []
    for number, (name, size, is_touched) in enumerate(
        engine.rows(
            "SELECT filename, count(*), bool_or(person_key IN (FROM changed)) "
            f"FROM {engine.files(paths, ', filename = true')} GROUP BY ALL ORDER BY ALL"
        )
    ):
        kept = changes.folder / f"rows-kept-{number}.parquet"
        if size < _FEW_ROWS:
            small.append(Path(name))
        elif is_touched:
            engine.write(changes.unchanged(engine, [Path(name)]), kept)
        else:
            try:
                kept.hardlink_to(name)
            except OSError:  # Some volumes have no links.
                shutil.copyfile(name, kept)
    if small:
        merged = f"{changes.unchanged(engine, small)} ORDER BY task"
        engine.write(merged, changes.folder / "rows-kept.parquet")


def _summarise(engine: Engine, events: str, definitions: Definitions, path: Path) -> None:
    from mutations.observations.store import rows  # NumPy is slow to load

    with _collector_paused():
        rows.write(engine, events, definitions, path)


@lru_cache(maxsize=8_192)
def _split(text: str) -> tuple[str, Row, Row]:
    """Events that are alike share their details, which nothing may change."""
    version, kind, control, task, viewport, details, properties, value, route = text.split("\n", 8)
    own, worth = from_json(details) if details else {}, float(value) if value else None
    return version, (intern(kind), route, control, task), (viewport, own, properties, worth)


@contextmanager
def _taking(shard: Path, waits: bool) -> Iterator[bool]:
    """The lock ends with its holder, so the shard of a lost worker is free again."""
    try:
        lock = (shard / "lock").open("w")
    except FileNotFoundError:  # The summary has been finished, or dropped.
        yield False
        return
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
        except BlockingIOError:
            yield False
        else:
            yield True


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A pass makes millions of small objects. Searching them for cycles took a quarter of it."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()
