"""What an admin may do to a job, which is only what cannot do harm."""

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.jobs import lifecycle
from darwin_site.jobs.kinds import JobKind
from darwin_site.jobs.models import CANCELLED, Job, Status

_HAS_STARTED = "It has started, and stopping it halfway could leave its work half done."


def retry(actor: Actor, job: Job) -> Job:
    """Start the same work as a new job, so that the failure stays on record."""
    require(actor, Role.ADMIN, "retry a job")
    if problem := retry_blocker(job):
        raise Refusal("cannot_retry", problem)
    kind = JobKind(job.name, private=job.is_private)
    with audit.atomic():
        again = kind.enqueue(actor, key=job.key, title=job.title, **job.arguments)
        audit.record(actor, "job.retried", job, name=job.name, new=again.public_id)
    return again


def cancel(actor: Actor, job: Job) -> None:
    require(actor, Role.ADMIN, "cancel a job")
    if problem := cancel_blocker(job):
        raise Refusal("cannot_cancel", problem)
    untouched = Job.objects.filter(pk=job.pk, status=Status.QUEUED, attempt=0)
    with audit.atomic():
        if not lifecycle.fail(job, untouched, Refusal(CANCELLED, "An admin cancelled it.")):
            raise Refusal("cannot_cancel", _HAS_STARTED)
        audit.record(actor, "job.cancelled", job, name=job.name)


def retry_blocker(job: Job) -> str:
    if job.status != Status.FAILED:
        return "Only a failed job can be retried."
    if (policy := lifecycle.policy_of(job.name)) is None:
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
    return _HAS_STARTED if job.attempt else ""
