"""A person's answer outranks the teacher's."""

from datetime import datetime
from typing import Any

from darwin_site.access.actors import Actor, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from learning import outputs, policy, standings, training
from learning.evaluators import evaluator_named
from learning.masking import Masker
from learning.models import Exchange
from learning.students.serving import embed


def correct(actor: Actor, exchange: Exchange, output: Any, *, now: datetime) -> Exchange:
    """The same request gets this answer from now on, and the next student learns it."""
    require(actor, Role.OPERATOR, "correct an answer")
    task = exchange.lane.task
    outputs.require_fit(output, task.output_schema)
    _require_servable(exchange, output)
    score = exchange.score
    # People seek out wrong answers, so scoring those that no teacher saw would bias the hand-off.
    if score is not None and exchange.student_output is not None:
        evaluator = evaluator_named(task.evaluator, embed)
        score = evaluator.evaluate(exchange.student_output, output).score
    with audit.atomic():
        lane = standings.locked(exchange.lane)
        exchange.refresh_from_db()
        if exchange.corrected_at and exchange.corrected_output == output:
            return exchange
        lane.examples += not exchange.is_example
        lane.untrained += 1
        lane.has_corrections = True
        lane.save()
        exchange.corrected_output, exchange.score, exchange.is_example = output, score, True
        exchange.corrected_at, exchange.corrected_by = now, person(actor)
        exchange.save()
        if policy.is_training_due(lane.examples, lane.untrained, lane.rules):
            training.enqueue(lane)
        audit.record(actor, "exchange.corrected", exchange)
    return exchange


def _require_servable(exchange: Exchange, output: Any) -> None:
    """The request's secrets are gone, so masking one anew could give it another's placeholder."""
    offered = (exchange.teacher_output, exchange.student_output)
    if outputs.masked(output, exchange.lane.task.output_schema, Masker()) != output:
        cause = "holds an email, phone number, card number or key, which Darwin does not store"
    elif output not in offered and not exchange.request.can_fill(output):
        cause = "holds a placeholder that the request does not"
    else:
        return
    own = ", ".join(sorted(exchange.request.placeholders)[:10])
    remedy = f"Leave it out, or write its placeholder ({own})." if own else "Leave it out."
    raise Refusal("invalid_output", f"The answer {cause}. {remedy}")
