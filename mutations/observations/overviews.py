"""The evidence that the workspace shows. It is a cache: nothing cites it, and no audit is kept."""

from datetime import datetime, timedelta

from mutations.observations.evidence import Boundary
from mutations.observations.models import Cohort, Overview
from mutations.observations.sessions import summary_key
from mutations.observations.summaries import Progress, evidence_of

RECHECK_AFTER = timedelta(minutes=1)


def is_current(overview: Overview, cohort: Cohort, now: datetime) -> bool:
    evidence = overview.evidence
    may_have_ended = evidence.open_attempts and now - overview.computed_at >= RECHECK_AFTER
    return evidence.events == cohort.event_count and not may_have_ended


def stored(cohort: Cohort) -> Overview | None:
    """The last one made for the study's present tasks and rules."""
    return Overview.objects.filter(cohort=cohort, key=summary_key(cohort.study.tasks)).first()


def refresh(cohort: Cohort, *, now: datetime, progress: Progress | None = None) -> Overview:
    tasks = cohort.study.tasks
    evidence = evidence_of(cohort, tasks, Boundary(), now=now, progress=progress)
    data = evidence.model_copy(update={"journeys": ()}).outline()
    fields = {"key": summary_key(tasks), "computed_at": now, "data": data}
    return Overview.objects.update_or_create(cohort=cohort, defaults=fields)[0]


def forget(cohort: Cohort) -> None:
    """Drop every cache that spans the cohort's sessions. Call it when any of them is deleted."""
    Overview.objects.filter(cohort=cohort).delete()
