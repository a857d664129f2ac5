"""A sample of sessions: what tasks, route patterns and labels are chosen from, and tried on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from django.db.models import Q, QuerySet

from mutations.observations.models import Cohort, InboxSession
from mutations.observations.queries import funnels
from mutations.observations.queries.events import in_selection
from mutations.observations.queries.selection import SelectedRows, Selection
from mutations.observations.rules.events import to_ms
from mutations.observations.rules.evidence import Standing
from mutations.observations.rules.identities import accounts_by_id
from mutations.observations.rules.privacy import stored_names
from mutations.observations.rules.routes import Folding, route_matches
from mutations.observations.rules.summaries import Definitions
from mutations.observations.store import files, shards
from mutations.observations.store.engine import Row
from mutations.observations.store.owners import assign_owners
from mutations.targets.models import Target
from mutations.targets.rules.study import StudyTask, TaskMatch

MAX_EVENTS = 20_000
MAX_SESSIONS = 2_000
"""Enough for a rate within a few points, and few enough to count as somebody types."""
NEWEST_FILES_HOLD = 1_000_000
"""Older files are not searched once the newer ones hold this many events."""

_CLICKED = "CASE WHEN type = 'element_clicked' THEN control END"
_NAMED = "CASE WHEN type = 'custom' THEN json_extract_string(nullif(details, ''), '$.name') END"


@dataclass
class SeenNames:
    """How many events named each thing."""

    routes: Counter[str] = field(default_factory=Counter)
    controls: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)

    def folded(self, fold: Folding) -> dict[str, Counter[str]]:
        """The routes, under the name that each would go by."""
        names: dict[str, Counter[str]] = {pattern: Counter() for pattern in fold.written}
        for route, events in self.routes.items():
            names.setdefault(fold(route), Counter())[route] = events
        return names


@dataclass
class TaskTrial:
    """What a task, or the half of it that has been given, makes of the sample."""

    starts: int = 0
    ends: int = 0
    """Sessions in which the start, and the success, match at all."""
    standings: Counter[Standing] = field(default_factory=Counter)
    rated: Counter[Standing] = field(default_factory=Counter)
    reached: list[int] = field(default_factory=list)
    later: Counter[int] = field(default_factory=Counter)
    """As `funnels.later_finishes` counts them."""

    @property
    def attempts(self) -> int:
        return _finished(self.standings)

    @property
    def successes(self) -> int:
        return self.standings["success"]

    @property
    def finished_later(self) -> int:
        return self.later.total()

    @property
    def completion(self) -> int | None:
        """In percent, of the attempts that count in rates."""
        finished = _finished(self.rated)
        return round(100 * self.rated["success"] / finished) if finished else None


def _finished(standings: Counter[Standing]) -> int:
    return standings.total() - standings["open"] - standings["unknown"]


class SessionSample:
    """The newest sessions or, to follow `people` across visits, all the sessions of some."""

    def __init__(self, target: Target, selection: Selection, *, people: bool = False) -> None:
        self._target, self._selection, self.is_of_people = target, selection.whole, people
        self._engine = engine = files.open_events(
            target, since=self._reach(), inbox=None if people else self._newest_in_inbox()
        )
        self._links = list(target.links.values_list("kind", "owner", "other")) if people else []
        selected = f"FROM events WHERE {in_selection(engine, selection)}"
        chosen, room = set[str](), MAX_EVENTS
        for sessions, events in self._people(selected) if people else self._newest(selected):
            if events <= room and len(chosen) + len(sessions) <= MAX_SESSIONS:
                chosen.update(sessions)
                room -= events
        self.sessions = len(chosen)
        engine.load("chosen", {"session": "VARCHAR"}, zip(chosen))
        engine.run(f"CREATE TEMP TABLE source_events AS {selected} AND session IN (FROM chosen)")

    def seen(self) -> SeenNames:
        seen = SeenNames()
        for route, control, name, count in self._engine.rows(
            f"SELECT route, {_CLICKED}, {_NAMED}, count(*) FROM source_events "
            "GROUP BY ALL ORDER BY ALL"
        ):
            seen.routes[route] += count
            if control:
                seen.controls[control] += count
            if name:
                seen.events[name] += count
        return seen

    def clicks(self) -> Sequence[tuple[str, str, int]]:
        """By control and route. A control that was only hovered or dragged has none."""
        return self._engine.rows(
            f"SELECT control, route, count({_CLICKED}) FROM source_events WHERE control <> '' "
            "GROUP BY ALL ORDER BY ALL"
        )

    def try_task(
        self,
        start: TaskMatch | None,
        success: TaskMatch | None,
        task: StudyTask | None,
        *,
        now: datetime,
    ) -> TaskTrial:
        """A sample can try one task."""
        trial = TaskTrial(self._matching(start), self._matching(success))
        if task is None:
            return trial
        definitions, target = Definitions(tasks=(task,)), self._target
        gaps = target.gaps.values_list("session", "awaited")
        assign_owners(self._engine, self._links, gaps)
        with TemporaryDirectory() as scratch:
            shards.plan(self._engine, folder := Path(scratch) / "trial", definitions, None)
            rows = SelectedRows(folder, definitions, self._selection, to_ms(now))
            for standing, counted, attempts in rows.rated.rows(
                "SELECT standing, counted, count(*) FROM selected WHERE task = ? GROUP BY ALL",
                task.id,
            ):
                trial.standings[standing] += attempts
                trial.rated[standing] += attempts if counted == "rated" else 0
            trial.later = funnels.later_finishes(rows, task.id)
            trial.reached = funnels.funnel(rows, task.id)[0].reached
        return trial

    def _newest(self, selected: str) -> list[Row]:
        return self._engine.rows(
            f"SELECT [session], count(*) {selected} GROUP BY session "
            f"ORDER BY max(occurred_ms) DESC, session LIMIT {MAX_SESSIONS}"
        )

    def _people(self, selected: str) -> list[Row]:
        """By lot, since the newest have had no time to come back. Linked ids stay together."""
        accounts = ((known, min(own)) for known, own in accounts_by_id(self._links).items())
        self._engine.load("accounts", {"participant": "VARCHAR", "account": "VARCHAR"}, accounts)
        return self._engine.rows(
            f"""
            SELECT list(DISTINCT session), sum(n) FROM (
                SELECT session, participant, count(*) AS n {selected} GROUP BY ALL
            ) LEFT JOIN accounts USING (participant) GROUP BY coalesce(account, participant)
            ORDER BY md5(coalesce(account, participant)) LIMIT {MAX_SESSIONS}
            """
        )

    def _matching(self, match: TaskMatch | None) -> int:
        if match is None:
            return 0
        names = [match.target] if match.target else list(stored_names(match.event or ""))
        condition = f"{_CLICKED if match.target else _NAMED} IN {self._engine.bind(['', *names])}"
        places = self._engine.rows(
            "SELECT DISTINCT session, route FROM source_events "
            f"WHERE {condition if match.target or match.event else 'true'}"
        )
        return len({session for session, at in places if route_matches(match.route or "*", at)})

    @property
    def _cohorts(self) -> QuerySet[Cohort]:
        cohorts = self._target.study.cohorts.filter(source=self._selection.source)
        if self._selection.versions is not None:
            cohorts = cohorts.filter(app_version__in=self._selection.versions)
        return cohorts

    def _newest_in_inbox(self) -> Q | None:
        """A busy target's inbox holds many samples, and each event read from it is slow."""
        fitting = InboxSession.objects.filter(cohort__in=self._cohorts, event_count__lte=MAX_EVENTS)
        newest = fitting.order_by("-last_ms").values_list("last_ms", "event_count")
        held = 0
        for sessions, (last_ms, events) in enumerate(newest[:MAX_SESSIONS], 1):
            if (held := held + events) >= MAX_EVENTS or sessions == MAX_SESSIONS:
                return Q(session__last_ms__gte=last_ms)
        return None

    def _reach(self) -> int:
        """The time from which on the files hold enough events for a sample."""
        last = max(self._cohorts.values_list("last_ms", flat=True), default=0)
        held = 0
        for file in sorted(files.overlapping(self._target, until=last), key=lambda f: -f.last_ms):
            if (held := held + file.events) >= NEWEST_FILES_HOLD:
                return min(file.last_ms, last)
        return 0
