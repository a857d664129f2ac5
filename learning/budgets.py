"""The most that a call could cost is set aside before it is made, and corrected afterwards."""

import math
from calendar import monthrange
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from django.db import transaction
from django.db.models import F, Q, Sum

from darwin_site.errors import Refusal
from learning.models import NANODOLLAR, Day, Lane, Task


class BudgetExhausted(Refusal):
    status = 429


@dataclass(frozen=True)
class Spending:
    spent_today: Decimal
    spent_this_month: Decimal


@dataclass(frozen=True)
class Reservation:
    """One that is never settled, because its process died, stays counted as spent."""

    day: Day
    nanodollars: int


def spending(task: Task, today: date) -> Spending:
    last = today.replace(day=monthrange(today.year, today.month)[1])
    month = Day.objects.filter(lane__task=task, date__range=(today.replace(day=1), last))
    sums = month.aggregate(
        day=Sum("nanodollars", filter=Q(date=today), default=0), month=Sum("nanodollars", default=0)
    )
    return Spending(sums["day"] * NANODOLLAR, sums["month"] * NANODOLLAR)


@transaction.atomic
def reserve(lane: Lane, today: date, most: Decimal) -> Reservation:
    # All of a task's lanes share its budget, so they queue on its row.
    task = Task.objects.select_for_update(no_key=True).get(pk=lane.task_id)
    nanodollars = in_nanodollars(most)
    if task.has_budget:
        spent = spending(task, today)
        _require_room(task, "daily", task.daily_budget, spent.spent_today, nanodollars)
        _require_room(task, "monthly", task.monthly_budget, spent.spent_this_month, nanodollars)
    day, _ = Day.objects.get_or_create(lane=lane, date=today)
    Day.objects.filter(pk=day.pk).update(nanodollars=F("nanodollars") + nanodollars)
    return Reservation(day, nanodollars)


def settle(reservation: Reservation, cost: Decimal) -> None:
    difference = in_nanodollars(cost) - reservation.nanodollars
    Day.objects.filter(pk=reservation.day.pk).update(nanodollars=F("nanodollars") + difference)


def in_nanodollars(dollars: Decimal) -> int:
    return math.ceil(dollars / NANODOLLAR)


def _require_room(
    task: Task, period: str, budget: Decimal | None, spent: Decimal, nanodollars: int
) -> None:
    most = nanodollars * NANODOLLAR
    if budget is not None and spent + most > budget:
        raise BudgetExhausted(
            "budget_exhausted",
            f"The {period} budget of {task} has ${max(budget - spent, 0):.4f} left, and a call to "
            f"its teacher could cost ${most:.4f}. Raise the budget, or lower the teacher's "
            "longest reply.",
        )
