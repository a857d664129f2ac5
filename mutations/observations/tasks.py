from datetime import datetime, timedelta

from django.utils import timezone

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.roles import Role
from darwin_site.jobs.engine import JobRun, RunAgain, job, periodic
from darwin_site.jobs.models import Job, Queue
from mutations.observations import packs
from mutations.observations.models import Summary
from mutations.observations.queries import cohorts
from mutations.observations.queries.cohorts import AnyCohort
from mutations.observations.store import summaries, upkeep
from mutations.observations.store.sealing import Progress
from mutations.targets.models import Study, Target
from mutations.targets.services import find_target

INLINE_EVENTS = 50_000
"""Up to this many events of a class are summarised while the page waits."""
REFRESH_AT_MOST_EVERY = timedelta(minutes=1)
MAX_HELPERS = 16
OFFER_AGAIN_AFTER = timedelta(seconds=3)
_MAX_KEY = 200


@job("observations.build_pack", queue=Queue.LONG)
def build_pack(run: JobRun, *, target: str, source: str, app_version: str) -> str:
    pack = packs.request_pack(
        run.actor,
        find_target(target),
        now=timezone.now(),
        app_version=app_version,
        source=source,
        progress=reporting_to(run),
        share=ask_for_help,
    )
    return pack.get_absolute_url()


@job("observations.summarise", queue=Queue.LONG)
def summarise(run: JobRun, *, target: str, source: str) -> None:
    found = find_target(target)
    definitions, report = summaries.definitions_of(found.study), reporting_to(run)
    now = timezone.now()
    summaries.current(found, source, definitions, now=now, progress=report, share=ask_for_help)


@job("observations.summarise_shards", queue=Queue.LONG)
def summarise_shards(run: JobRun, *, summary_id: str) -> None:
    summary = Summary.objects.filter(public_id=summary_id, finished_at=None).first()
    if summary and not summaries.help_with(summary):
        raise RunAgain(OFFER_AGAIN_AFTER, "Waiting for a worker that is free")


@job("observations.seal", queue=Queue.LONG)
def seal(run: JobRun, *, target: str) -> None:
    def report(done: int, total: int) -> None:
        run.progress(f"{done:,} of {total:,} events moved", 100 * done // total)

    upkeep.file_events(find_target(target), timezone.now(), report)


# Also at the start, since an upgrade leaves every event in the inbox.
@periodic("observations.look_after_files", every=timedelta(minutes=5), at_start=True)
def look_after_files() -> None:
    now = timezone.now()
    for target in Target.objects.all():
        if upkeep.is_due(target, now):
            title, slug = f"Moving the events of {target} into files", target.slug
            seal.enqueue(System.DARWIN, on=target, key=f"seal:{slug}", title=title, target=slug)
        upkeep.sweep(target, now)


def start_build(
    actor: Actor, target: Target, app_version: str | None, source: str | None
) -> AnyCohort:
    require(actor, Role.OPERATOR, "build an evidence pack", on=target)
    cohort = cohorts.for_pack(target, app_version, source)
    build_pack.enqueue(
        actor,
        on=target,
        key=_key("pack", cohort),
        title="Building the evidence pack",
        **_names(cohort),
    )
    return cohort


def last_build(cohort: AnyCohort) -> Job | None:
    return Job.objects.newest(_key("pack", cohort))


def summary_now(study: Study, source: str, *, now: datetime) -> tuple[Summary | None, Job | None]:
    """What a page can show at once, and the job that is working on something newer."""
    target, definitions = study.target, summaries.definitions_of(study)
    summary = summaries.stored(target, source, definitions)
    if summary and summaries.is_current(summary):
        return summary, None
    if cohorts.class_size(target, source) <= INLINE_EVENTS:
        return summaries.current(target, source, definitions, now=now), None
    key = f"summary:{target.slug}:{source}"
    last = Job.objects.newest(key)
    just_ran = last and last.finished_at and now - last.finished_at < REFRESH_AT_MOST_EVERY
    if last and just_ran and (summary or last.error_code):
        return summary, last  # Steady traffic must not keep a worker busy.
    title = "Summarising new events" if summary else "Summarising events"
    names = {"target": target.slug, "source": source}
    return summary, summarise.enqueue(System.DARWIN, on=target, key=key, title=title, **names)


def ask_for_help(summary: Summary, shards: int) -> None:
    """One job for each other worker that could take some."""
    for number in range(min(shards - 1, MAX_HELPERS)):
        summarise_shards.enqueue(
            System.DARWIN,
            on=summary.target,
            key=f"shards:{summary.public_id}:{number}",
            title="Helping to summarise events",
            summary_id=summary.public_id,
        )


def _names(cohort: AnyCohort) -> dict[str, str]:
    target = cohort.study.target.slug
    return {"target": target, "source": cohort.source, "app_version": cohort.app_version}


def _key(kind: str, cohort: AnyCohort) -> str:
    return ":".join([kind, *_names(cohort).values()])[:_MAX_KEY]


def reporting_to(run: JobRun) -> Progress:
    def report(done: int, total: int) -> None:
        run.progress("Reading events", 100 * done // total)

    return report
