"""Finding tasks, and reading where each lane stands and what it has spent and saved."""

import re
from calendar import monthrange
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Max, Q, QuerySet, Sum

from darwin_site.errors import NotFound
from darwin_site.lib.wording import quoted
from learning.models import NANODOLLAR, Day, Lane, Task, Window
from learning.rules import policy
from learning.rules.policy import Phase, passes_in_a_row


@dataclass(frozen=True)
class DayFigures:
    date: date
    requests: int
    local: int
    degraded: int
    teacher_calls: int
    failures: int
    spent: Decimal
    saved: Decimal

    @property
    def local_share(self) -> float | None:
        return self.local / self.requests if self.requests else None


@dataclass(frozen=True)
class LaneStatus:
    phase: str
    next_step: str
    examples: int
    agreement: float | None
    """Of the latest window."""
    sample_rate: float
    handoff_below: float | None
    requests: int
    local_share: float | None
    spent: Decimal
    set_aside: Decimal
    saved: Decimal
    teacher_failure: str | None
    """The cause, if the teacher's last call failed."""


class _LaneTotals(NamedTuple):
    requests: int = 0
    local: int = 0
    stand_ins: int = 0
    nanodollars: int = 0
    set_aside: int = 0
    priced_answers: int = 0
    priced_nanodollars: int = 0

    def saved_by(self, period: "Day | _LaneTotals") -> Decimal:
        """The answers for which the teacher was not wanted, at the mean price of its answers.

        A failed call changes neither part.
        """
        price = self.priced_nanodollars // max(self.priced_answers, 1) * NANODOLLAR
        return (period.local - period.stand_ins) * price


def daily_figures(lane: Lane, since: date) -> list[DayFigures]:
    totals = _totals([lane])[lane.pk]
    return [
        DayFigures(
            day.date,
            day.requests,
            day.local,
            day.degraded,
            day.teacher_calls,
            day.failures,
            day.nanodollars * NANODOLLAR,
            totals.saved_by(day),
        )
        for day in lane.days.filter(date__gte=since)
    ]


def lane_status(lane: Lane, today: date) -> LaneStatus:
    return lane_statuses([lane], today)[lane]


def lane_statuses(lanes: Collection[Lane], today: date) -> dict[Lane, LaneStatus]:
    """Two queries, however many lanes."""
    totals = _totals(lanes, until=today)
    latest = Window.objects.filter(lane__in=lanes).values("lane").annotate(last=Max("pk"))
    windows = Window.objects.filter(pk__in=latest.values("last"))
    agreements = dict(windows.values_list("lane", "agreement"))
    return {lane: _status(lane, totals[lane.pk], agreements.get(lane.pk)) for lane in lanes}


def task_status(task: Task, today: date) -> dict[str, Any]:
    """The task's atomic status, with that of each journey type under `story_types`."""
    statuses = lane_statuses(list(task.lanes.all()), today)
    lanes = {lane.story_type: _plain(asdict(one)) for lane, one in statuses.items()}
    limits = {"daily_budget": task.daily_budget, "monthly_budget": task.monthly_budget}
    return {
        "name": task.name,
        **lanes.pop("", {}),
        **_plain(limits | asdict(spending(task, today))),
        "story_types": lanes,
    }


@dataclass(frozen=True)
class Spending:
    """What is set aside is not known to be spent, but it counts against a budget."""

    spent_today: Decimal
    spent_this_month: Decimal
    set_aside_today: Decimal
    set_aside_this_month: Decimal

    @property
    def used_today(self) -> Decimal:
        return self.spent_today + self.set_aside_today

    @property
    def used_this_month(self) -> Decimal:
        return self.spent_this_month + self.set_aside_this_month


def spending(task: Task, today: date) -> Spending:
    last = today.replace(day=monthrange(today.year, today.month)[1])
    month = Day.objects.filter(lane__task=task, date__range=(today.replace(day=1), last))
    sums = month.aggregate(
        spent_today=Sum("nanodollars", filter=Q(date=today), default=0),
        spent_this_month=Sum("nanodollars", default=0),
        set_aside_today=Sum("set_aside", filter=Q(date=today), default=0),
        set_aside_this_month=Sum("set_aside", default=0),
    )
    return Spending(**{name: amount * NANODOLLAR for name, amount in sums.items()})


class UnknownTask(NotFound):
    pass


def find_task(name: str) -> Task:
    if re.fullmatch(r"[\w-]{1,64}", name):
        with suppress(Task.DoesNotExist):
            return Task.objects.get(name=name)
    message = f'There is no workload called "{quoted(name)[:64]}". Add it under Learning.'
    raise UnknownTask("unknown_task", message)


def visible_lanes() -> QuerySet[Lane]:
    lanes = Lane.objects.select_related("task")
    return lanes if settings.STORY_LEARNING_ENABLED else lanes.filter(story_type="")


def _status(lane: Lane, totals: _LaneTotals, agreement: float | None) -> LaneStatus:
    return LaneStatus(
        phase=lane.phase,
        next_step=_next_step(lane),
        examples=lane.examples,
        agreement=agreement,
        sample_rate=policy.sample_rate(lane.state, lane.rules),
        handoff_below=lane.handoff_below if lane.phase == Phase.AUTONOMOUS else None,
        requests=totals.requests,
        local_share=totals.local / totals.requests if totals.requests else None,
        spent=totals.nanodollars * NANODOLLAR,
        set_aside=totals.set_aside * NANODOLLAR,
        saved=totals.saved_by(totals),
        teacher_failure=lane.failure if lane.failures else None,
    )


def _plain(figures: dict[str, Any]) -> dict[str, Any]:
    return {name: float(one) if isinstance(one, Decimal) else one for name, one in figures.items()}


def _totals(lanes: Collection[Lane], until: date = date.max) -> defaultdict[int, _LaneTotals]:
    days = Day.objects.filter(lane__in=lanes, date__lte=until).values_list("lane")
    sums = days.annotate(*(Sum(name) for name in _LaneTotals._fields))
    return defaultdict(_LaneTotals, {lane: _LaneTotals(*map(int, own)) for lane, *own in sums})


def _next_step(lane: Lane) -> str:
    rules = lane.rules
    if lane.phase == Phase.REMOTE_ONLY:
        if lane.examples < rules.min_examples:
            return f"It has {lane.examples} of the {rules.min_examples} examples that it needs."
        return "It is waiting for a student to be trained."
    if lane.phase == Phase.COACHING:
        return (
            f"It has passed {passes_in_a_row(lane.agreements, rules)} of the {rules.windows} "
            f"windows in a row that it needs at {rules.graduate:.0%} agreement. The open one has "
            f"{len(lane.scores)} of {rules.window} comparisons."
        )
    if lane.handoff_below is None:
        return "No answer is yet sure enough for the quality target, so the teacher is asked."
    return f"It answers alone when sure, and steps back under {rules.demote:.0%} agreement."
