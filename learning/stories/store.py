"""Storing, closing and reading stories. Call these outside any transaction."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from django.db import transaction

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import NotFound, Refusal
from learning.documents import identity
from learning.lanes import teach
from learning.masking import Masker
from learning.models import Source, Task
from learning.stories import files, journeys, steps
from learning.stories.journeys import Conflict
from learning.stories.models import JourneyType, StoredStep, StoredStory
from learning.stories.sequences import Data, sequential_examples
from learning.stories.story import Split, Story, StoryStep, moment, split_of
from learning.wiring import LIVE, Wiring


@dataclass
class Receipt:
    story: StoredStory
    is_new: bool
    taught: int = 0
    """Steps that became examples just now."""
    untaught: dict[str, str] = field(default_factory=dict)
    """For each of the teacher's steps that cannot be an example, why not."""


def store_story(actor: Actor, story: Story, *, now: datetime, wiring: Wiring = LIVE) -> Receipt:
    """Keep a finished story, once. If Darwin routed its first steps, add the rest and close it."""
    journey_type = journeys.type_in_use(actor, story.story_type)
    story = masked(story)
    with transaction.atomic():
        began = moment(story.created_at or story.closed_at or now.isoformat())
        row, is_begun = begin(journey_type, story.story_id, story.context, began)
        known = list(row.steps.all())
        _require_agreement(row, known, story)
        if is_new := row.closed_at is None:
            StoredStep.objects.bulk_create(
                StoredStep(story=row, position=position, **step.model_dump())
                for position, step in enumerate(story.steps[len(known) :], start=len(known) + 1)
            )
            row.added_context |= {} if is_begun else changes(row, story.context)
            row.length, row.touched_at = max(len(known), len(story.steps)), now
            row.closed_at = max(moment(story.closed_at or now.isoformat()), row.created_at)
            row.save()
    files.catch_up(journey_type)
    return _teach(Receipt(row, is_new), now, wiring)


def close_story(actor: Actor, story_id: str, *, now: datetime) -> Receipt:
    """Closing it again changes nothing."""
    require(actor, Role.OPERATOR, "close a story")
    row = find_story(story_id)
    still_open = StoredStory.objects.filter(pk=row.pk, closed_at=None)
    is_new = bool(still_open.update(closed_at=max(now, row.created_at), touched_at=now))
    row.refresh_from_db()
    files.catch_up(row.journey_type)
    return Receipt(row, is_new)


def get_story_batch(story_type: str, split: Split | str) -> Iterator[Story]:
    """The closed stories of one split, oldest first."""
    if split not in list(Split):
        raise Refusal("unknown_split", "The split must be train, val or test.")
    rows = journeys.find_type(story_type).stories.filter(split=split, closed_at__isnull=False)
    in_order = rows.order_by("pk").prefetch_related("steps")
    return (row.as_story() for row in in_order.iterator(files.BATCH))


def export_stories(actor: Actor, story_type: str, split: str) -> Iterator[bytes]:
    """One split as JSON Lines."""
    require(actor, Role.OPERATOR, "export stories")
    stories = get_story_batch(story_type, split)
    with audit.atomic():
        audit.record(actor, "journey_type.exported", journeys.find_type(story_type), split=split)
    return (story.as_line() for story in stories)


def find_story(story_id: str) -> StoredStory:
    journeys.require_on()
    rows = StoredStory.objects.select_related("journey_type")
    if story_id.isprintable() and (row := rows.filter(story_id=story_id).first()):
        return row
    raise NotFound("unknown_story", "No story has that story_id. Send its steps, or run one.")


def begin(
    journey_type: JourneyType, story_id: str, context: Data, now: datetime
) -> tuple[StoredStory, bool]:
    """The story's row, locked for the rest of the transaction, and whether it was made now."""
    row, is_begun = StoredStory.objects.select_for_update(no_key=True).get_or_create(
        story_id=story_id,
        defaults={
            "journey_type": journey_type,
            "split": split_of(story_id),
            "context": context,
            "size": len(identity(context)),
            "created_at": now,
            "touched_at": now,
        },
    )
    require_type(row, journey_type.name)
    return row, is_begun


def require_type(row: StoredStory, story_type: str) -> None:
    if row.journey_type.name != story_type:
        message = f"That story_id belongs to a story of type {row.journey_type}. Use another."
        raise Conflict("story_conflict", message)


def changes(row: StoredStory, context: Data) -> Data:
    known = row.context | row.added_context
    return {name: one for name, one in context.items() if name not in known or known[name] != one}


def masked(story: Story) -> Story:
    masker = Masker()
    context = masker.mask(story.context)
    texts = ("input_data", "output_data", "metadata")
    masked = [
        step.model_copy(update={name: masker.mask(getattr(step, name)) for name in texts})
        for step in story.steps
    ]
    return story.model_copy(update={"context": context, "steps": masked})


def _require_agreement(row: StoredStory, known: list[StoredStep], story: Story) -> None:
    """Calling a different story the same would lose it without a word."""
    agrees = all(map(_is_same, known, story.steps))
    if row.closed_at:
        is_routed = any(step.is_routed for step in known)
        agrees &= len(story.steps) == len(known) and (is_routed or story.context == row.context)
    if not agrees:
        message = "A story with that story_id is stored with other steps or context. Use another."
        raise Conflict("story_conflict", message)


def _is_same(known: StoredStep, sent: StoryStep) -> bool:
    """Of a step that it routed, Darwin's own record stands."""
    names = ["task_type"] if known.is_routed else ["task_type", "input_data", "output_data"]
    return all(getattr(known, name) == getattr(sent, name) for name in names)


def _teach(receipt: Receipt, now: datetime, wiring: Wiring) -> Receipt:
    """These train a student, but earn it no window: only its own answers to requests do that."""
    row = receipt.story
    known = list(row.steps.all())
    tasks = Task.objects.in_bulk({step.task_type for step in known}, field_name="name")
    for step, example in zip(known, sequential_examples(row.as_story()), strict=True):
        if step.is_routed or step.model_used != Source.REMOTE:
            continue
        if (task := tasks.get(step.task_type)) is None:
            receipt.untaught[step.step_id] = f"There is no task called {step.task_type}."
            continue
        journey = steps.journey_for(row.journey_type.name, example.situation)
        try:
            receipt.taught += teach(
                journeys.lane_of(row.journey_type, task),
                step.input_data,
                steps.output_for(task, step.output_data),
                fields=journey.fields,
                briefing=journey.briefing,
                origin=f"{row.story_id}/{step.position}",
                now=now,
                wiring=wiring,
            )
        except Refusal as refusal:
            receipt.untaught[step.step_id] = refusal.message
    return receipt
