"""Finding journey types and stories."""

import re
from collections.abc import Iterable, Iterator

from django.conf import settings

from darwin_site.errors import Conflict, NotFound, Refusal
from learning.models import Lane
from learning.rules.policy import Phase
from learning.stories import files
from learning.stories.models import JourneyType, StoredStory
from learning.stories.rules import Split, Story


def stories_enabled() -> bool:
    return bool(settings.STORY_LEARNING_ENABLED)


def require_stories() -> None:
    if not stories_enabled():
        message = "Story learning is off. Set STORY_LEARNING_ENABLED=true and restart Darwin."
        raise Conflict("story_learning_disabled", message)


def journey_type_named(name: str) -> JourneyType | None:
    is_slug = re.fullmatch(r"[\w-]{1,64}", name)
    return JourneyType.objects.filter(name=name).first() if is_slug else None


def find_journey_type(name: str) -> JourneyType:
    require_stories()
    if found := journey_type_named(name):
        return found
    message = "There is no story type of that name. Add it under Learning."
    raise NotFound("unknown_story_type", message)


def phase_of(lanes: Iterable[Lane]) -> Phase:
    """A journey is as far on as the least advanced of its tasks."""
    phases = {lane.phase for lane in lanes}
    return next((phase for phase in Phase if phase in phases), Phase.REMOTE_ONLY)


def get_story_batch(story_type: str, split: Split | str) -> Iterator[Story]:
    """The closed stories of one split, oldest first."""
    if split not in list(Split):
        raise Refusal("unknown_split", "The split must be train, val or test.")
    rows = find_journey_type(story_type).stories.filter(split=split, closed_at__isnull=False)
    in_order = rows.order_by("pk").prefetch_related("steps")
    return (row.as_story() for row in in_order.iterator(files.BATCH))


def find_story(story_id: str) -> StoredStory:
    require_stories()
    rows = StoredStory.objects.select_related("journey_type")
    if story_id.isprintable() and (row := rows.filter(story_id=story_id).first()):
        return row
    raise NotFound("unknown_story", "No story has that story_id. Send its steps, or run one.")
