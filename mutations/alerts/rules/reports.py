"""What an alert, the home page and a digest say. Each is stored as JSON, and hashed nowhere."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Literal

from pydantic import BaseModel

from darwin_site.lib.wording import count
from mutations.alerts.rules.shares import Share, standard_errors

_NOTABLE = 2.5
_WEEKLY_DRIFT = 0.02


class Commit(BaseModel):
    sha: str
    subject: str = ""


class NamedFriction(BaseModel):
    id: str
    sentence: str
    cost: str = ""


class Finding(BaseModel):
    """`before` and `after` count the people who finished a task, or who did not meet a friction."""

    before: Share
    after: Share
    recovered: Share | None = None
    within_ms: int | None = None
    """For a task with a window: the time in which a success counted."""
    suspects: list[str] = []
    """The versions that may have brought it. None does, if it began between deployments."""
    previous: str = ""
    step: str = ""
    route: str = ""
    friction: NamedFriction | None = None
    commits: list[Commit] = []
    has_more_commits: bool = False


class TaskRates(BaseModel):
    """Rated attempts and their successes, in some days and in as many before."""

    id: str
    now: Share
    before: Share | None = None
    days: list[tuple[date, date, int, int]] = []
    """The points of its trend."""

    @property
    def movement(self) -> Literal["better", "worse", ""]:
        """Blank where chance and a week's usual drift would explain it."""
        if not (self.before and self.before.size and self.now.size):
            return ""
        score = standard_errors(self.before, self.now, 2 * _WEEKLY_DRIFT**2)
        return "worse" if score >= _NOTABLE else "better" if score <= -_NOTABLE else ""

    @property
    def sentence(self) -> str:
        assert self.before
        return f"{self.id} went from {self.before.rate:.0%} to {self.now.rate:.0%}"


class Outlook(BaseModel):
    """Some days of one target, small enough to store and to show at once."""

    evidence_class: str
    since: date
    until: date
    sessions: int
    tasks: list[TaskRates]
    frictions: list[NamedFriction]
    """The costliest that were open."""


class Week(Outlook):
    fixed: list[NamedFriction] = []
    returned: list[NamedFriction] = []
    new: list[NamedFriction] = []
    """Costly, and not seen in the week before."""
    deployments: int = 0

    @property
    def better(self) -> list[TaskRates]:
        return [task for task in self.tasks if task.movement == "better"]

    @property
    def worse(self) -> list[TaskRates]:
        return [task for task in self.tasks if task.movement == "worse"]

    @property
    def summary(self) -> str:
        """Short enough for a notice, whose page has the rest."""
        better = _some(self.better, (len(self.fixed), "fixed friction"))
        worse = _some(self.worse, (len(self.new) + len(self.returned), "new or returning friction"))
        fix = self.frictions[0].sentence if self.frictions else "no friction is open."
        return f"Better: {better}. Worse: {worse}. Fix next: {fix}"


def worst_step(before: Sequence[int], after: Sequence[int], stages: int) -> int:
    """Of the stages after the start, the one whose own loss has grown most.

    Each attempt is given as the furthest stage that it reached.
    """

    def passing(reached: Sequence[int], stage: int) -> float:
        came, went_on = (sum(one >= least for one in reached) for least in (stage - 1, stage))
        return (went_on + 1) / (came + 1)

    return min(range(1, stages), key=lambda stage: passing(after, stage) / passing(before, stage))


def worst_route(
    before: Iterable[str], people_before: int, after: Iterable[str], people: int
) -> str:
    """Of the routes on which attempts were left, the one whose share has grown most."""
    was, now = Counter(before), Counter(after)
    return max(sorted(now), key=lambda at: now[at] / people - was[at] / people_before, default="")


def _some(tasks: Sequence[TaskRates], frictions: tuple[int, str]) -> str:
    said = [task.sentence for task in tasks[:2]]
    others = (len(tasks) - 2, "more task"), frictions
    said += [count(number, noun) for number, noun in others if number > 0]
    return ", ".join(said) or "nothing clear"
