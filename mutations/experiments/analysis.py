"""Plans and results, from a target's events."""

from datetime import date, datetime
from typing import Literal, cast

from darwin_site.errors import Refusal
from mutations.experiments.models import Experiment
from mutations.experiments.rules import assignment, judging
from mutations.experiments.rules.judging import Design
from mutations.experiments.rules.results import Plan, Result
from mutations.observations.queries import reports
from mutations.observations.queries.exposures import Exposures
from mutations.observations.queries.selection import SelectedRows, Selection
from mutations.observations.rules.events import DAY_MS, date_of, to_ms
from mutations.observations.rules.evidence import CLASS_OF_SOURCE
from mutations.observations.rules.exposures import CHANGE, CONTROL
from mutations.observations.rules.properties import to_amount
from mutations.observations.store import summaries
from mutations.targets.models import Target
from mutations.targets.rules.study import StudyTask

Measure = Literal["completion", "value"]

MAX_ARMS = 10
WIDENING_DAYS = 2
"""About how much later a plan ends for beginning with a small share."""


def plan(experiment: Experiment, now: datetime, source: str = "real_user") -> Plan | None:
    """It need not be saved yet. None if too few people have lately tried its task."""
    exposures = _exposures(experiment, source, now)
    past, daily = exposures.lately()
    part = experiment.weight / 100
    enrolled = (
        1 if experiment.widens else assignment.enrolled_part(experiment.share, experiment.weight)
    )
    return judging.plan(
        past,
        experiment.measure,
        daily_people=daily * 2 * part * (1 - part),
        enrolled=enrolled,
        waiting_days=exposures.window_ms / DAY_MS + WIDENING_DAYS * experiment.widens,
        gain=experiment.smallest_effect,
    )


def look(experiment: Experiment, now: datetime, source: str = "real_user") -> Result:
    """The plan allows a look at any time, until one is final."""
    exposures = _exposures(experiment, source, now)
    exposures.to_flag(
        experiment.key, to_ms(experiment.started_at or now), to_ms(experiment.ended_at or now)
    )
    design = Design(
        task=experiment.task,
        variants=list(experiment.split),
        weights=list(experiment.split.values()),
        measure=cast(Measure, experiment.measure),
        planned_people=experiment.planned_people,
        has_steady_split=True,
        evidence_class=CLASS_OF_SOURCE[source],
    )
    return judging.judge(exposures.people([CONTROL, CHANGE]), design, 7 * exposures.daily_people())


def compare(
    target: Target,
    rows: SelectedRows,
    *,
    by: str,
    control: str,
    task: str,
    split: str = "",
    measure: Measure = "completion",
) -> Result:
    """An experiment that another tool assigned. `by` is a flag, or a property that is kept."""
    source, since, until = rows.selection.source, rows.selection.since, rows.selection.until
    intended = _weights(split) if split else {}
    exposures = Exposures(target, rows, task)
    exposures.require_task()
    seen = exposures.to_flag_or_property(
        by,
        _start_of(since) if since else 0,
        _start_of(until) + DAY_MS - 1 if until else rows.now_ms,
    )
    first = seen.named(control, by)
    if intended:
        weights = {seen.named(name, by, or_absent=True): part for name, part in intended.items()}
    else:
        # A flag with variants answers false to those who are not in its experiment.
        has_outsiders = first != CONTROL and len(seen.people) > 2
        weights = {name: 1.0 for name in seen.people if name != CONTROL or not has_outsiders}
    if first not in weights:
        raise Refusal("invalid_split", f"The split must include the control, {first}.")
    if not 2 <= len(weights) <= MAX_ARMS:
        raise Refusal(
            "invalid_arms",
            f"An experiment has 2 to {MAX_ARMS} arms, and {by[:80]} has {len(weights)}: {seen}. "
            "Name the arms in the split.",
        )
    variants = [first, *sorted(weights.keys() - {first})]
    design = Design(
        task=task,
        variants=variants,
        weights=[weights[name] for name in variants],
        measure=measure,
        evidence_class=CLASS_OF_SOURCE[source],
    )
    result = judging.judge(exposures.people(variants), design, 7 * exposures.daily_people())
    others = [name for name in seen.people if name not in weights][:MAX_ARMS]
    notes = (
        [f"These values are no arm, and were passed over: {', '.join(others)}."] if others else []
    )
    return result.model_copy(update={"limitations": result.limitations + notes})


def _weights(split: str) -> dict[str, float]:
    parts = [part.rpartition("=") for part in split.split(",") if part.strip()]
    weights = {name.strip(): to_amount(weight.strip(" %")) or 0 for name, _, weight in parts}
    if "" in weights or len(weights) < max(2, len(parts)) or min(weights.values()) <= 0:
        message = "In a split, give each arm once, with a weight above 0, as in A=50,B=50."
        raise Refusal("invalid_split", message)
    return weights


def _exposures(experiment: Experiment, source: str, now: datetime) -> Exposures:
    target = experiment.target
    definitions = summaries.definitions_of(target.study)
    if experiment.task_definition:
        then = StudyTask.model_validate(experiment.task_definition)
        tasks = {task.id: task for task in definitions.tasks} | {then.id: then}
        definitions = definitions.model_copy(update={"tasks": tuple(tasks.values())})
    summary = summaries.current(target, source, definitions, now=now)
    return Exposures(target, reports.rows_of(summary, Selection(source), now), experiment.task)


def _start_of(day: date) -> int:
    return (day - date_of(0)).days * DAY_MS
