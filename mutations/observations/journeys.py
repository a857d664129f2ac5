"""One journey, told as a story."""

from dataclasses import dataclass
from datetime import datetime

from mutations.observations import tasks
from mutations.observations.queries import events, journeys, reports
from mutations.observations.queries.selection import Selection
from mutations.observations.rules import timelines
from mutations.observations.rules.attempts import IDLE_MS
from mutations.observations.rules.events import to_ms
from mutations.observations.rules.timelines import JourneyLine, JourneyStory
from mutations.observations.store import summaries
from mutations.targets.models import Target


@dataclass(frozen=True)
class Journey:
    part: events.JourneyPart
    """The one that was named."""
    selection: Selection
    line: JourneyLine
    story: JourneyStory
    events: int


def read_journey(
    target: Target, journey_id: str, *, now: datetime, whole: bool = False
) -> Journey | None:
    """A target that measures by period shows a session whole, from whichever part is named."""
    parts = events.parts_of(target, journey_id) if journey_id.isprintable() else []
    if not (named := next((part for part in parts if part.journey == journey_id), None)):
        return None
    versions = [part.app_version for part in parts if part is named or target.measures_by_period]
    selection = Selection(named.source, tuple(versions))
    if not (session := events.of_journeys(target, selection, [journey_id]).get(journey_id)):
        return None
    summary, _ = tasks.summary_now(target.study, named.source, now=now)
    definitions = summary.definitions if summary else summaries.in_effect(target, named.source)
    counted = (
        journeys.named(reports.rows_of(summary, selection, now), [journey_id]) if summary else []
    )
    has_left = not counted[0].is_open if counted else session[-1].at + IDLE_MS < to_ms(now)
    fold = definitions.folding()
    story = timelines.story(session, definitions.tasks, fold, has_left=has_left, whole=whole)
    line = counted[0] if counted else timelines.uncounted(journey_id, session)
    return Journey(named, selection, line, story, len(session))
