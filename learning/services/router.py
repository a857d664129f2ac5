"""Answering one request, by the student, the teacher or both, and recording it in its lane."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from django.db.models import F

from darwin_site.access.actors import Actor, require_all_targets
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.lib.hashing import sha256
from learning import tasks
from learning.models import AnswerSource, Day, Exchange, Lane, StudentKind, Task
from learning.queries import find_task
from learning.rules import outputs, policy
from learning.rules.evaluators import evaluator_named
from learning.rules.masking import Masker
from learning.rules.policy import Phase, Reason
from learning.rules.prompts import MaskedRequest, StoryContext
from learning.services import transitions
from learning.services.teachers import (
    BudgetExhausted,
    TeacherFailed,
    TeacherReply,
    ask_teacher,
    in_nanodollars,
)
from learning.students import serving
from learning.students.cases import Case, Embed, Fields, Prediction, case_of, pack

CALIBRATE_EVERY = 100
AFTER_A_LOCAL_ANSWER = ["requests", "handoff_below", "risk_curve"]


@dataclass(frozen=True)
class Backends:
    """The three things that the router reaches out to. A replay supplies its own."""

    teacher: Callable[[Actor, Lane, MaskedRequest, date], TeacherReply]
    embed: Embed
    train: Callable[[Lane], object]


LIVE = Backends(ask_teacher, serving.embed, tasks.enqueue_training)


def lane_for(task: Task, story_type: str = "") -> Lane:
    lane, _ = Lane.objects.get_or_create(task=task, story_type=story_type)
    lane.task = task
    return lane


def teach(
    lane: Lane,
    document: Any,
    output: Any,
    *,
    fields: Fields | None = None,
    briefing: Any = None,
    origin: str,
    now: datetime,
    backends: Backends = LIVE,
) -> bool:
    """Add an answer that a teacher gave elsewhere, once for each `origin`. It earns no window."""
    outputs.require_json(document, "input")
    outputs.require_fit(output, lane.task.output_schema)
    masker, lane = Masker(), lane_for(lane.task, lane.story_type)
    request = MaskedRequest(
        masker.mask(document), "", masker.mask(fields or {}), masker.mask(briefing)
    )
    exchange = draft_exchange(lane, request, now)
    exchange.origin, exchange.reason = sha256(origin), Reason.TAUGHT
    add_teacher_output(
        exchange, outputs.masked(output, lane.task.output_schema, masker), backends.embed
    )
    return record_exchange(exchange, backends)


def draft_exchange(lane: Lane, request: MaskedRequest, now: datetime) -> Exchange:
    return Exchange(
        lane=lane,
        key=request.key,
        input=request.input,
        instructions=request.instructions,
        context=request.context,
        briefing=request.briefing,
        source=AnswerSource.LOCAL,
        created_at=now,
    )


def ask_student(exchange: Exchange, embed: Embed) -> Prediction | None:
    """Let the lane's student answer."""
    plain = case_of(exchange.input, exchange.context)
    case = Case(plain.text, plain.fields, embed(plain.text))
    exchange.vector = pack(case.vector)
    if prediction := serving.predict(exchange.lane, case, exchange.request):
        exchange.student_output, exchange.confidence = prediction.output, prediction.confidence
    return prediction


def add_teacher_output(exchange: Exchange, output: Any, embed: Embed) -> None:
    """A student that gave no answer scores nothing."""
    exchange.teacher_output, exchange.source, exchange.is_example = (
        output,
        AnswerSource.REMOTE,
        True,
    )
    if exchange.student_output is not None:
        evaluator = evaluator_named(exchange.lane.task.evaluator, embed)
        exchange.score = evaluator.evaluate(exchange.student_output, output).score
    elif exchange.is_sampled:
        exchange.score = 0.0


def record_exchange(exchange: Exchange, backends: Backends) -> bool:
    """Store an exchange and draw its consequences. False if its origin is stored already."""
    if not exchange.is_example:
        exchange.vector = None
    with audit.atomic():
        lane = transitions.locked(exchange.lane)
        if exchange.origin and lane.exchanges.filter(origin=exchange.origin).exists():
            return False
        # A comparison that was drawn under another phase's rules is no part of this one's sample.
        exchange.is_sampled &= exchange.is_example and lane.phase == exchange.lane.phase
        exchange.save()
        lane.examples += exchange.is_example
        lane.untrained += exchange.is_example
        transitions.update_suspicion(lane, exchange)
        if exchange.is_sampled:
            transitions.observe(lane, exchange.score or 0.0, exchange.created_at)
        if exchange.reason != Reason.TAUGHT:
            _count(lane, exchange)
        is_due = policy.is_training_due(lane.examples, lane.untrained, lane.rules)
        lane.save(update_fields=None if exchange.is_example else AFTER_A_LOCAL_ANSWER)
    if is_due:
        backends.train(lane)
    return True


@dataclass(frozen=True)
class TaskAnswer:
    output: Any
    source: str
    reason: str
    phase: str
    confidence: float | None
    is_degraded: bool
    cost: Decimal
    latency_ms: int
    model: str
    input_tokens: int
    output_tokens: int
    exchange: Exchange


def run(
    actor: Actor,
    task_name: str,
    document: Any,
    *,
    now: datetime,
    instructions: str = "",
    journey: StoryContext | None = None,
    backends: Backends = LIVE,
) -> TaskAnswer:
    """Call it outside any transaction, since it may wait for a model."""
    started = time.monotonic()
    require_all_targets(actor, Role.OPERATOR, "run a workload")
    task, journey, masker = find_task(task_name), journey or StoryContext(""), Masker()
    request = _masked(masker, document, instructions, journey)
    exchange = draft_exchange(lane_for(task, journey.story_type), request, now)
    reply = None if _recall_correction(exchange) else _route(actor, exchange, backends)
    schema = task.output_schema
    if task.student_kind == StudentKind.OLLAMA:
        exchange.student_output = outputs.masked(exchange.student_output, schema, masker)
    if reply:
        add_teacher_output(exchange, outputs.masked(reply.output, schema, masker), backends.embed)
    exchange.latency_ms = round(1_000 * (time.monotonic() - started))
    record_exchange(exchange, backends)
    return TaskAnswer(
        output=masker.restore(exchange.served),
        source=str(exchange.source),
        reason=str(exchange.reason),
        phase=exchange.lane.phase,
        confidence=exchange.confidence,
        is_degraded=exchange.is_degraded,
        cost=exchange.cost,
        latency_ms=exchange.latency_ms,
        model=reply.model if reply else _student_name(exchange),
        input_tokens=reply.input_tokens if reply else 0,
        output_tokens=reply.output_tokens if reply else 0,
        exchange=exchange,
    )


def _count(lane: Lane, exchange: Exchange) -> None:
    lane.requests += 1
    if lane.phase == Phase.AUTONOMOUS and lane.requests % CALIBRATE_EVERY == 0:
        transitions.calibrate(lane)
    is_local = exchange.source == AnswerSource.LOCAL
    counted = {
        "requests": True,
        "local": is_local,
        "teacher_calls": not is_local,
        "degraded": exchange.is_degraded,
        "stand_ins": is_local and exchange.reason not in (Reason.CONFIDENT, Reason.CORRECTED),
    }
    increments = {name: F(name) + 1 for name, counts in counted.items() if counts}
    today: dict[str, Any] = {"lane": lane, "date": exchange.created_at.date()}
    if not Day.objects.filter(**today).update(**increments):
        Day.objects.get_or_create(**today)
        Day.objects.filter(**today).update(**increments)


def _masked(
    masker: Masker, document: Any, instructions: str, journey: StoryContext
) -> MaskedRequest:
    if document is None or (isinstance(document, str) and not document.strip()):
        raise Refusal("invalid_input", "The input is empty. Send the text or JSON to work on.")
    outputs.require_json(document, "input")
    outputs.require_json(instructions, "instructions")
    return MaskedRequest(*masker.mask([document, instructions, journey.fields, journey.briefing]))


def _recall_correction(exchange: Exchange) -> bool:
    """A person has already said what the answer to this request is."""
    if not exchange.lane.has_corrections:
        return False
    correction = exchange.latest_correction()
    output = correction and correction.corrected_output
    if output is None or not outputs.fits(output, exchange.lane.task.output_schema):
        return False
    if not exchange.request.can_fill(output):
        return False
    exchange.student_output, exchange.reason = output, Reason.CORRECTED
    return True


def _route(actor: Actor, exchange: Exchange, backends: Backends) -> TeacherReply | None:
    """The teacher's answer, if it was asked and gave one. Otherwise the student's stands."""
    lane = exchange.lane
    if lane.phase != Phase.REMOTE_ONLY:
        ask_student(exchange, backends.embed)
    route = policy.route(
        lane.state,
        lane.rules,
        confidence=exchange.confidence,
        handoff_below=lane.handoff_below,
        chance=policy.draw(lane.story_type, lane.requests, exchange.key),
    )
    exchange.reason, exchange.is_sampled = route.reason, route.is_sampled
    if not route.asks_teacher:
        return None
    try:
        reply = backends.teacher(actor, lane, exchange.request, exchange.created_at.date())
    except (BudgetExhausted, TeacherFailed) as refusal:
        if lane.phase == Phase.REMOTE_ONLY and lane.student_id:
            ask_student(exchange, backends.embed)
        if exchange.student_output is None:
            raise
        if isinstance(refusal, TeacherFailed):
            exchange.nanodollars = in_nanodollars(refusal.cost)
        exchange.source, exchange.is_degraded = AnswerSource.LOCAL, route.needs_teacher
        return None
    exchange.nanodollars = in_nanodollars(reply.cost)
    return reply


def _student_name(exchange: Exchange) -> str:
    task = exchange.lane.task
    if exchange.reason == Reason.CORRECTED:
        return "correction"
    if task.student_kind == StudentKind.OLLAMA and task.student_profile:
        return task.student_profile.model
    return "linear"
