"""Which sessions and attempts a question is about, and which of them count in rates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from django.core.cache import cache

from darwin_site.errors import Refusal
from darwin_site.lib.hashing import digest
from mutations.observations.queries.lists import FirstRows
from mutations.observations.rules import rates
from mutations.observations.rules.attempts import IDLE_MS
from mutations.observations.rules.events import DAY_MS, date_of
from mutations.observations.rules.properties import UNKNOWN, VIEWPORT, key_of
from mutations.observations.rules.recency import first_recent_day
from mutations.observations.rules.summaries import Definitions
from mutations.observations.store.engine import Engine, Row
from mutations.observations.store.layout import lines_of
from mutations.observations.store.shards import row_files

VIEWPORTS = ("desktop", "tablet", "mobile")
PROPERTY_PREFIX = "p."
"""In an address, `p.browser=Safari` asks for that value."""
MAX_CONDITIONS = 10
MAX_VALUE = 200
LOT = "sha256(journey || ' ' || number)"
"""An order that is repeatable, and favours neither a person's first tries nor any day."""
_ROW_KEY = "session_key, version, number"

T = TypeVar("T")


@dataclass(frozen=True)
class Selection:
    """One class of events, narrowed. A session belongs to the UTC day on which it began."""

    source: str = "real_user"
    versions: tuple[str, ...] | None = None
    """None for all of them."""
    reused: tuple[str, ...] = ()
    reused_since_ms: int = 0
    """Of versions that were also deployed before a period, only sessions active since it began."""
    since: date | None = None
    until: date | None = None
    where: tuple[tuple[str, str], ...] = ()
    """Properties, and the value that each must have."""
    recent: bool = False
    """In place of dates: the last 14 days, as `rules.recency` counts them."""

    def narrowed_by(self, query: Mapping[str, Any]) -> Self:
        """By the parameters of an address."""
        since, until = (_date(name, query.get(name)) for name in ("since", "until"))
        if since and until and until < since:
            since, until = until, since
        if (viewport := query.get(VIEWPORT, "")) not in ("", *VIEWPORTS):
            raise Refusal("invalid_filter", f"The viewport is one of: {', '.join(VIEWPORTS)}.")
        named = (name for name in query if name.startswith(PROPERTY_PREFIX))
        where = {name.removeprefix(PROPERTY_PREFIX): query[name] for name in named}
        dated = replace(self, since=since, until=until, recent=self.recent and not (since or until))
        return dated.having({VIEWPORT: viewport, **where})

    def having(self, properties: Mapping[str, str]) -> Self:
        where = dict(self.where) | {name: value for name, value in properties.items() if value}
        if len(where) > MAX_CONDITIONS:
            raise Refusal("invalid_filter", f"Filter by up to {MAX_CONDITIONS} properties at once.")
        for text in (*where, *where.values()):
            if len(text) > MAX_VALUE or not text.isprintable():
                raise Refusal("invalid_filter", "A property or its value is too long, or not text.")
        return replace(self, where=tuple(sorted(where.items())))

    @property
    def viewport(self) -> str:
        return dict(self.where).get(VIEWPORT, "")

    @property
    def parameters(self) -> dict[str, str]:
        """What `narrowed_by` reads."""
        dates = {name: str(day) for name in ("since", "until") if (day := getattr(self, name))}
        return dates | {parameter_of(name): value for name, value in self.where}

    @property
    def whole(self) -> Self:
        return replace(self, since=None, until=None, where=(), recent=False)


class SelectedRows:
    """A summary's rows in a selection, as of a moment. Queries read the view `selected`.

    It has the columns of `SummaryRow`, with lists as `store.layout` writes them, and:

    - `routes` as a list, `day`, `is_open`, and an attempt's `standing`, and if it is `finished`;
    - `counted`, which is "rated" or the reason why not, and `rated`, for rows that are in rates;
    - `errors`: an attempt's validation errors within its person's cap, and whether `trimmed`.

    Rows are rated before they are narrowed, so that a day's page agrees with its bar in a trend.
    """

    def __init__(
        self,
        folder: Path,
        definitions: Definitions,
        selection: Selection,
        now_ms: int,
        first_rows: FirstRows | None = None,
    ) -> None:
        self.first_rows = first_rows or {}
        self.folder, self.definitions = folder, definitions
        self.selection, self.now_ms = selection, now_ms
        for name, _ in selection.where:
            self.column_of(name)

    @cached_property
    def engine(self) -> Engine:
        engine = Engine()
        _view(engine, "summary", f"FROM {engine.files(row_files(self.folder))}")
        _view(
            engine,
            "timed",
            f"""
            SELECT *, coalesce({lines_of("route_lines")}, []) AS routes,
                started_ms // {DAY_MS} AS day, closes_ms > {self.now_ms:d} AS is_open,
                coalesce(outcome, CASE WHEN task = '' THEN '' WHEN is_open THEN 'open'
                    WHEN incomplete THEN 'unknown' ELSE 'abandoned' END) AS standing,
                outcome IS NOT NULL OR NOT (task = '' OR is_open OR incomplete) AS finished
            FROM summary WHERE {self._of_versions(engine)}
            """,
        )
        _view(engine, "narrowed", f"FROM timed WHERE {self._narrowing(engine)}")
        return engine

    @cached_property
    def rated(self) -> Engine:
        """`engine`, once it has `selected`. Raw counts need only its view `narrowed`."""
        engine, rows = self.engine, "narrowed"
        if self.excess:
            kinds = {"session_key": "UBIGINT", "version": "VARCHAR", "number": "INTEGER"}
            limits = {"is_capped": "BOOLEAN", "kept_errors": "INTEGER"}
            engine.load("excess", kinds | limits, self.excess)
            rows += f" LEFT JOIN excess USING ({_ROW_KEY})"
        _view(
            engine,
            "selected",
            f"""
            SELECT *, {"" if self.excess else "false AS is_capped, NULL::INTEGER AS kept_errors,"}
                CASE WHEN {self._is_recent} THEN 'recent' WHEN is_capped THEN 'capped'
                    ELSE 'rated' END AS counted,
                {self._is_counting} AND is_capped IS NOT true AS rated,
                kept_errors IS NOT NULL AS trimmed,
                coalesce(kept_errors, validation_errors) AS errors
            FROM {rows}
            """,
        )
        return engine

    @cached_property
    def excess(self) -> list[Row]:
        """The key of each row that a cap affects, whether it is left out, and its kept errors."""
        # It depends only on which rows count, and time seldom changes that.
        counting = self.moment and self.engine.one(
            f"SELECT count(*), bit_xor(hash({_ROW_KEY})) FROM timed WHERE {self._is_counting}"
        )
        return self.cached(self._excess, "excess", self.selection.whole, counting)

    @cached_property
    def sessions_by_day(self) -> dict[int, int]:
        """Of the whole class, so that a filter moves no dates."""

        def count() -> dict[int, int]:
            engine = Engine()
            return engine.mapping(
                f"SELECT started_ms // {DAY_MS}, count(*) "
                f"FROM {engine.files(row_files(self.folder))} "
                "WHERE task = '' AND apart_lines IS NULL GROUP BY 1"
            )

        return self.cached(count, "days")

    @cached_property
    def since(self) -> date | None:
        if self.selection.recent and self.sessions_by_day:
            return date_of(first_recent_day(self.sessions_by_day, self._longest_window_ms))
        return self.selection.since

    @property
    def until(self) -> date:
        """The last day that was asked for, or else that has a session."""
        last = min(max(self.sessions_by_day, default=0), self.now_ms // DAY_MS)
        return self.selection.until or max(date_of(last), self.since or date.min)

    @property
    def days(self) -> int | None:
        return (self.until - self.since).days + 1 if self.since else None

    @property
    def is_up_to_date(self) -> bool:
        return (date_of(self.now_ms // DAY_MS) - self.until).days <= 1

    def before(self) -> Self | None:
        """As many days again, just before these. None if no session is that old."""
        if not (self.since and self.days and self.sessions_by_day):
            return None
        if self.since <= (oldest := date_of(min(self.sessions_by_day))):
            return None
        since = self.since - timedelta(min(self.days, (self.since - oldest).days))
        earlier = replace(
            self.selection, since=since, until=self.since - timedelta(1), recent=False
        )
        return type(self)(self.folder, self.definitions, earlier, self.now_ms, self.first_rows)

    @property
    def properties(self) -> tuple[str, ...]:
        return VIEWPORT, *self.definitions.properties

    def column_of(self, name: str) -> str:
        name = self.property_named(name)
        return name if name == VIEWPORT else f"property_{self.definitions.properties.index(name)}"

    def property_named(self, name: str) -> str:
        """As the study spells it, which an export's column may not."""
        if found := next((one for one in self.properties if key_of(one) == key_of(name)), None):
            return found
        raise Refusal(
            "unknown_property",
            f"Darwin keeps no {name[:80]!r}. It has: {', '.join(self.properties)}. To keep "
            "another, list it under Setup, or import with --keep.",
        )

    def cache_key(self, *facts: object) -> str:
        """A summary never changes, so whatever was worked out from one can be kept."""
        return f"observations:{digest([str(self.folder), *map(repr, facts)])}"

    def cached(self, work: Callable[[], T], *facts: object) -> T:
        found: T | None = cache.get(key := self.cache_key(*facts))
        if found is None:
            cache.set(key, found := work())
        return found

    @cached_property
    def moment(self) -> int:
        """`now_ms` if time can still change a figure, else a constant."""
        settled = self._last_ms + self._longest_window_ms + IDLE_MS
        return self.now_ms if self.now_ms <= settled else 0

    @property
    def _longest_window_ms(self) -> int:
        return max((task.window_ms or 0 for task in self.definitions.tasks), default=0)

    @cached_property
    def _last_ms(self) -> int:
        last = "SELECT coalesce(max(last_ms), 0) FROM summary"
        return self.cached(lambda: int(self.engine.one(last)[0]), "last")

    @cached_property
    def _is_recent(self) -> str:
        horizons, bind = self.horizons(), self.engine.bind
        limit = f"{horizons['']:d}"
        if cases := [f"WHEN {bind(task)} THEN {at:d}" for task, at in horizons.items() if task]:
            limit = f"CASE task {' '.join(cases)} ELSE {limit} END"
        return f"coalesce(began_ms >= {limit}, false)"

    @property
    def _is_counting(self) -> str:
        return f"(NOT {self._is_recent} AND (finished OR task = ''))"

    def _of_versions(self, engine: Engine) -> str:
        """A session has rows for each choice of its versions, of which this picks one."""
        selection = self.selection
        if selection.versions is None:
            return "apart_lines IS NULL"
        versions = f"{engine.bind(list(selection.versions))}::VARCHAR[]"
        condition = f"""
            version IN {versions}
            AND (joined_lines IS NULL OR list_has_all({versions}, {lines_of("joined_lines")}))
            AND (apart_lines IS NULL OR NOT list_has_any({versions}, {lines_of("apart_lines")}))
        """
        if selection.reused:
            reused = engine.bind(list(selection.reused))
            condition += (
                f"AND (last_ms >= {selection.reused_since_ms:d} OR version NOT IN {reused})"
            )
        return condition

    def _narrowing(self, engine: Engine) -> str:
        selection, conditions = self.selection, ["true"]
        if self.since:
            conditions.append(f"started_ms >= {(self.since - date_of(0)).days * DAY_MS}")
        if selection.until:
            conditions.append(f"started_ms < {((selection.until - date_of(0)).days + 1) * DAY_MS}")
        for name, value in selection.where:
            test = "IS NULL" if value == UNKNOWN else f"= {engine.bind(value)}"
            conditions.append(f"{self.column_of(name)} {test}")
        return " AND ".join(conditions)

    def horizons(self) -> dict[str, int]:
        """By windowed task, and under "" for all others: when an attempt must have begun."""
        engine, now = self.engine, self.now_ms
        windows = {task.id: task.window_ms for task in self.definitions.tasks if task.window_ms}
        horizons = {"": 2**62}
        if windows:
            usual = (
                f"SELECT task, quantile_disc(duration_ms, {rates.USUAL_DELAY}) FROM timed "
                "WHERE task IN ? AND outcome = 'success' GROUP BY task"
            )
            delays = self.cached(
                lambda: engine.mapping(usual, list(windows)), "delays", self.selection.whole
            )
            for task, window in windows.items():
                delay = delays.get(task, 0)
                horizons[task] = rates.window_horizon(now, window, self._last_ms, delay)
        if not self.moment:
            return horizons
        others = f"FROM timed WHERE task NOT IN {engine.bind(['', *windows])}"
        if engine.rows(f"SELECT 1 {others} AND closes_ms > ? LIMIT 1", now):
            since = now - rates.LONGEST_WAIT_MS
            waiting = engine.column(
                f"SELECT min(began_ms) {others} AND standing = 'open' "
                "AND began_ms > ? AND began_ms < ? GROUP BY person_key",
                *(since, now - IDLE_MS),
            )
            starts = engine.column(f"SELECT began_ms {others} AND began_ms > ? ORDER BY 1", since)
            [earlier] = engine.one(f"SELECT count(*) {others} AND began_ms <= ?", since)
            horizons[""] = rates.horizon(now, waiting, starts, earlier)
        return horizons

    def _excess(self) -> list[Row]:
        engine, counting = self.engine, f"(FROM timed WHERE {self._is_counting})"
        engine.run(
            "CREATE TEMP TABLE loads AS SELECT task, person_key, count(*) AS n, "
            f"sum(validation_errors)::BIGINT AS errors FROM {counting} GROUP BY ALL"
        )
        counts = engine.rows("SELECT task, histogram(n), max(errors) FROM loads GROUP BY task")
        caps = [(task, rates.cap(people, rates.LOWEST_CAP)) for task, people, _ in counts]
        if sum(errors for *_, errors in counts) <= rates.LOWEST_ERROR_CAP and all(
            max(people) <= cap for (_, people, _), (_, cap) in zip(counts, caps, strict=True)
        ):
            return []
        engine.load("caps", {"task": "VARCHAR", "cap": "BIGINT"}, caps)
        engine.run(
            f"""
            CREATE TEMP TABLE capped AS
            SELECT {_ROW_KEY}, task, person_key, validation_errors FROM {counting}
            JOIN (FROM loads JOIN caps USING (task) WHERE n > cap) USING (task, person_key)
            QUALIFY row_number() OVER (PARTITION BY task, person_key ORDER BY {LOT}) > cap
            """
        )
        # Errors are summed over attempts, so even one attempt could outweigh everybody else's.
        engine.run(
            """
            CREATE TEMP TABLE error_loads AS SELECT person_key, sum(errors)::BIGINT AS n FROM (
                SELECT task, person_key, errors FROM loads
                UNION ALL SELECT task, person_key, -validation_errors FROM capped
            ) WHERE task <> '' GROUP BY person_key
            """
        )
        [people] = engine.one("SELECT histogram(n) FROM error_loads")
        return engine.rows(
            f"""
            SELECT {_ROW_KEY}, true, NULL FROM capped UNION ALL
            SELECT {_ROW_KEY}, false, greatest(0, validation_errors - greatest(0,
                sum(validation_errors) OVER (PARTITION BY person_key ORDER BY {LOT}) - $1
            ))::INTEGER
            FROM {counting} ANTI JOIN capped USING ({_ROW_KEY})
            WHERE validation_errors > 0
                AND person_key IN (SELECT person_key FROM error_loads WHERE n > $1)
            """,
            rates.cap(people or {}, rates.LOWEST_ERROR_CAP),
        )


def parameter_of(name: str) -> str:
    """What an address calls the filter by this property."""
    return name if name == VIEWPORT else PROPERTY_PREFIX + name


def _view(engine: Engine, name: str, sql: str) -> None:
    """Checking a view as it is made takes as long as a small query, and each query checks it."""
    engine.run(f"CREATE TEMP VIEW {name} WITH (DEFER_BINDING) AS {sql}")


def _date(name: str, text: str | None) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise Refusal("invalid_filter", f"Give “{name}” as a date such as 2026-01-31.") from None
