"""A cohort's newest sessions: what tasks and route patterns are chosen from, and tried on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Case, Count, When
from pydantic_core import from_json

from mutations.observations.attempts import matches
from mutations.observations.events import to_ms
from mutations.observations.models import Cohort, Event
from mutations.observations.routes import Patterns, fold
from mutations.observations.sessions import summarise
from mutations.observations.store import in_chunks
from mutations.observations.summaries import events_of
from mutations.targets.study import Match, Task

MAX_EVENTS = 40_000
MAX_SESSIONS = 5_000


@dataclass
class Seen:
    """How many events named each thing."""

    routes: Counter[str] = field(default_factory=Counter)
    controls: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)

    def folded(self, patterns: Patterns) -> dict[str, Counter[str]]:
        """The routes, under the name that each would go by."""
        names: dict[str, Counter[str]] = {pattern: Counter() for pattern in patterns}
        for route, events in self.routes.items():
            names.setdefault(fold(route, patterns), Counter())[route] = events
        return names


@dataclass
class Trial:
    """What a task, or the half of it that has been given, makes of the sample."""

    starts: int = 0
    ends: int = 0
    """Sessions in which the start, and the success, match at all."""
    outcomes: Counter[str] = field(default_factory=Counter)

    @property
    def attempts(self) -> int:
        return self.outcomes.total() - self.outcomes["open"]

    @property
    def successes(self) -> int:
        return self.outcomes["success"]


class Sample:
    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self._imported: dict[int, bool] = {}
        newest = cohort.sessions.newest_first().values_list("pk", "event_count", "imported")
        room = MAX_EVENTS
        for key, events, imported in newest[:MAX_SESSIONS]:
            if events <= room:
                self._imported[key] = imported
                room -= events

    @property
    def sessions(self) -> int:
        return len(self._imported)

    def seen(self) -> Seen:
        seen = Seen()
        for chunk in self._chunks():
            events = Event.objects.filter(session__in=chunk)
            clicked = Case(When(type="element_clicked", then="control"))
            named = Case(When(type="custom", then="details"))
            groups = events.values_list("route", clicked, named).annotate(count=Count("*"))
            for route, control, details, count in groups:
                seen.routes[route] += count
                if control:
                    seen.controls[control] += count
                if details:
                    seen.events[from_json(details)["name"]] += count
        return seen

    def try_task(
        self, start: Match | None, success: Match | None, task: Task | None, *, now: datetime
    ) -> Trial:
        trial = Trial()
        for chunk in self._chunks():
            for key, events in events_of(chunk):
                starts = any(matches(start, event, True) for event in events)
                trial.starts += starts
                trial.ends += any(matches(success, event, True) for event in events)
                if task and (starts or not task.start):
                    session = summarise("", events, [task])
                    is_open = session.is_open(to_ms(now)) and not self._imported[key]
                    trial.outcomes.update(
                        attempt.outcome or ("open" if is_open else "abandoned")
                        for attempt in session.attempts
                        if attempt.task == task.id
                    )
        return trial

    def _chunks(self) -> Iterator[Sequence[int]]:
        return in_chunks(list(self._imported))
