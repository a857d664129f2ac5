"""Running a task, correcting an answer, and storing and reading stories."""

from typing import Any, Literal

from django.http import HttpRequest
from django.utils import timezone
from ninja import Router, Schema, Status
from pydantic import BaseModel, Field

from darwin_site.access.actors import require_all_targets
from darwin_site.access.http import SignedInRequest
from darwin_site.access.roles import Role
from darwin_site.errors import NotFound, Refusal
from darwin_site.lib.files import strict_json
from learning import queries
from learning.models import Exchange, Task
from learning.queries import find_task
from learning.services import examples
from learning.stories import services
from learning.stories.models import JourneyType, StoredStory
from learning.stories.queries import find_story, phase_of, require_stories
from learning.stories.rules import Story, read_story
from learning.stories.services import RoutedStep, run_request

router = Router(tags=["learning"])

# The body is read by hand, so that "stories are off" comes before any complaint about it.
_BODY = {
    "required": True,
    "content": {
        "application/json": {
            "schema": {
                "type": "object",
                "description": "A Story, or its story_id alone.",
                "required": ["story_id"],
                "properties": {name: {} for name in Story.model_fields},
            }
        }
    },
}


def json_body(request: HttpRequest) -> Any:
    try:
        return strict_json.parse(request.body)
    except ValueError as error:
        raise Refusal("invalid_json", f"The body cannot be used: {error}.") from None


def answer_details(routed: RoutedStep) -> dict[str, Any]:
    given = routed.answer
    return {
        "request_id": given.exchange.public_id,
        "source": given.source,
        "reason": given.reason,
        "phase": given.phase,
        "model": given.model,
        "confidence": given.confidence,
        "degraded": given.is_degraded,
        "cost": float(given.cost),
        "latency_ms": given.latency_ms,
        "step_id": routed.step_id,
    }


class RunIn(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    task_name: str
    input: Any = Field(description="Text, or any JSON.")
    story_id: str | None = None
    story_type: str | None = None
    context: dict[str, Any] | None = None


class RunOut(Schema):
    output: Any
    source: Literal["local", "remote"]
    cost: float = Field(description="US dollars.")
    latency_ms: int
    request_id: str
    reason: str
    phase: str
    model: str
    confidence: float | None
    degraded: bool
    step_id: str | None


class Correction(BaseModel, extra="forbid"):
    request_id: str = Field(pattern=r"^[a-z0-9-]+$", max_length=32)
    output: Any


class LaneStatusOut(Schema):
    phase: str
    next_step: str
    examples: int
    agreement: float | None = Field(description="Of the latest window.")
    sample_rate: float
    handoff_below: float | None = Field(description="The confidence that the student needs.")
    requests: int
    local_share: float | None
    spent: float = Field(description="US dollars, like every amount here.")
    set_aside: float = Field(description="The most that calls of unknown cost could have cost.")
    saved: float
    teacher_failure: str | None = Field(description="The cause, if its last call failed.")


class TaskStatusOut(LaneStatusOut):
    name: str
    daily_budget: float | None
    monthly_budget: float | None
    spent_today: float
    spent_this_month: float
    set_aside_today: float
    set_aside_this_month: float
    story_types: dict[str, LaneStatusOut]


class TaskList(Schema):
    tasks: list[TaskStatusOut]


@router.post("/learning/run", response=RunOut)
def run_task(request: SignedInRequest, body: RunIn) -> dict[str, Any]:
    """Answer by the student or the teacher. With a `story_id`, it is that story's next step."""
    routed = run_request(
        request.user,
        body.task_name,
        body.input,
        story_id=body.story_id,
        story_type=body.story_type,
        context=body.context,
    )
    return {"output": routed.answer.output, **answer_details(routed)}


@router.post("/learning/corrections", response=Correction)
def correct_answer(request: SignedInRequest, body: Correction) -> Correction:
    """Say what the answer to a request should have been. It outranks the teacher's."""
    require_all_targets(request.user, Role.OPERATOR, "correct an answer")
    exchange = Exchange.objects.filter(public_id=body.request_id.removeprefix("chatcmpl-")).first()
    if exchange is None:
        raise NotFound("unknown_request", "No request has that request_id, or it has expired.")
    examples.correct(request.user, exchange, body.output, now=timezone.now())
    return Correction(request_id=exchange.public_id, output=exchange.corrected_output)


@router.get("/learning/tasks", response=TaskList)
def list_learning_tasks(request: SignedInRequest) -> dict[str, list[dict[str, Any]]]:
    require_all_targets(request.user, Role.VIEWER, "read a workload's status")
    return {
        "tasks": [queries.task_status(task, timezone.now().date()) for task in Task.objects.all()]
    }


@router.get("/learning/tasks/{task_name}", response=TaskStatusOut)
def read_learning_task(request: SignedInRequest, task_name: str) -> dict[str, Any]:
    """Its phase, what it needs to advance, and what it has spent and saved."""
    require_all_targets(request.user, Role.VIEWER, "read a workload's status")
    return queries.task_status(find_task(task_name), timezone.now().date())


class ScoresOut(Schema):
    split: str
    score: float
    scores: dict[str, float]


class StoryReceipt(ScoresOut):
    story_id: str
    story_type: str
    steps: int
    stored: bool
    taught: int
    untaught: dict[str, str]


class ScoredStory(ScoresOut):
    story: Story


class StoryTypeStatus(Schema):
    name: str
    phase: str
    tasks: dict[str, str]
    terminal_states: list[str]
    stories: int


@router.post(
    "/learning/stories",
    response={200: StoryReceipt, 201: StoryReceipt},
    openapi_extra={"requestBody": _BODY},
)
def store_story(request: SignedInRequest) -> Status[StoryReceipt]:
    """Store a whole story, or close a routed one by its `story_id` alone. Safe to repeat."""
    require_stories()
    require_all_targets(request.user, Role.OPERATOR, "store a story")
    body = json_body(request)
    if isinstance(body, dict) and "steps" not in body:
        receipt = _close(request, body)
    else:
        receipt = services.store_story(request.user, read_story(body), now=timezone.now())
    row = receipt.story
    described = StoryReceipt(
        story_id=row.story_id,
        story_type=row.journey_type.name,
        steps=row.length,
        stored=receipt.is_new,
        taught=receipt.taught,
        untaught=receipt.untaught,
        **_scored(row),
    )
    return Status(201 if receipt.is_new else 200, described)


@router.get("/learning/stories/{path:story_id}", response=ScoredStory)
def show_story(request: SignedInRequest, story_id: str) -> dict[str, Any]:
    require_all_targets(request.user, Role.VIEWER, "read a story")
    row = find_story(story_id)
    return {"story": row.as_story(), **_scored(row)}


@router.get("/learning/story-types", response=dict[str, list[StoryTypeStatus]])
def list_story_types(request: SignedInRequest) -> dict[str, list[StoryTypeStatus]]:
    require_stories()
    require_all_targets(request.user, Role.VIEWER, "read a story type's status")
    described = [
        StoryTypeStatus(
            name=one.name,
            phase=phase_of(lanes := one.lanes),
            tasks={lane.task.name: lane.phase for lane in lanes},
            terminal_states=one.terminal_states,
            stories=one.stories.count(),
        )
        for one in JourneyType.objects.all()
    ]
    return {"story_types": described}


def _close(request: SignedInRequest, body: dict[str, Any]) -> services.Receipt:
    if others := sorted(body.keys() - {"story_id", "story_type"}):
        message = f"To close a story, send its story_id alone. {others[0][:40]} needs its steps."
        raise Refusal("invalid_story", message)
    named = read_story({"story_type": "unnamed", "steps": [], **body})
    if "story_type" in body:
        services.require_type(find_story(named.story_id), named.story_type)
    return services.close_story(request.user, named.story_id, now=timezone.now())


def _scored(row: StoredStory) -> dict[str, Any]:
    evaluation = row.journey_type.evaluator.evaluate(row.as_story())
    return {"split": row.split, "score": evaluation.score, "scores": dict(evaluation.parts)}
