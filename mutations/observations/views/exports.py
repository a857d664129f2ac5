"""The workspace's lists, as the rows of a spreadsheet."""

from collections.abc import Iterable, Iterator, Mapping

from darwin_site.lib.files.tables import Row
from mutations.observations.labels.services import Labels
from mutations.observations.queries.cohorts import PageCohort
from mutations.observations.queries.funnels import FunnelGroup, stage_labels
from mutations.observations.rules import catalogue
from mutations.observations.rules.evidence import Evidence
from mutations.observations.rules.timelines import JourneyLine
from mutations.targets.rules.study import StudyTask


def signal_rows(evidence: Evidence, labels: Labels) -> Iterator[Row]:
    yield (
        *("rank", "id", "rule", "task", "route", "target", "label", "sentence"),
        *("events", "attempts", "sessions", "participants"),
        *("lost_completions", "lost_low", "lost_high", "evidence_class", "app_version"),
        *("lost_value", "segment", "step", "hits_most"),
    )
    for rank, signal in enumerate(evidence.signals, 1):
        label = labels.on(signal.route, signal.target or "")
        yield (
            *(rank, signal.id, signal.rule, signal.task, signal.route, signal.target),
            *(label, catalogue.behaviour(signal, label)),
            *(signal.events, signal.attempts, signal.sessions, signal.participants),
            *(signal.lost_completions, *(signal.interval or (None, None))),
            *(evidence.evidence_class, evidence.app_version),
            *(signal.lost_value, _cell(signal.segment)),
            signal.step.number if signal.step else None,
            _cell(signal.hits_most.segment if signal.hits_most else None),
        )


def _cell(segment: Mapping[str, str] | None) -> str:
    return "; ".join(f"{name}={value}" for name, value in sorted((segment or {}).items()))


def task_rows(evidence: Evidence) -> Iterator[Row]:
    figures = (
        *("id", "attempts", "successes", "failed", "abandoned", "open"),
        *("median_interactions", "median_duration_ms"),
    )
    yield (
        *figures,
        "evidence_class",
        "app_version",
        "unknown",
        "rated_attempts",
        "rated_successes",
        "finished_later",
        "value",
    )
    for task in evidence.tasks:
        values = (getattr(task, name) for name in figures)
        rates = task.unknown, task.rated.attempts, task.rated.successes
        yield (
            *(*values, evidence.evidence_class, evidence.app_version, *rates),
            *(task.finished_later, task.value),
        )


def funnel_rows(
    task: StudyTask, by: str, groups: Iterable[FunnelGroup], cohort: PageCohort
) -> Iterator[Row]:
    """A row for each step of each group, which a spreadsheet can pivot."""
    yield (
        *("task", "property", "key", "step", "match", "reached", "value"),
        *("evidence_class", "app_version"),
    )
    labels = stage_labels(task)
    for group in groups:
        for step, (label, reached) in enumerate(zip(labels, group.reached, strict=True)):
            value = group.value if step == len(group.reached) - 1 else None
            yield (
                *(task.id, by, group.key, step, label, reached, value),
                *(cohort.evidence_class, cohort.app_version),
            )


def journey_rows(
    visits: Iterable[JourneyLine], evidence_class: str, app_version: str
) -> Iterator[Row]:
    yield (
        *("id", "participant", "viewport", "started_at", "duration_ms", "events", "outcomes"),
        *("evidence_class", "app_version"),
    )
    for visit in visits:
        outcomes = "; ".join(f"{task}: {outcome}" for task, outcome, _ in visit.outcomes)
        yield (
            *(visit.id, visit.participant, visit.viewport, visit.started_at, visit.duration_ms),
            *(visit.events, outcomes, evidence_class, app_version),
        )
