"""Recent attempts as columns, for rules that follow a rate from one attempt to the next."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from mutations.observations.queries.lists import rows_counted_as
from mutations.observations.queries.selection import SelectedRows
from mutations.observations.queries.signals import STANDS
from mutations.observations.rules import rates
from mutations.observations.rules.attempts import IDLE_MS
from mutations.observations.rules.events import DAY_MS
from mutations.observations.rules.evidence import Signal
from mutations.observations.rules.windows import HOUR_MS
from mutations.observations.store.layout import finding_in, lines_of

MAX_SIGNALS = 60
IN_A_STRETCH = 300
"""Of one version. Beyond so many, a rate's drift outweighs its chance."""
_ALIKE = "finding_lines, finished, is_open"


def usual_delay(rows: SelectedRows, task: str) -> int:
    """Within which most of a task's successes come. Whole hours, so that it seldom moves."""
    [delay] = rows.engine.one(
        f"SELECT quantile_disc(duration_ms, {rates.USUAL_DELAY}) FROM timed "
        "WHERE task = ? AND outcome = 'success'",
        task,
    )
    return -(-max(IDLE_MS, int(delay or 0)) // HOUR_MS) * HOUR_MS


def has_live_sessions(rows: SelectedRows) -> bool:
    return bool(rows.engine.rows("SELECT 1 FROM narrowed WHERE NOT imported LIMIT 1"))


def first_of_each_day(
    rows: SelectedRows, task: str, signals: Sequence[Signal], since_ms: int, within_ms: int | None
) -> dict[str, Any]:
    """Each person's first attempt on each day and version, in order. Empty if there is none.

    Where there are many, people are drawn by lot, and the older the stretch, the longer it is.
    With `within_ms` an attempt is decided at that age, and not when its window closes.
    `met` has a bit for each of the task's `signals` that an attempt shows, and `came` for each
    whose route it reached.
    """
    engine, now = rows.engine, rows.now_ms - (within_ms or 0)
    succeeded, finished = "standing = 'success'", "finished"
    if within_ms:
        succeeded, finished = f"{succeeded} AND duration_ms <= {within_ms:d}", "true"
    places, on_route = [], Counter[str]()
    for n, one in enumerate(signals[:MAX_SIGNALS]):
        controls = rows_counted_as(rows.first_rows, one.route, one.target or "")
        places += [(1 << n, one.rule, one.route, control) for control in controls]
        on_route[one.route] += 1 << n
    came = " + ".join(
        f"if(list_contains(routes, {engine.bind(route)}), {bits}, 0)::BIGINT"
        for route, bits in on_route.items()
    )
    names = dict.fromkeys(("rule", "route", "control"), "VARCHAR")
    engine.load("places", {"bit": "BIGINT"} | names, places)
    stretch = f"""began_ms - began_ms % CASE
        WHEN began_ms > {now - 2 * HOUR_MS:d} THEN {HOUR_MS // 12}
        WHEN began_ms > {now - 2 * DAY_MS:d} THEN {HOUR_MS} ELSE {6 * HOUR_MS} END"""
    table = engine.table(
        f"""
        WITH drawn AS MATERIALIZED (
            SELECT began_ms, last_ms, duration_ms, person_key, version, imported, finished,
                standing, is_open, stage, last_route, finding_lines, {came or 0} AS came
            FROM (
                FROM timed WHERE task = {engine.bind(task)} AND standing <> 'unknown'
                    AND began_ms BETWEEN {since_ms:d} AND {now:d}
                QUALIFY row_number() OVER (
                    PARTITION BY person_key, version, began_ms // {DAY_MS} ORDER BY began_ms, number
                ) = 1
            )
            QUALIFY row_number() OVER (
                PARTITION BY version, {stretch} ORDER BY hash(person_key, began_ms)
            ) <= {IN_A_STRETCH}
        ), findings AS (  -- Many attempts have the same, which are then read once.
            SELECT {_ALIKE}, {finding_in("line")} AS finding FROM (
                SELECT *, unnest({lines_of("finding_lines")}) AS line
                FROM (SELECT DISTINCT {_ALIKE} FROM drawn)
            )
        ), shown AS (
            SELECT {_ALIKE}, bit_or(bit) AS met FROM findings JOIN places
                ON finding.rule = rule AND finding.route = route AND finding.control = control
            WHERE {STANDS} GROUP BY ALL
        )
        SELECT began_ms, last_ms, duration_ms, person_key AS person, version, imported,
            {finished} AS finished, {succeeded} AS succeeded, stage, last_route,
            coalesce(met, 0) AS met, came
        FROM drawn LEFT JOIN shown USING ({_ALIKE})
        ORDER BY began_ms, person_key, version
        """
    )
    return {name: table[name].to_numpy() for name in table.column_names} if len(table) else {}
