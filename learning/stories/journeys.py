"""Declaring journey types, and the lanes in which their steps earn a phase."""

import re
from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import IntegrityError

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import NotFound, Refusal
from learning.definitions import change_task
from learning.lanes import lane_for
from learning.models import Lane, Task
from learning.phases import Phase
from learning.stories.models import JourneyType

MAX_TYPES = 100


class Conflict(Refusal):
    status = 409


def is_on() -> bool:
    return bool(settings.STORY_LEARNING_ENABLED)


def require_on() -> None:
    if not is_on():
        message = "Story learning is off. Set STORY_LEARNING_ENABLED=true and restart Darwin."
        raise Conflict("story_learning_disabled", message)


def find_type(name: str) -> JourneyType:
    require_on()
    if found := _named(name):
        return found
    message = "There is no journey type of that name. Add it under Learning."
    raise NotFound("unknown_story_type", message)


def type_in_use(actor: Actor, name: str) -> JourneyType:
    """Traffic may bring a new type. It has no terminal states until an admin declares them."""
    require_on()
    require(actor, Role.OPERATOR, "add to a story")
    try:
        return _named(name) or _add(actor, JourneyType(name=name))
    except Refusal:
        if first := _named(name):
            return first
        raise


def add_type(actor: Actor, name: str, **fields: Any) -> JourneyType:
    require_on()
    require(actor, Role.ADMIN, "add a journey type")
    return _add(actor, JourneyType(name=name, **fields))


def change_type(actor: Actor, journey_type: JourneyType, **fields: Any) -> JourneyType:
    require_on()
    require(actor, Role.ADMIN, "change a journey type")
    with audit.atomic():
        journey_type = JourneyType.objects.select_for_update(no_key=True).get(pk=journey_type.pk)
        changed = [name for name, value in fields.items() if getattr(journey_type, name) != value]
        for name in changed:
            setattr(journey_type, name, fields[name])
        _save(journey_type)
        for lane in journey_type.lanes if "thresholds" in changed else ():
            _hand_down(actor, journey_type, lane.task)
        if changed:
            audit.record(actor, "journey_type.changed", journey_type, fields=changed)
    return journey_type


def lane_of(journey_type: JourneyType, task: Task) -> Lane:
    """The router reads a type's thresholds from the task, so a task that joins is given them."""
    own = journey_type.thresholds
    if own and task.rules.story_types.get(journey_type.name) != own:
        task = _hand_down(System.DARWIN, journey_type, task)
    return lane_for(task, journey_type.name)


def phase_of(lanes: Iterable[Lane]) -> Phase:
    """A journey is as far on as the least advanced of its tasks."""
    phases = {lane.phase for lane in lanes}
    return next((phase for phase in Phase if phase in phases), Phase.REMOTE_ONLY)


def _named(name: str) -> JourneyType | None:
    is_slug = re.fullmatch(r"[\w-]{1,64}", name)
    return JourneyType.objects.filter(name=name).first() if is_slug else None


def _add(actor: Actor, journey_type: JourneyType) -> JourneyType:
    if JourneyType.objects.count() >= MAX_TYPES:
        message = f"There may be {MAX_TYPES} journey types. Use one that exists."
        raise Refusal("too_many_story_types", message)
    with audit.atomic():
        _save(journey_type)
        audit.record(actor, "journey_type.added", journey_type)
    return journey_type


def _save(journey_type: JourneyType) -> None:
    try:
        journey_type.clean_fields()
        journey_type.full_clean()
        journey_type.save()
    except ValidationError as error:
        name, problems = next(iter(error.message_dict.items()))
        place = {"name": "story_type: ", "__all__": ""}.get(name, f"{name}: ")
        raise Refusal("invalid_story_type", place + problems[0]) from None
    except IntegrityError:
        message = f"There is already a journey type called {journey_type}."
        raise Refusal("invalid_story_type", message) from None


def _hand_down(actor: Actor, journey_type: JourneyType, task: Task) -> Task:
    with audit.atomic():
        task = Task.objects.select_for_update(no_key=True).get(pk=task.pk)
        given = {**task.rules.story_types, journey_type.name: journey_type.thresholds}
        story_types = {name: own for name, own in given.items() if own}
        try:
            return change_task(
                actor, task, thresholds={**task.thresholds, "story_types": story_types}
            )
        except Refusal as refusal:
            message = f"The thresholds of {journey_type} do not suit the task {task}. {refusal}"
            raise Refusal("invalid_story_type", message) from None
