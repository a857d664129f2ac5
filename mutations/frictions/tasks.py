from dataclasses import replace
from datetime import timedelta

from django.db.models import Max, Sum
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.jobs.engine import JobRun, job, periodic
from darwin_site.jobs.models import Job, Queue
from mutations.frictions import descriptions, queries, recurrence, services
from mutations.frictions.models import CLOSED, Friction
from mutations.observations.labels.services import Labels
from mutations.targets.models import Target
from mutations.targets.services import find_target

WATCH_EVERY = timedelta(minutes=15)


@job("frictions.file_issue")
def file_issue(run: JobRun, *, friction_id: str, days: str) -> None:
    from mutations import lifecycle

    row = Friction.objects.get(public_id=friction_id)
    if row.issue_asked_at and not row.issue_url:
        found, labels = replace(queries.remembered(row), days=days), Labels(row.target)
        words = descriptions.title(found.lead, labels), descriptions.body(found, labels)
        marker = f"darwin-friction: {row.public_id}"
        url = lifecycle.open_issue(run, row.target, *words, marker=marker, since=row.issue_asked_at)
        services.record_issue(run.actor, row, url)


@periodic("frictions.watch_closed", every=WATCH_EVERY)
def watch_closed() -> None:
    """A target is looked at once for each arrival of events, and for each friction closed."""
    for target in Target.objects.filter(frictions__state__in=CLOSED).distinct():
        events = target.study.cohorts.aggregate(all=Sum("event_count"))["all"]
        last_entry = target.frictions.aggregate(last=Max("history"))["last"]
        key, stamp = f"returns:{target.public_id}", f"{events}:{last_entry}"
        last = Job.objects.newest(key)
        if events and (not last or last.error_code or last.arguments["stamp"] != stamp):
            title = "Looking for frictions that have come back"
            look_for_returns.enqueue(
                System.DARWIN, on=target, key=key, title=title, target=target.slug, stamp=stamp
            )


@job("frictions.look_for_returns", queue=Queue.LONG)
def look_for_returns(run: JobRun, *, target: str, stamp: str) -> None:
    recurrence.look(find_target(target), timezone.now())
