"""Where a lane stands and what it has saved. Nothing here changes anything."""

from dataclasses import asdict, dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from django.db.models import Sum

from learning import policy
from learning.budgets import spending
from learning.models import NANODOLLAR, Lane, Task
from learning.phases import Phase, passes_in_a_row


@dataclass(frozen=True)
class Figures:
    date: date
    requests: int
    local: int
    degraded: int
    teacher_calls: int
    spent: Decimal
    saved: Decimal
    """What its local answers would have cost, at the lane's mean price for a call."""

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
    saved: Decimal


def daily(lane: Lane, since: date) -> list[Figures]:
    price = _mean_price(_totals(lane))
    return [
        Figures(
            day.date,
            day.requests,
            day.local,
            day.degraded,
            day.teacher_calls,
            day.nanodollars * NANODOLLAR,
            day.local * price,
        )
        for day in lane.days.filter(date__gte=since)
    ]


def status(lane: Lane, today: date) -> LaneStatus:
    totals = _totals(lane, until=today)
    return LaneStatus(
        phase=lane.phase,
        next_step=_next_step(lane),
        examples=lane.examples,
        agreement=lane.windows.values_list("agreement", flat=True).last(),
        sample_rate=policy.sample_rate(lane.standing, lane.rules),
        handoff_below=lane.handoff_below if lane.phase == Phase.AUTONOMOUS else None,
        requests=totals["requests"],
        local_share=totals["local"] / totals["requests"] if totals["requests"] else None,
        spent=totals["nanodollars"] * NANODOLLAR,
        saved=totals["local"] * _mean_price(totals),
    )


def describe(task: Task, today: date) -> dict[str, Any]:
    """The task's atomic status, with that of each journey type under `story_types`."""
    lanes = {lane.story_type: _plain(asdict(status(lane, today))) for lane in task.lanes.all()}
    limits = {"daily_budget": task.daily_budget, "monthly_budget": task.monthly_budget}
    return {
        "name": task.name,
        **lanes.pop("", {}),
        **_plain(limits | asdict(spending(task, today))),
        "story_types": lanes,
    }


def _plain(figures: dict[str, Any]) -> dict[str, Any]:
    return {name: float(one) if isinstance(one, Decimal) else one for name, one in figures.items()}


def _totals(lane: Lane, until: date = date.max) -> dict[str, int]:
    names = ("requests", "local", "teacher_calls", "nanodollars")
    sums = lane.days.filter(date__lte=until).aggregate(*(Sum(name) for name in names))
    return {name: int(sums[f"{name}__sum"] or 0) for name in names}


def _mean_price(totals: dict[str, int]) -> Decimal:
    return totals["nanodollars"] // max(totals["teacher_calls"], 1) * NANODOLLAR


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
