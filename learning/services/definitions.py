"""Adding and changing tasks."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.utils import timezone

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from learning.models import EvaluatorKind, Lane, StudentKind, Task
from learning.rules import outputs
from learning.rules.policy import Phase
from learning.services import transitions


def add_task(actor: Actor, name: str, **fields: Any) -> Task:
    """The schema suggests the kind of student and the evaluator, unless they are given."""
    require(actor, Role.ADMIN, "add a workload")
    task = Task(name=name, **_suggested(fields) | fields)
    with audit.atomic():
        _save(task)
        Lane.objects.create(task=task)
        audit.record(actor, "task.added", task)
    return task


def change_task(actor: Actor, task: Task, **fields: Any) -> Task:
    """Other answers, another student or evaluator send every lane back to earn its phase again."""
    require(actor, Role.ADMIN, "change a workload")
    with audit.atomic():
        task = Task.objects.select_for_update(no_key=True).get(pk=task.pk)
        changed = [name for name, value in fields.items() if getattr(task, name) != value]
        learned = _what_is_learned(task)
        for name in changed:
            setattr(task, name, fields[name])
        _save(task)
        if _what_is_learned(task) != learned:
            transitions.start_over(task, timezone.now())
        elif "quality_target" in changed:
            for lane in map(transitions.locked, task.lanes.filter(phase=Phase.AUTONOMOUS)):
                transitions.calibrate(lane)
                lane.save()
        if changed:
            audit.record(actor, "task.changed", task, fields=changed)
    return task


def _what_is_learned(task: Task) -> tuple[object, ...]:
    profile = task.student_profile_id if task.student_kind == StudentKind.OLLAMA else None
    return outputs.canonical_schema(task.output_schema), task.student_kind, profile, task.evaluator


def _suggested(fields: dict[str, Any]) -> dict[str, Any]:
    try:
        outputs.check_schema(schema := fields.get("output_schema"))
    except ValueError as error:
        raise Refusal("invalid_task", f"The schema cannot be used: {error}.") from None
    assert schema
    if outputs.is_closed(schema) or fields.get("student_kind") == StudentKind.LINEAR:
        has_fields = len(schema.get("properties", ())) > 1
        return {"evaluator": EvaluatorKind.STRUCTURED if has_fields else EvaluatorKind.EXACT}
    return {"student_kind": StudentKind.OLLAMA, "evaluator": EvaluatorKind.SEMANTIC}


def _save(task: Task) -> None:
    if task.thresholds is None:
        task.thresholds = {}
    try:
        task.full_clean()
        task.save()
    except ValidationError as error:
        name, problems = next(iter(error.message_dict.items()))
        raise Refusal("invalid_task", f"{name}: {problems[0]}") from None
    except IntegrityError:
        raise Refusal("invalid_task", f"There is already a workload called {task}.") from None
