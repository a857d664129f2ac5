"""Starting a test of a target's setup, carrying it out, and recording how it ended."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.jobs import engine, heartbeats
from darwin_site.jobs import services as jobs
from darwin_site.jobs.models import Job, ProcessKind
from darwin_site.jobs.models import Status as JobStatus
from darwin_site.lib import cancellation
from mutations.rehearsals.models import Rehearsal, Status
from mutations.rehearsals.status import fingerprint
from mutations.rehearsals.steps import Rehearser
from mutations.targets import mirrors
from mutations.targets.models import Target, lock_target
from mutations.targets.repository import current_base

KEPT = 10
FOLLOW_SECONDS = 0.5


def start(actor: Actor, target: Target) -> Rehearsal:
    """One that is under way stands for it."""
    from mutations.rehearsals import tasks  # which imports this module

    require(actor, Role.OPERATOR, "test a target's setup", on=target)
    if not target.repository:
        raise Refusal("no_repository", f"{target} has no repository. Add one under Setup.")
    with audit.atomic():
        lock_target(target.pk)
        if running := target.rehearsals.filter(status=Status.RUNNING).first():
            return running
        rehearsal = target.rehearsals.create()
        old = target.rehearsals.values_list("pk", flat=True)[KEPT:]
        target.rehearsals.filter(pk__in=list(old)).delete()
        tasks.rehearse.enqueue(
            actor,
            on=target,
            key=rehearsal.job_key,
            title=f"Testing the setup of {target}",
            rehearsal_id=rehearsal.public_id,
        )
        audit.record(actor, "target.setup_test_started", target)
    return rehearsal


def start_and_follow(actor: Actor, target: Target, tell: Callable[[str], None]) -> Rehearsal:
    """A worker does it if one is alive, since its toolchains are the ones that count."""
    engine.sweep(timezone.now())  # an earlier command may have been killed halfway
    rehearsal = start(actor, target)
    job, told = Job.objects.get(key=rehearsal.job_key), [""]

    def tell_news() -> None:
        job.refresh_from_db()
        if job.note and job.note != told[-1]:
            told.append(job.note)
            tell(job.note)

    try:
        while job.is_active:
            if job.status == JobStatus.QUEUED and not _has_worker():
                with cancellation.watched(tell_news):
                    engine.execute(job.public_id)
            else:
                time.sleep(FOLLOW_SECONDS)
                engine.sweep(timezone.now())  # there may be no scheduler to notice a lost worker
            tell_news()
    except KeyboardInterrupt:
        jobs.cancel(actor, job)
    rehearsal.refresh_from_db()
    return rehearsal


def _has_worker() -> bool:
    return any(each.alive for each in heartbeats.pulses() if each.part == ProcessKind.LONG_WORKER)


def carry_out(rehearsal: Rehearsal, progress: Callable[[str, int], None]) -> None:
    """Each step is stored as it ends, so that the page shows it and a stop loses none."""
    progress("Reading the target file", 0)
    rehearsal.commit, contract = current_base(mirrors.fetch(rehearsal.target))
    row = _running(rehearsal)
    row.update(commit=rehearsal.commit, fingerprint=fingerprint(rehearsal.target, contract))
    steps = []
    with closing(Rehearser(rehearsal, contract, progress).steps()) as coming:
        for step in coming:
            steps.append(step)
            row.update(results=[asdict(each) for each in steps])
    problem = next((step.summary for step in steps if step.status == "failed"), "")
    finish(rehearsal, Status.FAILED if problem else Status.PASSED, problem, now=timezone.now())


def finish(rehearsal: Rehearsal, status: Status, problem: str, *, now: datetime) -> None:
    with audit.atomic():
        if _running(rehearsal).update(status=status, problem=problem, finished_at=now):
            audit.record(
                System.DARWIN, "target.setup_test_finished", rehearsal.target, status=status.value
            )


def _running(rehearsal: Rehearsal) -> QuerySet[Rehearsal]:
    return Rehearsal.objects.filter(pk=rehearsal.pk, status=Status.RUNNING)
