"""Answering one step of a story, in the lane of its journey type."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import transaction

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.errors import Refusal
from learning import outputs, router
from learning.definitions import find_task
from learning.documents import identity
from learning.masking import mask
from learning.models import Exchange, Source
from learning.stories import journeys, steps, store
from learning.stories.journeys import Conflict
from learning.stories.models import JourneyType, StoredStep, StoredStory
from learning.stories.sequences import Data, Earlier, Situation
from learning.stories.story import MAX_STEPS, MAX_STORY_BYTES, read_story
from learning.wiring import LIVE, Wiring

_ROOM_FOR_A_STEP = 4 * outputs.MAX_DOCUMENT_BYTES


@dataclass(frozen=True)
class Routed:
    answer: router.Answer
    step_id: str | None
    """None if the story was closed or filled while a model was answering."""


def run_step(
    actor: Actor,
    task_name: str,
    document: Any,
    *,
    story_id: str,
    story_type: str = "",
    context: Data | None = None,
    instructions: str = "",
    now: datetime,
    wiring: Wiring = LIVE,
) -> Routed:
    """The first step opens the story, and needs its type. `context` adds to what it has."""
    journeys.require_on()
    require(actor, Role.OPERATOR, "run a task")
    task, context = find_task(task_name), context or {}
    outputs.require_json(document, "input")
    outputs.require_json(context, "context")
    row = _open_story(story_id, story_type)
    journey_type = row.journey_type if row else journeys.type_in_use(actor, story_type)
    journeys.lane_of(journey_type, task)
    known = steps.unnumbered(row.context | row.added_context) if row else {}
    outputs.require_json(known | context, "context")
    earlier = tuple(Earlier.of(step.as_step()) for step in row.steps.all()) if row else ()
    situation = Situation(steps.input_data(document), known | context, earlier)
    journey = steps.journey_for(journey_type.name, situation)
    answer = router.run(
        actor,
        task.name,
        document,
        now=now,
        instructions=instructions,
        journey=journey,
        wiring=wiring,
    )
    return Routed(answer, add_step(journey_type, story_id, context, answer.exchange))


def _open_story(story_id: str, story_type: str) -> StoredStory | None:
    read_story({"story_id": story_id, "story_type": story_type or "unnamed", "steps": []})
    row = StoredStory.objects.select_related("journey_type").filter(story_id=story_id).first()
    if row is None:
        if not story_type:
            raise Refusal("invalid_story", "The first step of a story needs its story_type.")
        return None
    store.require_type(row, story_type or row.journey_type.name)
    if row.closed_at:
        raise Conflict("story_closed", "That story is closed. Use a new story_id.")
    if _is_full(row):
        limits = f"{MAX_STEPS} steps and {MAX_STORY_BYTES:,} bytes"
        raise Conflict("story_too_long", f"A story may hold {limits}. Close it and begin another.")
    return row


def _is_full(row: StoredStory) -> bool:
    return row.length >= MAX_STEPS or row.size > MAX_STORY_BYTES - _ROOM_FOR_A_STEP


@transaction.atomic
def add_step(
    journey_type: JourneyType, story_id: str, context: Data, exchange: Exchange, *, error: str = ""
) -> str | None:
    """Add a stored exchange to a story, and give its step_id. `error` says why the step failed."""
    context, error = mask([context, error])
    row, _ = store.begin(journey_type, story_id, context, exchange.created_at)
    if row.closed_at or _is_full(row):
        return None
    # Kept apart from the story's own context, which earlier steps are trained with.
    added = store.changes(row, context)
    is_local = exchange.source == Source.LOCAL and exchange.confidence is not None
    step = StoredStep.objects.create(
        story=row,
        position=row.length + 1,
        step_id=str(row.length + 1),
        task_type=exchange.lane.task.name,
        input_data=steps.input_data(exchange.input),
        output_data=steps.output_data(exchange.served),
        model_used=exchange.source,
        confidence_at_step=(exchange.confidence or 0.0) if is_local else 1.0,
        metadata={name: one for name, one in {"context": added, "error": error}.items() if one},
        is_routed=True,
        exchange=exchange,
    )
    row.length, row.touched_at = step.position, exchange.created_at
    row.size += len(identity(step.as_step().model_dump()))
    row.added_context |= added
    row.save()
    return step.step_id
