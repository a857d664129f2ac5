"""Journey types, and running, storing and closing their stories. Call these in no transaction."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import F
from django.db.models.functions import Greatest
from django.utils import timezone

from darwin_site.access.actors import Actor, System, require, require_all_targets
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Conflict, Refusal
from learning.models import AnswerSource, Exchange, Lane, Task
from learning.queries import find_task
from learning.rules import outputs
from learning.rules.masking import mask
from learning.rules.outputs import identity
from learning.services import router
from learning.services.definitions import change_task
from learning.services.router import LIVE, Backends, lane_for, teach
from learning.stories import files, rules
from learning.stories.models import JourneyType, StoredStep, StoredStory
from learning.stories.queries import (
    find_journey_type,
    find_story,
    get_story_batch,
    journey_type_named,
    require_stories,
)
from learning.stories.rules import (
    MAX_STEPS,
    MAX_STORY_BYTES,
    JsonObject,
    PastStep,
    Situation,
    Story,
    StoryStep,
    masked_story,
    moment,
    read_story,
    sequential_examples,
    split_of,
)

MAX_TYPES = 100

_ROOM_FOR_A_STEP = 4 * outputs.MAX_DOCUMENT_BYTES

ABANDONED_AFTER = timedelta(days=1)
MAX_EXPIRED = 5_000


def type_in_use(actor: Actor, name: str) -> JourneyType:
    """Traffic may bring a new type. It has no terminal states until an admin declares them."""
    require_stories()
    require_all_targets(actor, Role.OPERATOR, "add to a story")
    try:
        return journey_type_named(name) or _add_type(actor, JourneyType(name=name))
    except Refusal:
        if first := journey_type_named(name):
            return first
        raise


def add_journey_type(actor: Actor, name: str, **fields: Any) -> JourneyType:
    require_stories()
    require(actor, Role.ADMIN, "add a story type")
    return _add_type(actor, JourneyType(name=name, **fields))


def change_journey_type(actor: Actor, journey_type: JourneyType, **fields: Any) -> JourneyType:
    require_stories()
    require(actor, Role.ADMIN, "change a story type")
    with audit.atomic():
        journey_type = JourneyType.objects.select_for_update(no_key=True).get(pk=journey_type.pk)
        changed = [name for name, value in fields.items() if getattr(journey_type, name) != value]
        for name in changed:
            setattr(journey_type, name, fields[name])
        _save_type(journey_type)
        for lane in journey_type.lanes if "thresholds" in changed else ():
            _copy_thresholds(actor, journey_type, lane.task)
        if changed:
            audit.record(actor, "journey_type.changed", journey_type, fields=changed)
    return journey_type


def lane_of(journey_type: JourneyType, task: Task) -> Lane:
    """The router reads a type's thresholds from the task, so a task that joins is given them."""
    own = journey_type.thresholds
    if own and task.rules.story_types.get(journey_type.name) != own:
        task = _copy_thresholds(System.DARWIN, journey_type, task)
    return lane_for(task, journey_type.name)


@dataclass
class Receipt:
    story: StoredStory
    is_new: bool
    taught: int = 0
    """Steps that became examples just now."""
    untaught: dict[str, str] = field(default_factory=dict)
    """For each of the teacher's steps that cannot be an example, why not."""


def store_story(actor: Actor, story: Story, *, now: datetime, backends: Backends = LIVE) -> Receipt:
    """Keep a finished story, once. If Darwin routed its first steps, add the rest and close it."""
    journey_type = type_in_use(actor, story.story_type)
    story = masked_story(story)
    with transaction.atomic():
        began = moment(story.created_at or story.closed_at or now.isoformat())
        row, is_begun = _begin(journey_type, story.story_id, story.context, began)
        known = list(row.steps.all())
        _require_agreement(row, known, story)
        if is_new := row.closed_at is None:
            StoredStep.objects.bulk_create(
                StoredStep(story=row, position=position, **step.model_dump())
                for position, step in enumerate(story.steps[len(known) :], start=len(known) + 1)
            )
            row.added_context |= {} if is_begun else _new_context(row, story.context)
            row.length, row.touched_at = max(len(known), len(story.steps)), now
            row.closed_at = max(moment(story.closed_at or now.isoformat()), row.created_at)
            row.save()
    files.catch_up(journey_type)
    return _teach(Receipt(row, is_new), now, backends)


def close_story(actor: Actor, story_id: str, *, now: datetime) -> Receipt:
    """Closing it again changes nothing."""
    require_all_targets(actor, Role.OPERATOR, "close a story")
    row = find_story(story_id)
    still_open = StoredStory.objects.filter(pk=row.pk, closed_at=None)
    is_new = bool(still_open.update(closed_at=max(now, row.created_at), touched_at=now))
    row.refresh_from_db()
    files.catch_up(row.journey_type)
    return Receipt(row, is_new)


def export_stories(actor: Actor, story_type: str, split: str) -> Iterator[bytes]:
    """One split as JSON Lines."""
    require_all_targets(actor, Role.OPERATOR, "export stories")
    stories = get_story_batch(story_type, split)
    with audit.atomic():
        audit.record(actor, "journey_type.exported", find_journey_type(story_type), split=split)
    return (story.as_line() for story in stories)


def require_type(row: StoredStory, story_type: str) -> None:
    if row.journey_type.name != story_type:
        message = f"That story_id belongs to a story of type {row.journey_type}. Use another."
        raise Conflict("story_conflict", message)


@dataclass(frozen=True)
class RoutedStep:
    answer: router.TaskAnswer
    step_id: str | None
    """None if the story was closed or filled while a model was answering."""


def run_step(
    actor: Actor,
    task_name: str,
    document: Any,
    *,
    story_id: str,
    story_type: str = "",
    context: JsonObject | None = None,
    instructions: str = "",
    now: datetime,
    backends: Backends = LIVE,
) -> RoutedStep:
    """The first step opens the story, and needs its type. `context` adds to what it has."""
    require_stories()
    require_all_targets(actor, Role.OPERATOR, "run a workload")
    task, context = find_task(task_name), context or {}
    outputs.require_json(document, "input")
    outputs.require_json(context, "context")
    row = _open_story(story_id, story_type)
    journey_type = row.journey_type if row else type_in_use(actor, story_type)
    lane_of(journey_type, task)
    known = rules.unnumbered(row.context | row.added_context) if row else {}
    outputs.require_json(known | context, "context")
    earlier = tuple(PastStep.of(step.as_step()) for step in row.steps.all()) if row else ()
    situation = Situation(rules.input_data(document), known | context, earlier)
    journey = rules.context_for(journey_type.name, situation)
    answer = router.run(
        actor,
        task.name,
        document,
        now=now,
        instructions=instructions,
        journey=journey,
        backends=backends,
    )
    return RoutedStep(answer, add_step(journey_type, story_id, context, answer.exchange))


@transaction.atomic
def add_step(
    journey_type: JourneyType,
    story_id: str,
    context: JsonObject,
    exchange: Exchange,
    *,
    error: str = "",
) -> str | None:
    """Add a stored exchange to a story, and give its step_id. `error` says why the step failed."""
    context, error = mask([context, error])
    row, _ = _begin(journey_type, story_id, context, exchange.created_at)
    if row.closed_at or _is_full(row):
        return None
    # Kept apart from the story's own context, which earlier steps are trained with.
    added = _new_context(row, context)
    is_local = exchange.source == AnswerSource.LOCAL and exchange.confidence is not None
    step = StoredStep.objects.create(
        story=row,
        position=row.length + 1,
        step_id=str(row.length + 1),
        task_type=exchange.lane.task.name,
        input_data=rules.input_data(exchange.input),
        output_data=rules.output_data(exchange.served),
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


def run_request(
    user: User,
    task_name: str,
    document: Any,
    *,
    instructions: str = "",
    story_id: str | None = None,
    story_type: str | None = None,
    context: dict[str, Any] | None = None,
) -> RoutedStep:
    """A request is a step of a story if it has a `story_id`, and otherwise atomic."""
    now = timezone.now()
    if story_id is not None:
        return run_step(
            user,
            task_name,
            document,
            story_id=story_id,
            story_type=story_type or "",
            context=context,
            instructions=instructions,
            now=now,
        )
    if story_type or context:
        require_stories()
        raise Refusal("invalid_story", "story_type and context need a story_id. Send one.")
    return RoutedStep(
        router.run(user, task_name, document, now=now, instructions=instructions), None
    )


def tidy(now: datetime) -> None:
    """Close abandoned stories and delete expired ones, which must go on with stories off."""
    for journey_type in JourneyType.objects.all():
        stories = journey_type.stories
        idle = stories.filter(closed_at=None, touched_at__lt=now - ABANDONED_AFTER)
        idle.update(closed_at=Greatest(F("touched_at"), F("created_at")))
        if journey_type.keep_days:
            old = stories.filter(touched_at__lt=now - timedelta(days=journey_type.keep_days))
            if expired := list(old.values_list("pk", flat=True)[:MAX_EXPIRED]):
                files.remove(journey_type, stories.filter(pk__in=expired))
        files.catch_up(journey_type)


def rebuild_files(actor: Actor, story_type: str = "") -> dict[str, int]:
    """How many stories each type's file now holds."""
    require_stories()
    require(actor, Role.ADMIN, "rebuild the story files")
    chosen = [find_journey_type(story_type)] if story_type else JourneyType.objects.all()
    return {one.name: files.rebuild(one) for one in chosen}


def _add_type(actor: Actor, journey_type: JourneyType) -> JourneyType:
    if JourneyType.objects.count() >= MAX_TYPES:
        message = f"There may be {MAX_TYPES} story types. Use one that exists."
        raise Refusal("too_many_story_types", message)
    with audit.atomic():
        _save_type(journey_type)
        audit.record(actor, "journey_type.added", journey_type)
    return journey_type


def _save_type(journey_type: JourneyType) -> None:
    try:
        journey_type.clean_fields()
        journey_type.full_clean()
        journey_type.save()
    except ValidationError as error:
        name, problems = next(iter(error.message_dict.items()))
        place = {"name": "story_type: ", "__all__": ""}.get(name, f"{name}: ")
        raise Refusal("invalid_story_type", place + problems[0]) from None
    except IntegrityError:
        message = f"There is already a story type called {journey_type}."
        raise Refusal("invalid_story_type", message) from None


def _copy_thresholds(actor: Actor, journey_type: JourneyType, task: Task) -> Task:
    with audit.atomic():
        task = Task.objects.select_for_update(no_key=True).get(pk=task.pk)
        given = {**task.rules.story_types, journey_type.name: journey_type.thresholds}
        story_types = {name: own for name, own in given.items() if own}
        try:
            return change_task(
                actor, task, thresholds={**task.thresholds, "story_types": story_types}
            )
        except Refusal as refusal:
            message = f"The thresholds of {journey_type} do not suit the workload {task}. {refusal}"
            raise Refusal("invalid_story_type", message) from None


def _begin(
    journey_type: JourneyType, story_id: str, context: JsonObject, now: datetime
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


def _new_context(row: StoredStory, context: JsonObject) -> JsonObject:
    known = row.context | row.added_context
    return {name: one for name, one in context.items() if name not in known or known[name] != one}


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


def _teach(receipt: Receipt, now: datetime, backends: Backends) -> Receipt:
    """These train a student, but earn it no window: only its own answers to requests do that."""
    row = receipt.story
    known = list(row.steps.all())
    tasks = Task.objects.in_bulk({step.task_type for step in known}, field_name="name")
    for step, example in zip(known, sequential_examples(row.as_story()), strict=True):
        if step.is_routed or step.model_used != AnswerSource.REMOTE:
            continue
        if (task := tasks.get(step.task_type)) is None:
            receipt.untaught[step.step_id] = f"There is no workload called {step.task_type}."
            continue
        journey = rules.context_for(row.journey_type.name, example.situation)
        try:
            receipt.taught += teach(
                lane_of(row.journey_type, task),
                step.input_data,
                rules.output_for(task.output_schema, step.output_data),
                fields=journey.fields,
                briefing=journey.briefing,
                origin=f"{row.story_id}/{step.position}",
                now=now,
                backends=backends,
            )
        except Refusal as refusal:
            receipt.untaught[step.step_id] = refusal.message
    return receipt


def _open_story(story_id: str, story_type: str) -> StoredStory | None:
    read_story({"story_id": story_id, "story_type": story_type or "unnamed", "steps": []})
    row = StoredStory.objects.select_related("journey_type").filter(story_id=story_id).first()
    if row is None:
        if not story_type:
            raise Refusal("invalid_story", "The first step of a story needs its story_type.")
        return None
    require_type(row, story_type or row.journey_type.name)
    if row.closed_at:
        raise Conflict("story_closed", "That story is closed. Use a new story_id.")
    if _is_full(row):
        limits = f"{MAX_STEPS} steps and {MAX_STORY_BYTES:,} bytes"
        raise Conflict("story_too_long", f"A story may hold {limits}. Close it and begin another.")
    return row


def _is_full(row: StoredStory) -> bool:
    return row.length >= MAX_STEPS or row.size > MAX_STORY_BYTES - _ROOM_FOR_A_STEP
