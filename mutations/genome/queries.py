"""What Genome shows: every change to a target with what became of it, and forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, partial

from django.core.cache import cache
from django.db.models import Prefetch, QuerySet
from django.urls import reverse

from mutations.delivery.models import Execution, ExecutionQuerySet
from mutations.delivery.states import State
from mutations.experiments.models import Experiment
from mutations.genome import charts
from mutations.genome.models import Outcome, OutcomeStatus
from mutations.genome.rules import formula, statistics
from mutations.genome.rules.fitness import MIN_PARTICIPANTS, Fitness, Numbers
from mutations.genome.rules.gates import SIDES
from mutations.genome.rules.outcome import CohortFacts, SignalChange
from mutations.genome.rules.statistics import Noise
from mutations.observations.models import EvidencePack
from mutations.observations.queries.events import sessions_between
from mutations.observations.rules.events import from_ms, to_ms
from mutations.observations.rules.evidence import SOURCE_OF_CLASS
from mutations.observations.store import figures
from mutations.targets.models import Target


@dataclass(frozen=True)
class ReportSide:
    name: str
    facts: CohortFacts | None
    pack: EvidencePack | None


@dataclass(frozen=True)
class FitnessReport:
    fitness: Fitness
    baseline: ReportSide
    evolved: ReportSide
    signals: Sequence[SignalChange]
    helped_task: str | None = None

    @property
    def sides(self) -> tuple[ReportSide, ReportSide]:
        return self.baseline, self.evolved

    @property
    def tone(self) -> str:
        numbers = self.fitness.numbers
        return charts.VERDICT_TONES[numbers.verdict] if numbers else "neutral"

    @property
    def component_rows(self) -> list[charts.IntervalRow]:
        return charts.component_rows(self.fitness.numbers) if self.fitness.numbers else []

    @cached_property
    def task_rows(self) -> list[charts.IntervalRow]:
        numbers = self.fitness.numbers
        return charts.task_rows(numbers, self.helped_task) if numbers else []

    @property
    def helped(self) -> charts.IntervalRow | None:
        return next((row for row in self.task_rows if row.label == self.helped_task), None)


def changes(target: Target) -> ExecutionQuerySet:
    """Newest first. A rollback is part of the entry of the change that it undoes."""
    newest = Outcome.objects.select_related("rollback__released_by")[:1]
    return (
        target.executions.filter(reverts=None)
        .select_related("manifest", "deployment", "started_by", "released_by", "dropped_by")
        .prefetch_related(Prefetch("outcomes", newest, to_attr="newest_outcomes"))
    )


@dataclass(frozen=True)
class TimelineEntry:
    execution: Execution
    outcome: Outcome | None

    @classmethod
    def of(cls, change: Execution) -> "TimelineEntry":
        """`change` comes from `changes`."""
        return cls(change, next(iter(vars(change)["newest_outcomes"]), None))

    @property
    def is_rolled_back(self) -> bool:
        return bool(self.outcome and self.outcome.status == OutcomeStatus.ROLLED_BACK)

    @cached_property
    def experiment(self) -> Experiment | None:
        """That which measures it in place of an outcome, once it has started."""
        if not self.execution.flag:
            return None
        return Experiment.objects.filter(execution=self.execution).exclude(started_at=None).first()

    @property
    def is_retained(self) -> bool:
        return self.execution.state == State.RELEASED

    @property
    def is_dropped(self) -> bool:
        return self.execution.is_dropped

    @property
    def fate(self) -> str:
        """As the exports name it. Pages show the change's own state."""
        if self.is_rolled_back:
            return "Rolled back"
        if self.is_dropped:
            return self.execution.get_state_display()
        return "Retained" if self.is_retained else "In progress"

    @property
    def numbers(self) -> Numbers | None:
        return self.outcome.contents.fitness.numbers if self.outcome else None

    @property
    def has_regressed(self) -> bool:
        return bool(self.numbers and self.numbers.verdict == "regressed")

    @property
    def is_superseded(self) -> bool:
        """Whether its evolved cohort has stopped growing, as production has moved on."""
        target, own = self.execution.target, self.execution.deployment
        if own and target.measures_by_period:
            return target.executions.filter(deployment__verified_at__gt=own.verified_at).exists()
        live = target.deployments.current()
        return bool(own and live and live.app_version != own.app_version)

    @property
    def automated_comparison_url(self) -> str:
        """Only where browsers prompted a change that no person has judged yet."""
        change = self.execution
        is_unjudged = self.is_retained and not self.numbers and not change.flag
        if not (
            is_unjudged and change.deployment and change.manifest.evidence_class == "automated"
        ):
            return ""
        pair = {
            "baseline": change.manifest.pack.app_version,
            "evolved": change.deployment.app_version,
            "evidence_class": "automated",
        }
        return reverse("genome:compare", args=[change.target.slug], query=pair)

    @property
    def happened_at(self) -> datetime:
        deployment = self.execution.deployment
        return deployment.verified_at if deployment else self.execution.created_at

    @property
    def people(self) -> dict[str, str]:
        """Who took each step so far."""
        execution = self.execution
        steps = {
            "Approved": execution.manifest.created_by or "Darwin",
            "Started": execution.started_by or "Darwin",
            "Released": execution.released_by,
        }
        if self.is_dropped:
            steps[self.fate] = execution.dropped_by
        if self.outcome and self.outcome.rollback:
            steps["Rolled back"] = self.outcome.rollback.released_by or "Darwin"
        return {step: str(person) for step, person in steps.items() if person}

    def measurements(self) -> QuerySet[Outcome]:
        """Newest first, and without the numbers that a rollback cleared."""
        return self.execution.outcomes.shown()

    def report(self) -> FitnessReport | None:
        if self.outcome is None:
            return None
        document, ids = (
            self.outcome.contents,
            (self.outcome.baseline_pack_id, self.outcome.evolved_pack_id),
        )
        packs = self.execution.target.packs.light().in_bulk(filter(None, ids))
        facts = document.baseline, document.evolved
        baseline, evolved = map(ReportSide, SIDES, facts, map(packs.get, ids))
        return FitnessReport(
            document.fitness, baseline, evolved, document.signals, document.helped_task
        )


def looks(outcomes: Sequence[Outcome]) -> list[tuple[Outcome, charts.IntervalRow | None]]:
    """Each outcome with its interval. They share a scale, which shows the interval narrowing."""
    found = [outcome.contents.fitness.numbers for outcome in outcomes]
    reach = charts.reach_of(numbers.score for numbers in found if numbers)
    rows = (charts.score_row(numbers, reach) if numbers else None for numbers in found)
    return list(zip(outcomes, rows, strict=True))


GAINS = (1, 2, 3, 5, 10)
RECENT = timedelta(days=7)
PERIOD_DAYS = 14


@dataclass(frozen=True)
class Forecast:
    sessions_a_day: float
    is_recent: bool
    """Whether the traffic is that of the last week, or else the evidence's own."""
    days: dict[int, int | None]
    """By gain in points. None is beyond the horizon."""
    lag: int
    """How many of those days pass before an attempt at every task counts."""


def forecast(pack: EvidencePack, *, now: datetime) -> Forecast | None:
    """None when too few people in `pack` finished an attempt to show how much they differ."""
    noise = cache.get_or_set(f"genome.noise:{pack.hash}", lambda: _noise(pack), timeout=None)
    if noise is None:
        return None
    recent = _recent_sessions_a_day(pack, now)
    traffic = recent or pack.sessions / statistics.days_covered(pack.outline)
    rated = [task.rated for task in pack.outline.tasks]
    # The noise is that of the rated attempts, which the sessions of the last days are not among.
    growth = 1 + sum(each.recent for each in rated) / sum(each.attempts for each in rated)
    share, lag = growth * traffic / pack.sessions, statistics.days_to_rate(pack.outline)
    if pack.target.measures_by_period:
        # The baseline will be the last days of deployments, however much this pack covers.
        days = min(PERIOD_DAYS, max(noise.days, _days_of_history(pack, now)))
        noise, share = noise.scaled(share * days, days=days), 1 / days
    needed = {
        gain: statistics.days_to_show(gain, noise, share_a_day=share, lag=lag) for gain in GAINS
    }
    return Forecast(traffic, bool(recent), needed, lag)


def _noise(pack: EvidencePack) -> Noise | None:
    from mutations.genome.rules.attempts import load  # NumPy is slow to load
    from mutations.genome.rules.bootstrap import score_noise

    tasks = formula.scored_tasks(pack.evidence)
    [attempts] = load([pack.evidence], tasks, partial(figures.read, figures.folder_of(pack.target)))
    if attempts.participants < MIN_PARTICIPANTS:
        return None
    return score_noise(attempts, tasks, seed=pack.hash)


def _recent_sessions_a_day(pack: EvidencePack, now: datetime) -> float | None:
    source = SOURCE_OF_CLASS[pack.evidence_class]
    sessions, first = sessions_between(pack.target, source, to_ms(now - RECENT), to_ms(now))
    return None if first is None else sessions / max(1, (now - from_ms(first)) / timedelta(days=1))


def _days_of_history(pack: EvidencePack, now: datetime) -> int:
    first = pack.target.deployments.last()
    return (now - first.verified_at).days if first else 0
