"""What a person may do to a job, which is only what cannot do harm."""

from darwin_site.access.actors import Actor, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.jobs import engine
from darwin_site.jobs.engine import JobKind
from darwin_site.jobs.models import CANCELLED, Job, Status


def retry(actor: Actor, job: Job) -> Job:
    """Start the same work as a new job, so that the failure stays on record."""
    require(actor, Role.ADMIN, "retry a job")
    if problem := retry_blocker(job):
        raise Refusal("cannot_retry", problem)
    kind = JobKind(job.name, private=job.is_private)
    with audit.atomic():
        again = kind.enqueue(actor, key=job.key, title=job.title, on=job.target, **job.arguments)
        audit.record(actor, "job.retried", job, name=job.name, new=again.public_id)
    return again


def cancel(actor: Actor, job: Job) -> None:
    """An admin may cancel any job that has not begun. See `may_stop` for those that have."""
    require(actor, Role.OPERATOR, "cancel this job", on=job.target)
    if not may_stop(actor, job):
        require(actor, Role.ADMIN, "cancel this job")
    if problem := cancel_blocker(job):
        raise Refusal("cannot_cancel", problem)
    row = Job.objects.active().filter(pk=job.pk)
    if not _is_stoppable(job):
        row = row.filter(status=Status.QUEUED, attempt=0)
    who = "Whoever started it" if person(actor) == job.started_by else "An admin"
    why = f"{who} cancelled it."
    if job.status == Status.RUNNING:
        why += " A provider may still charge for anything that a model had been asked."
    with audit.atomic():
        if not engine.fail(job, row, Refusal(CANCELLED, why)):
            job.refresh_from_db()
            raise Refusal("cannot_cancel", cancel_blocker(job))
        audit.record(actor, "job.cancelled", job, name=job.name)


def may_stop(actor: Actor, job: Job) -> bool:
    """A job that waits for a model can be stopped halfway, by its starter or an admin."""
    user = person(actor)
    is_theirs = user is None or user.pk == job.started_by_id or user.has_role(Role.ADMIN)
    return is_theirs and _is_stoppable(job)


def retry_blocker(job: Job) -> str:
    if job.status != Status.FAILED:
        return "Only a failed job can be retried."
    if (policy := engine.policy_of(job.name)) is None:
        return "Darwin no longer has this kind of job."
    if Job.objects.newest(job.key) != job:
        return "A newer job has taken its place."
    if not policy.repeatable:
        return "It may cost money or act outside Darwin. Start it again from its own page."
    if policy.on_failure:
        return "Its failure has been acted on. Start it again from its own page."
    return ""


def cancel_blocker(job: Job) -> str:
    if not job.is_active:
        return "It has finished."
    if job.attempt and not _is_stoppable(job):
        return "It has started, and stopping it halfway could leave its work half done."
    return ""


def _is_stoppable(job: Job) -> bool:
    policy = engine.policy_of(job.name)
    return bool(policy and policy.stoppable)
