from datetime import timedelta

from django.utils import timezone

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.roles import Role
from darwin_site.jobs.kinds import job, periodic
from darwin_site.jobs.lifecycle import Run
from darwin_site.jobs.models import Job, Queue
from mutations.delivery.models import Execution
from mutations.genome import comparing, measuring  # noqa: F401 (`comparing` declares a job)
from mutations.genome.gates import SIDES
from mutations.observations.cycles import open_cycle
from mutations.observations.models import Cause

CHECK_EVERY = timedelta(minutes=5)
RETRY_AFTER = timedelta(hours=1)


@job("genome.measure", queue=Queue.LONG)
def measure(run: Run, *, execution_id: str) -> None:
    def report(side: str, done: int, total: int) -> None:
        percent = 45 * SIDES.index(side) + 45 * done // total
        run.progress(f"The {side} cohort: {done:,} of {total:,} sessions", percent)

    execution = Execution.objects.get(public_id=execution_id)
    measuring.measure(run.actor, execution, now=timezone.now(), progress=report)


@periodic("genome.measure_grown", every=CHECK_EVERY)
def measure_grown() -> None:
    now = timezone.now()
    for execution in measuring.due(now):
        last = last_job(execution)
        if not (last and last.error_code and now - last.created_at < RETRY_AFTER):
            _enqueue(System.DARWIN, execution)


def start_measuring(actor: Actor, execution: Execution) -> Job:
    require(actor, Role.OPERATOR, "measure a change")
    if refusal := measuring.obstacle(execution):
        raise refusal
    return _enqueue(actor, execution)


def after_release(execution: Execution) -> None:
    assert execution.deployment, "The database gives every released execution a deployment."
    cause = Cause.ROLLBACK if execution.reverts else Cause.RELEASE
    open_cycle(System.DARWIN, execution.deployment, cause)
    if execution.reverts:
        measuring.invalidate(execution.reverts, execution, now=timezone.now())
    else:
        _enqueue(System.DARWIN, execution)


def last_job(execution: Execution) -> Job | None:
    return Job.objects.newest(_key(execution))


def _enqueue(actor: Actor, execution: Execution) -> Job:
    return measure.enqueue(
        actor, key=_key(execution), title="Measuring the outcome", execution_id=execution.public_id
    )


def _key(execution: Execution) -> str:
    return f"outcome:{execution.public_id}"
