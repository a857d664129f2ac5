"""Who was given which variant, and how each of them did at a task from then on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from darwin_site.errors import NotFound
from mutations.observations.queries import funnels
from mutations.observations.queries.selection import SelectedRows
from mutations.observations.rules.attempts import IDLE_MS
from mutations.observations.rules.columns import Coded
from mutations.observations.rules.events import DAY_MS
from mutations.observations.rules.exposures import CHANGE, CONTROL, EXPOSED, Exposed, label
from mutations.observations.rules.privacy import clean_value
from mutations.observations.rules.properties import (
    DEFAULT_PROPERTIES,
    UNKNOWN,
    VIEWPORT,
    VISITOR,
    as_listed,
    key_of,
)
from mutations.observations.store import files, owners, shards
from mutations.observations.store.engine import Engine
from mutations.targets.models import Target

if TYPE_CHECKING:
    from pyarrow import Table

LATELY_DAYS = 14
MAX_GUARDED_TASKS = 20
SEGMENTS = (VIEWPORT, VISITOR, "browser", "channel", "country")
"""Besides the properties that the study lists."""

_LISTED = 12
_OTHER_WORDS = {"control": CONTROL, "off": CONTROL, "treatment": CHANGE, "on": CHANGE}
_IS_ERROR = """
    type IN ('script_error', 'request_failed', 'interaction_signal', 'page_view') AND details <> ''
    AND CASE type
        WHEN 'script_error' THEN true
        WHEN 'interaction_signal' THEN (nullif(details, '') ->> 'signal') = 'error_click'
        ELSE (nullif(details, '') ->> 'status')::INTEGER NOT BETWEEN 1 AND 499
            AND (nullif(details, '') ->> 'thirdParty') IS DISTINCT FROM 'true'
    END
"""
_ATTEMPT = "person_key, task, began_ms, duration_ms, closes_ms, outcome, value::DOUBLE AS value"


@dataclass(frozen=True)
class Variants:
    people: dict[str, int]
    """The commonest first."""
    other_names: dict[str, str]

    def __str__(self) -> str:
        return ", ".join(list(self.people)[:_LISTED]) + ", …" * (len(self.people) > _LISTED)

    def named(self, given: str, flag: str, *, or_absent: bool = False) -> str:
        """As somebody typed it. An arm that was intended may have nobody in it."""
        known = self.other_names | {name: name for name in self.people}
        typed = [given, clean_value(given), label(given), _OTHER_WORDS.get(given.lower(), "")]
        loosely = {name.casefold(): variant for name, variant in known.items()}
        for name in typed:
            if variant := known.get(name) or loosely.get(name.casefold()):
                return variant
        if or_absent and len(self.people) == 1:
            return label(given)
        raise NotFound(
            "unknown_variant", f"Nobody has {given[:80]!r} for {flag[:80]}. Its values are: {self}."
        )


class Exposures:
    """First say to what people were exposed, and then ask for the `people`."""

    def __init__(self, target: Target, rows: SelectedRows, task: str) -> None:
        self._target, self._rows, self._task = target, rows, task
        self.window_ms = funnels.definition(rows, task).window_ms or 0
        self._until = rows.now_ms
        self._divided_by = ""

    def require_task(self) -> None:
        funnels.funnel(self._rows, self._task)

    def to_flag(self, flag: str, since: int, until: int) -> None:
        names = self._engine.bind([flag.lower(), label(flag).lower()])
        self._record(
            f"""
            SELECT person_key, occurred_ms, details ->> 'variant' AS other_name,
                coalesce(  -- A variant that is renamed stays one.
                    arg_max(details ->> 'variantName', occurred_ms) OVER (PARTITION BY other_name),
                    other_name
                ) AS variant
            FROM exposures WHERE lower(details ->> 'flag') IN {names}
                OR lower(details ->> 'flagName') IN {names}
            """,
            *(since, until),
        )

    def to_flag_or_property(self, name: str, since: int, until: int) -> Variants:
        """PostHog's name for a flag's property, `$feature/KEY`, stands for the flag too."""
        self.to_flag(name.removeprefix("properties.").removeprefix("$feature/"), since, until)
        if (seen := self._variants()).people:
            return seen
        keys = {key_of(one) for one in (name, *as_listed([name]), f"feature {name}")}
        kept = self._rows.definitions.properties
        if found := next((one for one in kept if key_of(one) in keys), None):
            self._divided_by, path = found, self._engine.bind(f"/{found}")
            self._record(
                f"""
                SELECT person_key, occurred_ms, variant, NULL::VARCHAR AS other_name
                FROM people_events JOIN (
                    SELECT properties, nullif(properties, '') ->> {path} AS variant
                    FROM (SELECT DISTINCT properties FROM events)
                ) USING (properties) WHERE variant IS NOT NULL
                """,
                *(since, until),
            )
            if (seen := self._variants()).people:
                return seen
        flags = self._engine.column(
            "SELECT coalesce(details ->> 'flagName', details ->> 'flag') FROM exposures "
            f"GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {_LISTED}"
        )
        listed = [one for one in kept if one not in DEFAULT_PROPERTIES]
        raise NotFound(
            "no_exposures",
            f"No event gives a flag or a property {name[:80]!r}. The flags seen are: "
            f"{', '.join(flags) or 'none'}. The properties listed are: "
            f"{', '.join(listed) or 'none'}. To keep another, list it under Setup, or import "
            "with --keep.",
        )

    def lately(self) -> tuple[Exposed, float]:
        """As if the last two weeks had been an experiment, and how many a day reached the task."""
        self._record(
            "SELECT person_key, started_ms AS occurred_ms, '' AS variant, NULL AS other_name "
            "FROM summary",
            *(self._lately[0] - self.window_ms, self._until),
        )
        return self.people([""]), self.daily_people()

    def daily_people(self) -> float:
        """Different people who reach the task."""
        since, until = self._lately
        [people] = self._engine.one(
            "SELECT count(DISTINCT person_key) FROM summary WHERE task = ? AND began_ms >= ?",
            *(self._task, since),
        )
        return float(people / max(1, (until - since) / DAY_MS))

    def people(self, variants: Sequence[str]) -> Exposed:
        engine = self._engine
        engine.run(
            """
            CREATE OR REPLACE TEMP TABLE exposed AS
            SELECT person_key, min(list_position($1, variant)) - 1 AS arm,
                min(occurred_ms) AS exposed_ms, count(DISTINCT variant) > 1 AS is_in_both
            FROM given WHERE variant IN $1 GROUP BY person_key
            """,
            list(variants),
        )
        [in_both] = engine.one("DELETE FROM exposed WHERE is_in_both")
        self._find_attempts()
        table = engine.table(self._one_row_each())

        def column(name: str) -> np.ndarray:
            found: np.ndarray = table[name].to_numpy()
            return found

        history = [column(name) for name in table.column_names if name.startswith("history_")]
        return Exposed(
            variant=column("arm"),
            exposed_ms=column("exposed_ms"),
            reached_ms=column("reached_ms"),
            is_settled=column("is_settled"),
            completed=column("completed"),
            value=column("value"),
            history=np.column_stack(history),
            has_had_time=column("exposed_ms") < self._rows.now_ms - IDLE_MS,
            met_error=column("met_error"),
            tasks=self._guarded(column("person_key")),
            properties={name: _coded(table, self._rows.column_of(name)) for name in self._segments},
            in_both_arms=in_both,
        )

    @cached_property
    def _engine(self) -> Engine:
        engine, rows = files.open_events(self._target), self._rows
        source = engine.bind(rows.selection.source)
        events = owners.events_by_person(engine, rows.folder)
        engine.run(f"CREATE TEMP VIEW people_events AS FROM {events} WHERE source = {source}")
        engine.run(
            "CREATE TEMP VIEW exposures AS SELECT person_key, occurred_ms, "
            f"nullif(details, '') AS details FROM people_events WHERE type = '{EXPOSED}'"
        )
        summary = engine.files(shards.row_files(rows.folder))
        engine.run(f"CREATE TEMP VIEW summary AS FROM {summary} WHERE apart_lines IS NULL")
        return engine

    @cached_property
    def _lately(self) -> tuple[int, int]:
        first, last = self._engine.one(
            "SELECT coalesce(min(started_ms), 0), coalesce(max(last_ms), 0) FROM summary"
        )
        return max(first, last - LATELY_DAYS * DAY_MS), last

    @property
    def _segments(self) -> list[str]:
        listed = (
            one for one in self._rows.properties if one not in (VIEWPORT, *DEFAULT_PROPERTIES)
        )
        return [name for name in (*SEGMENTS, *listed) if name != self._divided_by]

    def _record(self, exposures: str, since: int, until: int) -> None:
        self._until = until
        self._engine.run(
            "CREATE OR REPLACE TEMP TABLE given AS SELECT person_key, variant, other_name, "
            f"min(occurred_ms) AS occurred_ms FROM ({exposures}) "
            f"WHERE occurred_ms BETWEEN {since:d} AND {until:d} GROUP BY ALL"
        )

    def _variants(self) -> Variants:
        engine = self._engine
        return Variants(
            engine.mapping("SELECT variant, count(*) FROM given GROUP BY 1 ORDER BY 2 DESC, 1"),
            engine.mapping("SELECT DISTINCT other_name, variant FROM given WHERE other_name <> ''"),
        )

    def _find_attempts(self) -> None:
        """Make `attempts`, and `tried` with a row for each person and task that they reached.

        An attempt that is under way at the exposure counts, as a page often asks for its flag just
        after it has started the task.
        """
        engine, rows = self._engine, self._rows
        windowed = engine.bind(["", *(one.id for one in rows.definitions.tasks if one.window_ms)])
        timed = f"""
            SELECT {_ATTEMPT}, exposed_ms,
                CASE WHEN outcome IS NOT NULL THEN began_ms + duration_ms
                    WHEN task IN {windowed} THEN closes_ms
                    ELSE began_ms + duration_ms + {IDLE_MS} END AS ended_ms,
                ended_ms < exposed_ms AS is_past
            FROM {{}} JOIN exposed USING (person_key)
            WHERE task <> '' AND began_ms <= {self._until:d}
        """
        engine.run(f"CREATE OR REPLACE TEMP TABLE attempts AS {timed.format('summary')}")
        if self.window_ms:
            # A summary has only the first window of each person, and theirs must open again.
            again = f"""(
                SELECT people_events.*, false AS incomplete FROM people_events JOIN (
                    SELECT person_key, greatest(ended_ms + 1, exposed_ms - {IDLE_MS}) AS since
                    FROM attempts WHERE is_past AND task = {engine.bind(self._task)}
                ) USING (person_key) WHERE occurred_ms >= since
            )"""
            only = {"tasks": (funnels.definition(rows, self._task),)}
            with shards.apart(engine, again, rows.definitions.model_copy(update=only)) as later:
                engine.run(
                    f"INSERT INTO attempts {timed.format(later)} "
                    "AND apart_lines IS NULL AND task = ?",
                    self._task,
                )
        engine.run(
            f"""
            CREATE OR REPLACE TEMP TABLE tried AS
            SELECT person_key, task, min(began_ms) AS began_ms, any_value(reached_ms) AS reached_ms,
                bool_or(outcome = 'success') IS true AS completed, coalesce(sum(value), 0) AS value,
                bool_or(outcome IS NULL AND closes_ms > {rows.now_ms:d}) AS is_open
            FROM (
                SELECT *, greatest(exposed_ms, min(began_ms) OVER (PARTITION BY person_key, task))
                    AS reached_ms
                FROM attempts WHERE NOT is_past
            ) WHERE began_ms <= reached_ms + {IDLE_MS} GROUP BY ALL
            """
        )

    def _one_row_each(self) -> str:
        engine, rows = self._engine, self._rows
        task, horizons = engine.bind(self._task), rows.horizons()
        segments = ", ".join(
            f"arg_min({column}, started_ms) FILTER (last_ms >= exposed_ms - {IDLE_MS}) AS {column}"
            for column in map(rows.column_of, self._segments)
        )
        return f"""
            WITH before AS (
                SELECT person_key, count(*) AS tries, count_if(outcome = 'success') AS wins,
                    avg(coalesce(value, 0)) AS worth
                FROM attempts WHERE is_past AND task = {task} GROUP BY ALL
            ), visits AS (
                SELECT person_key, count(*) FILTER (last_ms < exposed_ms - {IDLE_MS}) AS earlier,
                    {segments}
                FROM summary JOIN exposed USING (person_key) WHERE task = '' GROUP BY person_key
            ), erred AS (
                SELECT person_key, max(occurred_ms) AS error_ms FROM people_events
                WHERE {_IS_ERROR} AND occurred_ms <= {self._until:d} GROUP BY ALL
            )
            SELECT person_key, arm, exposed_ms, coalesce(reached_ms, -1) AS reached_ms,
                (began_ms < {horizons.get(self._task, horizons[""]):d}
                    AND (completed OR NOT is_open)) IS true AS is_settled,
                completed IS true AS completed, coalesce(value, 0) AS value,
                (error_ms >= exposed_ms) IS true AS met_error,
                (tries > 0) IS true AS history_tried, ln(1 + coalesce(tries, 0)) AS history_tries,
                coalesce(wins::DOUBLE / tries, 0) AS history_rate,
                CASE WHEN worth > 0 THEN least(worth, (
                    SELECT quantile_disc(worth, 0.99) FROM before WHERE worth > 0
                )) ELSE 0 END AS history_worth,
                ln(1 + coalesce(earlier, 0)) AS history_visits,
                ({VIEWPORT} = 'mobile') IS true AS history_mobile,
                visits.* EXCLUDE (person_key, earlier)
            FROM exposed LEFT JOIN (FROM tried WHERE task = {task}) USING (person_key)
            LEFT JOIN before USING (person_key) LEFT JOIN visits USING (person_key)
            LEFT JOIN erred USING (person_key)
            ORDER BY exposed_ms, person_key
        """

    def _guarded(self, people: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Harm cannot wait for a window of days, so these go by what has happened so far."""
        engine, bind, found = self._engine, self._engine.bind, {}
        had_time = f"FROM tried WHERE reached_ms < {self._rows.now_ms - IDLE_MS:d}"
        for task in engine.column(
            f"SELECT task {had_time} GROUP BY 1 ORDER BY task <> ?, count(*) DESC, task LIMIT ?",
            *(self._task, MAX_GUARDED_TASKS),
        ):
            own = engine.table(f"SELECT person_key, completed {had_time} AND task = {bind(task)}")
            keys, completed = (one.to_numpy() for one in own.columns)
            found[task] = np.isin(people, keys), np.isin(people, keys[completed])
        return found


def _coded(table: "Table", name: str) -> Coded[str]:
    coded = table[name].fill_null(UNKNOWN).combine_chunks().dictionary_encode()
    return Coded(coded.indices.to_numpy(), coded.dictionary.to_numpy(zero_copy_only=False))
