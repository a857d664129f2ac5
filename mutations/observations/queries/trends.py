"""What the workspace shows beyond the evidence: counts over time, and the paths through a task."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple, Self

from mutations.observations.queries.lists import rows_counted_as
from mutations.observations.queries.segments import SegmentPlace, at_place, in_segment, place_of
from mutations.observations.queries.selection import SelectedRows
from mutations.observations.queries.signals import STANDS
from mutations.observations.rules.catalogue import OF_ONE_TASK, kin
from mutations.observations.rules.events import date_of
from mutations.observations.rules.evidence import Signal
from mutations.observations.rules.properties import OTHERS, UNKNOWN
from mutations.observations.store.layout import finding_in, has_finding, lines_of

MAX_BARS = 60
STRAY_AFTER_DAYS = 365
MAX_STRAY_SHARE = 0.1
FEW_GROUPS = 8
MANY_GROUPS = 100
GROUPS_OF_A_PATH = 5
MAX_PATHS = 8
SUCCESSFUL_PATHS = 3
MAX_PATH_LENGTH = 12
PATH = f"routes[:{MAX_PATH_LENGTH + 1}]"
PATH_ID = f"sha256(array_to_string({PATH}, ' '))[:12]"

_Counts = dict[int | None, tuple[int, int]]
"""A total and its part, for each bar or path. None has what belongs to none of them."""


class Breakdown(NamedTuple):
    """A property, and how many of its values are shown before the rest become one group."""

    by: str
    limit: int = FEW_GROUPS

    @classmethod
    def asked_in(cls, query: Mapping[str, Any]) -> Self | None:
        by = query.get("by")
        return cls(by, MANY_GROUPS if query.get("more") else FEW_GROUPS) if by else None


class TaskPath(NamedTuple):
    id: str
    routes: list[str]
    """In the order first reached. One more than `MAX_PATH_LENGTH` means that it went on."""
    attempts: int
    successes: int
    groups: Sequence[tuple[str, int, int]] = ()
    """In a breakdown: a value, its attempts on this path, and its attempts on any."""


class Point(NamedTuple):
    since: date
    until: date
    total: int
    part: int


class GroupSeries(NamedTuple):
    key: str
    total: int
    part: int
    points: list[Point]


class Trend(NamedTuple):
    points: list[Point]
    days_per_bar: int
    groups: Sequence[GroupSeries] = ()
    """In a breakdown, the same for each value, the largest first."""


def shows(rows: SelectedRows, signal: Signal) -> str:
    """The condition that a row shows the signal."""
    if signal.segment:
        return f"({_faces(rows, signal)} AND {in_segment(rows, signal.segment)})"
    return f"(task = {rows.engine.bind(signal.task or '')} AND {_finds(rows, signal.rule, signal)})"


def shows_like(rows: SelectedRows, signal: Signal) -> str:
    """The condition that a row shows the same problem, in any task and by any kindred rule."""
    if signal.rule in OF_ONE_TASK:
        return shows(rows, signal)
    return f"({' OR '.join(_finds(rows, rule, signal) for rule in kin(signal))})"


def _finds(rows: SelectedRows, name: str, place: Signal) -> str:
    ids = rows_counted_as(rows.first_rows, place.route, place.target or "")
    rule, route, controls = map(rows.engine.bind, (name, place.route, ids))
    is_alone = len(ids) == 1  # and then the text of the findings answers, which is much quicker
    begins = has_finding(rule, route, *[f"{controls}[1]"] * is_alone)
    findings = f"[{finding_in('line')} FOR line IN {lines_of('finding_lines')}]"
    return f"""(CASE
        WHEN NOT {begins} THEN false WHEN finished AND {is_alone} THEN true
        ELSE len([1 FOR finding IN {findings} IF finding.rule = {rule}
            AND finding.route = {route} AND finding.control IN {controls} AND {STANDS}]) > 0
    END)"""


def _faces(rows: SelectedRows, signal: Signal) -> str:
    """The condition that a row counts in rates, and came to where it could show the signal."""
    place = place_of(signal) if signal.segment else SegmentPlace(route=signal.route)
    reached, _ = at_place(rows, place)
    return f"rated AND task = {rows.engine.bind(signal.task or '')} AND {reached}"


def of_sessions(rows: SelectedRows, breakdown: Breakdown | None = None) -> Trend:
    """Sessions, and those that met some friction."""
    return _series(rows, "task = ''", "troubled", breakdown)


def of_task(rows: SelectedRows, task: str, breakdown: Breakdown | None = None) -> Trend:
    """Rated attempts, and their successes."""
    attempts = f"rated AND task = {rows.engine.bind(task)}"
    return _series(rows, attempts, "standing = 'success'", breakdown)


def of_signal(rows: SelectedRows, signal: Signal, breakdown: Breakdown | None = None) -> Trend:
    """What faced the signal, and what showed it. For a segment, its attempts and successes."""
    if signal.segment:
        return _series(rows, shows(rows, signal), "standing = 'success'", breakdown)
    return _series(rows, _faces(rows, signal), shows(rows, signal), breakdown)


def paths(rows: SelectedRows, task: str, breakdown: Breakdown | None = None) -> list[TaskPath]:
    """The most travelled, by rated attempts.

    Successes take more varied paths than quitting does, so some places are theirs.
    """
    found = rows.rated.rows(
        f"""
        SELECT {PATH_ID}, routes, attempts, successes FROM (
            SELECT *, successes > 0 AND row_number() OVER (
                PARTITION BY successes > 0 ORDER BY attempts DESC, routes
            ) <= {SUCCESSFUL_PATHS} AS has_a_place FROM (
                SELECT {PATH} AS routes, count(*) AS attempts,
                    count(*) FILTER (standing = 'success') AS successes
                FROM selected WHERE rated AND task = ? GROUP BY 1
            ) ORDER BY has_a_place DESC, attempts DESC, routes LIMIT {MAX_PATHS}
        ) ORDER BY attempts DESC, routes
        """,
        task,
    )
    travelled = [TaskPath(*row) for row in found]
    return _by_group(rows, task, travelled, breakdown) if breakdown and found else travelled


def path_named(rows: SelectedRows, task: str, path_id: str) -> TaskPath | None:
    return next((path for path in paths(rows, task) if path.id == path_id), None)


def _by_group(
    rows: SelectedRows, task: str, travelled: list[TaskPath], breakdown: Breakdown
) -> list[TaskPath]:
    engine = rows.rated
    attempts = f"rated AND task = {engine.bind(task)}"
    listed = engine.bind([path.routes for path in travelled])
    place = f"list_position({listed}, {PATH})"
    groups = _counted(rows, attempts, "true", place, breakdown._replace(limit=GROUPS_OF_A_PATH))
    sizes = {key: sum(count for count, _ in places.values()) for key, places in groups.items()}
    return [
        path._replace(groups=[(key, on[n][0], sizes[key]) for key, on in groups.items() if n in on])
        for n, path in enumerate(travelled, 1)
    ]


def _series(rows: SelectedRows, total: str, part: str, breakdown: Breakdown | None) -> Trend:
    """Every series of a selection has the same bars, which its sessions decide."""
    sessions = rows.engine.mapping("SELECT day, count(*) FROM narrowed WHERE task = '' GROUP BY 1")
    days = _charted(sessions) if sessions else [0]
    first, last = days[0], days[-1]
    span = last - first + 1
    step = 1 if span <= MAX_BARS else 7 * ceil(span / (7 * MAX_BARS))
    bar = f"CASE WHEN day BETWEEN {first} AND {last} THEN day - (day - {first}) % {step} END"
    groups = _counted(rows, total, part, bar, breakdown)

    def points(*among: _Counts) -> list[Point]:
        return [
            Point(
                *(date_of(day), date_of(min(day + step - 1, last))),
                *_summed([bars[day] for bars in among if day in bars]),
            )
            for day in range(first, last + 1, step)
        ]

    each = (
        GroupSeries(key, *_summed([*bars.values()]), points(bars)) for key, bars in groups.items()
    )
    return Trend(points(*groups.values()), step, list(each) if breakdown else ())


def _counted(
    rows: SelectedRows, total: str, part: str, place: str, breakdown: Breakdown | None
) -> dict[str, _Counts]:
    """By a property's value, the largest first. Without a breakdown all rows have one value."""
    key = f"coalesce({rows.column_of(breakdown.by)}, '{UNKNOWN}')" if breakdown else "''"
    groups: dict[str, _Counts] = defaultdict(dict)
    for name, at, count, within in rows.rated.rows(
        f"""
        WITH counted AS (
            SELECT {key} AS key, {place} AS place, count(*) AS n, count(*) FILTER ({part}) AS part
            FROM selected WHERE {total} GROUP BY 1, 2
        ), largest AS (SELECT key FROM counted GROUP BY key ORDER BY sum(n) DESC, key LIMIT ?)
        SELECT CASE WHEN key IN (FROM largest) THEN key ELSE '{OTHERS}' END AS name, place,
            sum(n), sum(part)
        FROM counted GROUP BY name, place
        ORDER BY name = '{OTHERS}', sum(sum(n)) OVER (PARTITION BY name) DESC, name
        """,
        breakdown.limit if breakdown else 1,
    ):
        groups[name][at] = count, within
    return groups


def _summed(counts: Sequence[tuple[int, int]]) -> tuple[int, int]:
    return sum(total for total, _ in counts), sum(part for _, part in counts)


def _charted(sessions: Mapping[int, int]) -> list[int]:
    """The days to draw. A few sessions from a wrong clock would squeeze the rest into one bar."""
    days = sorted(sessions)
    gaps = [n for n, (a, b) in enumerate(pairwise(days), 1) if b - a > STRAY_AFTER_DAYS]
    runs = (days[start:end] for start, end in pairwise([0, *gaps, len(days)]))
    sizes = [(sum(sessions[day] for day in run), run) for run in runs]
    least = MAX_STRAY_SHARE * max(size for size, _ in sizes)
    return [day for size, run in sizes if size > least for day in run]
