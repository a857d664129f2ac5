"""One session's events, reduced to what packs and pages need. No clock takes part."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic_core import from_json, to_json

from darwin_site.hashing import digest
from mutations.observations.attempts import IDLE_MS, Attempt, Attempts, Counted, count
from mutations.observations.detectors import Finding, findings
from mutations.observations.events import Event
from mutations.observations.evidence import Outcome
from mutations.observations.routes import Patterns, fold
from mutations.observations.rules import RULES
from mutations.targets.study import Task, task_set_hash

SUMMARY_VERSION = 1
"""Raise this when a summary of the same events would come out differently."""

_ACTIONS = frozenset({"element_clicked", "validation_error", "search_performed"})
_NAVIGATIONS = frozenset({"page_view", "route_changed"})
_NEED_A_TASK = frozenset({"validation_friction", "search_dependency"})


class Summary(NamedTuple):
    journey: str
    participant: str
    viewport: str
    started_at: int
    last_at: int
    events: int
    ended: bool
    attempts: list[Attempt]
    findings: list[Counted]
    """Those that no attempt claimed."""

    def is_open(self, now_ms: int) -> bool:
        return not self.ended and now_ms - self.last_at < IDLE_MS

    def unfinished(self, now_ms: int) -> Outcome | None:
        """The outcome of its attempts that have none of their own."""
        return None if self.is_open(now_ms) else "abandoned"

    def dumps(self) -> str:
        return to_json(self).decode()

    @classmethod
    def loads(cls, text: str) -> "Summary":
        fields = from_json(text)
        fields[-2] = [Attempt._make(attempt) for attempt in fields[-2]]
        return cls._make(fields)


def summary_key(tasks: Sequence[Task], patterns: Patterns) -> str:
    """Changes with everything besides its events that a summary depends on."""
    versions = {name: rule.version for name, rule in RULES.items()}
    return digest([SUMMARY_VERSION, versions, task_set_hash(list(tasks)), patterns])[:16]


def summarise(
    journey: str, session: Iterable[Event], tasks: Sequence[Task], patterns: Patterns = ()
) -> Summary:
    """Routes are folded last, so a pattern changes what they are called and never an attempt."""
    events = sorted(session)
    found = findings(events)
    attempts = Attempts(tasks)
    navigation = _Navigation()
    unclaimed: list[Finding] = []
    previous = None
    for position, event in enumerate(events):
        if event.type == "session_ended":
            continue  # It only counts as the last word: a reload may carry the session on.
        resumed = previous is not None and event.at - previous.at >= IDLE_MS
        if resumed:
            attempts.close_all("abandoned")
        moved = navigation.is_new(event)
        arrives = moved or resumed or previous is None or event.route != previous.route
        here = found.get(position, [])
        counts = moved or event.type in _ACTIONS
        if not attempts.follow(event, here, counts=counts, arrives=arrives) and here:
            unclaimed += (finding for finding in here if finding.rule not in _NEED_A_TASK)
        previous = event
    times = [event.at for event in events]
    summary = Summary(
        journey,
        events[-1].participant,  # The last one knows who signed in along the way.
        events[0].viewport,
        min(times),
        max(times),
        len(events),
        events[-1].type == "session_ended",
        attempts.close_all(None),
        count(unclaimed),
    )
    return _folded(summary, patterns) if patterns else summary


def _folded(summary: Summary, patterns: Patterns) -> Summary:
    def merged(found: list[Counted]) -> list[Counted]:
        totals: Counter[tuple[str, str, str]] = Counter()
        for rule, route, control, events in found:
            totals[rule, fold(route, patterns), control] += events
        return [(*finding, events) for finding, events in totals.items()]

    attempts = [
        attempt._replace(
            routes=list(dict.fromkeys(fold(route, patterns) for route in attempt.routes)),
            last_route=fold(attempt.last_route, patterns),
            findings=merged(attempt.findings),
        )
        for attempt in summary.attempts
    ]
    return summary._replace(attempts=attempts, findings=merged(summary.findings))


class _Navigation:
    """Counts each navigation once, though it may be reported as a route change and a page view."""

    def __init__(self) -> None:
        self._viewed = False
        self._unpaired: Event | None = None

    def is_new(self, event: Event) -> bool:
        if event.type not in _NAVIGATIONS:
            if event.type in _ACTIONS:
                self._unpaired = None
            return False
        first_view = event.type == "page_view" and not self._viewed
        self._viewed |= first_view
        other = self._unpaired
        echo = other is not None and other.type != event.type and other.route == event.route
        self._unpaired = None if echo or first_view else event
        return not echo and not first_view
