"""Asking a task's teacher, within its budget.

The most that a call could cost is set aside before it is made, and corrected afterwards.
"""

import json
import math
import time
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from darwin_site.access.actors import Actor
from darwin_site.errors import Refusal
from darwin_site.gateway import dialects
from darwin_site.gateway.calls import ask
from darwin_site.gateway.models import ModelCall, ModelProfile
from darwin_site.gateway.rules import Question, TurnedAway
from learning.models import NANODOLLAR, Day, Lane, Task
from learning.queries import spending
from learning.rules.masking import mask
from learning.rules.prompts import MaskedRequest, output_in, question_for

FRAMING_TOKENS = 200
LONGEST_WAIT = timedelta(seconds=2)
NEVER_SENT = ("connection_failed", "address_refused", "forwarded_model")


class BudgetExhausted(Refusal):
    status = 429


@dataclass(frozen=True)
class Reservation:
    """One that is never settled, because its process died, stays set aside."""

    day: Day
    nanodollars: int


@transaction.atomic
def reserve_budget(lane: Lane, today: date, most: Decimal) -> Reservation:
    # All of a task's lanes share its budget, so they queue on its row.
    task = Task.objects.select_for_update(no_key=True).get(pk=lane.task_id)
    nanodollars = in_nanodollars(most)
    if task.has_budget:
        used = spending(task, today)
        _require_room(task, "daily", task.daily_budget, used.used_today, nanodollars)
        _require_room(task, "monthly", task.monthly_budget, used.used_this_month, nanodollars)
    day, _ = Day.objects.get_or_create(lane=lane, date=today)
    Day.objects.filter(pk=day.pk).update(set_aside=F("set_aside") + nanodollars)
    return Reservation(day, nanodollars)


def settle_budget(
    reservation: Reservation, cost: Decimal | None, *, is_answered: bool = True
) -> None:
    """A call whose cost is unknown keeps all that was set aside for it."""
    if cost is None:
        return
    nanodollars = in_nanodollars(cost)
    changes = {"nanodollars": nanodollars, "set_aside": -reservation.nanodollars}
    if is_answered:
        changes |= {"priced_answers": 1, "priced_nanodollars": nanodollars}
    day = Day.objects.filter(pk=reservation.day.pk)
    day.update(**{name: F(name) + change for name, change in changes.items()})


def in_nanodollars(dollars: Decimal) -> int:
    return math.ceil(dollars / NANODOLLAR)


class TeacherFailed(Refusal):
    status = 502

    def __init__(self, code: str, message: str, cost: Decimal = Decimal(0)) -> None:
        super().__init__(code, message)
        self.cost = cost


@dataclass(frozen=True)
class TeacherReply:
    output: Any
    model: str = "teacher"
    cost: Decimal = Decimal(0)
    input_tokens: int = 0
    output_tokens: int = 0


def ask_teacher(actor: Actor, lane: Lane, request: MaskedRequest, today: date) -> TeacherReply:
    """Raises `BudgetExhausted` or `TeacherFailed`, and keeps the lane's record of failures."""
    try:
        reply = _ask_twice(actor, lane, request, today)
    except TeacherFailed as failure:
        _note(failure, lane, today)
        raise
    Lane.objects.filter(pk=lane.pk, failures__gt=0).update(failures=0)
    return reply


def most_it_could_cost(profile: ModelProfile, question: Question) -> Decimal:
    """No token is shorter than a byte, and no reply is longer than the profile allows."""
    schema = dialects.PLAIN.translate(question.schema).schema  # the wordiest form
    sent = question.instructions + question.text + json.dumps(schema)
    return profile.dearest_cost(len(sent.encode()) + FRAMING_TOKENS)


def _require_room(
    task: Task, period: str, budget: Decimal | None, used: Decimal, nanodollars: int
) -> None:
    most = nanodollars * NANODOLLAR
    if budget is not None and used + most > budget:
        raise BudgetExhausted(
            "budget_exhausted",
            f"The {period} budget of {task} has ${max(budget - used, 0):.4f} left, and a call to "
            f"its teacher could cost ${most:.4f}. Raise the budget, or lower the teacher's "
            "longest reply.",
        )


@transaction.atomic
def _note(failure: TeacherFailed, lane: Lane, today: date) -> None:
    cause = mask(failure.message)  # it may quote the teacher's reply
    Lane.objects.filter(pk=lane.pk).update(
        failures=F("failures") + 1, failed_at=timezone.now(), failure=cause
    )
    day, _ = Day.objects.get_or_create(lane=lane, date=today)
    Day.objects.filter(pk=day.pk).update(failures=F("failures") + 1)


def _ask_twice(actor: Actor, lane: Lane, request: MaskedRequest, today: date) -> TeacherReply:
    """A caller is waiting, so it tries again only after a short wait."""
    try:
        return _ask_once(actor, lane, request, today)
    except TeacherFailed as failure:
        wait = failure.__cause__.retry_after if isinstance(failure.__cause__, TurnedAway) else None
        if wait is None or wait > LONGEST_WAIT:
            raise
    time.sleep(wait.total_seconds())
    return _ask_once(actor, lane, request, today)


def _ask_once(actor: Actor, lane: Lane, request: MaskedRequest, today: date) -> TeacherReply:
    task = lane.task
    profile = _profile(task)
    question = question_for("learning_teacher", task.instructions, task.output_schema, request)
    reservation = reserve_budget(lane, today, most_it_could_cost(profile, question))
    made: list[ModelCall] = []
    try:
        reply, call = ask(actor, profile, question, read=lambda reply: reply, on_call=made.append)
    except Refusal as refusal:
        cost = _cost_of_failure(made[0]) if made else Decimal(0)
        settle_budget(reservation, cost, is_answered=False)
        raise TeacherFailed(refusal.code, refusal.message, cost or Decimal(0)) from refusal
    settle_budget(reservation, call.cost)
    output, cost = output_in(reply, task.output_schema), call.cost or Decimal(0)
    return TeacherReply(
        output, profile.model, cost, call.input_tokens or 0, call.output_tokens or 0
    )


def _profile(task: Task) -> ModelProfile:
    profile = task.teacher or ModelProfile.objects.default()
    if profile is None:
        message = f"{task} has no teacher. An admin can add one under Admin, Models."
        raise TeacherFailed("no_teacher", message)
    if task.has_budget and not profile.has_prices:
        message = f"{task} has a budget, so the profile {profile} needs both of its prices."
        raise TeacherFailed("no_prices", message)
    return profile


def _cost_of_failure(call: ModelCall) -> Decimal | None:
    """None if the call may have been charged for, and no reply said how much."""
    if call.cost is not None:
        return call.cost
    was_turned_away = call.outcome in NEVER_SENT or call.http_status not in (None, 200)
    return Decimal(0) if was_turned_away else None
