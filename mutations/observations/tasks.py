from datetime import datetime

from django.utils import timezone

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.roles import Role
from darwin_site.jobs.kinds import job
from darwin_site.jobs.lifecycle import Run
from darwin_site.jobs.models import Job, Queue
from mutations.observations import cohorts, overviews, packs
from mutations.observations.models import Cohort, Overview
from mutations.observations.summaries import Progress
from mutations.targets.models import Target

INLINE_EVENTS = 50_000
"""A cohort up to this size is summarised while the page waits."""


@job("observations.build_pack", queue=Queue.LONG)
def build_pack(run: Run, *, cohort_id: int) -> str:
    cohort = Cohort.objects.get(pk=cohort_id)
    pack = packs.build_pack(
        run.actor,
        cohort.study.target,
        now=timezone.now(),
        app_version=cohort.app_version,
        source=cohort.source,
        progress=_reporting_to(run),
    )
    return pack.get_absolute_url()


@job("observations.refresh_overview", queue=Queue.LONG)
def refresh_overview(run: Run, *, cohort_id: int) -> None:
    cohort = Cohort.objects.get(pk=cohort_id)
    overviews.refresh(cohort, now=timezone.now(), progress=_reporting_to(run))


def start_build(
    actor: Actor, target: Target, app_version: str | None, source: str | None
) -> Cohort:
    require(actor, Role.OPERATOR, "build an evidence pack")
    cohort = cohorts.for_pack(target, app_version, source)
    build_pack.enqueue(
        actor, key=f"pack:{cohort.pk}", title="Building the evidence pack", cohort_id=cohort.pk
    )
    return cohort


def last_build(cohort: Cohort) -> Job | None:
    return Job.objects.newest(f"pack:{cohort.pk}")


def overview_now(cohort: Cohort, *, now: datetime) -> tuple[Overview | None, Job | None]:
    """What a page can show at once, and the job that is working on something newer."""
    overview = overviews.stored(cohort)
    if overview and overviews.is_current(overview, cohort, now):
        return overview, None
    if cohort.event_count <= INLINE_EVENTS:
        return overviews.refresh(cohort, now=now), None
    key = f"overview:{cohort.pk}"
    last = Job.objects.newest(key)
    just_ran = last and last.finished_at and now - last.finished_at < overviews.RECHECK_AFTER
    if last and just_ran and (overview or last.error_code):
        return overview, last  # Steady traffic must not keep a worker busy.
    title = "Summarising new events"
    return overview, refresh_overview.enqueue(
        System.DARWIN, key=key, title=title, cohort_id=cohort.pk
    )


def _reporting_to(run: Run) -> Progress:
    def report(done: int, total: int) -> None:
        run.progress(f"{done:,} of {total:,} sessions", 100 * done // total)

    return report
