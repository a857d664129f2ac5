"""Declaring background work, asking for it, and running it.

    @job("observations.build_pack", queue=Queue.LONG)
    def build_pack(run: JobRun, *, target: str) -> str: ...

    build_pack.enqueue(actor, key=f"pack:{slug}", title="Building evidence", on=target, target=slug)

Every move from queued to finished is a conditional update of the job's row.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from celery.signals import beat_init
from django.core.exceptions import ObjectDoesNotExist
from django.db import DatabaseError, IntegrityError, connection, transaction
from django.db.models import Exists, F, Model, OuterRef, Q, QuerySet
from django.utils import timezone
from kombu.exceptions import OperationalError

from darwin_site.access.actors import Actor, System, person
from darwin_site.audit import log as audit
from darwin_site.celery import app
from darwin_site.errors import Refusal
from darwin_site.jobs.models import CANCELLED, Job, Queue, Status
from darwin_site.lib import cancellation, logs
from darwin_site.lib.outages import Outage, explain

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=60)
RESEND_AFTER = timedelta(seconds=60)
MAX_WORKERS_LOST = 3
KEEP_FINISHED = timedelta(days=90)
FORGET_AT_ONCE = 5_000

Handler = Callable[..., str | None]


@dataclass(frozen=True)
class JobPolicy:
    handler: Handler
    queue: Queue
    repeatable: bool
    stoppable: bool
    on_failure: Callable[[Job], None] | None


policies: dict[str, JobPolicy] = {}


class RunAgain(Exception):
    """Raised by a handler that is waiting for something, to free its worker meanwhile."""

    def __init__(self, after: timedelta, note: str) -> None:
        super().__init__(after, note)
        self.after = after
        self.note = note


class LeaseLost(Exception):
    """The job was taken from this worker, which must stop."""


@dataclass(frozen=True)
class JobRun:
    """A handler's view of its job."""

    job: Job

    @property
    def actor(self) -> Actor:
        return self.job.started_by or System.DARWIN

    def progress(self, note: str, percent: int | None = None) -> None:
        if not _held(self.job).update(note=note[:300], progress=percent):
            raise LeaseLost

    def check_wanted(self) -> None:
        """A refusal, so that whatever was waiting for a reply records why it got none."""
        with suppress(DatabaseError):  # a reply that is being paid for outlasts a short outage
            if not _held(self.job).exists():
                raise Refusal(CANCELLED, "It was stopped before the reply came.")


class JobKind:
    def __init__(self, name: str, *, private: bool) -> None:
        self.name = name
        self.private = private

    def enqueue(
        self,
        actor: Actor,
        *,
        key: str,
        title: str,
        on: Model | None = None,
        **arguments: str | int | bool | None,
    ) -> Job:
        """Store the job in the caller's transaction. An active job with `key` stands for it.

        `on` is the target that it works on. People who are limited to others never see the job.
        """
        while not (job := Job.objects.active().filter(key=key).first()):
            try:
                with transaction.atomic():
                    job = Job.objects.create(
                        name=self.name,
                        key=key,
                        title=title[:200],
                        arguments=arguments,
                        started_by=person(actor),
                        target_id=on.pk if on else None,
                        is_private=self.private,
                    )
            except IntegrityError:
                if not Job.objects.filter(key=key).exists():
                    raise
            else:
                transaction.on_commit(partial(send, job))
                break
        return job


def job(
    name: str,
    *,
    queue: Queue = Queue.SHORT,
    repeatable: bool = True,
    stoppable: bool = False,
    private: bool = False,
    on_failure: Callable[[Job], None] | None = None,
) -> Callable[[Handler], JobKind]:
    """Make a handler a job. It may return the address of its result, or raise a `Refusal`.

    A `repeatable` job starts again when its worker is lost, so it must check what already
    happened. Any other fails then, and waits for a person. `on_failure` runs in the
    transaction that marks the job failed, whatever the cause. A `private` job is shown only to
    whoever started it, and to admins.

    A `stoppable` job waits for a model or a command. Whoever started it may stop it at any point:
    it fails as `cancelled`, and the request that it is waiting for is closed.
    """

    def declare(handler: Handler) -> JobKind:
        policies[name] = JobPolicy(handler, queue, repeatable, stoppable, on_failure)

        @app.task(name=name)
        def task(job_id: str) -> None:
            execute(job_id)

        return JobKind(name, private=private)

    return declare


def periodic(
    name: str, *, every: timedelta, at_start: bool = False
) -> Callable[[Callable[[], None]], Callable[[], None]]:
    """Run a quick function on a schedule. A missed turn is dropped, since the next one follows."""

    def declare(function: Callable[[], None]) -> Callable[[], None]:
        task = app.task(name=name)(function)
        seconds = every.total_seconds()
        app.add_periodic_task(seconds, task.s(), name=name, expires=seconds)
        if at_start:
            beat_init.connect(lambda **_: task.apply_async(expires=seconds), weak=False)
        return function

    return declare


def policy_of(name: str) -> JobPolicy | None:
    if name not in policies:  # a web process imports only the jobs that it starts
        app.loader.import_default_modules()
    return policies.get(name)


def send(job: Job) -> None:
    """Tell a worker about `job`. If the broker is down or loses it, the sweep sends it again."""
    eta = job.run_after if job.run_after > timezone.now() else None
    try:
        app.send_task(
            job.name, [job.public_id], queue=policies[job.name].queue.value, eta=eta, retry=False
        )
    except (OperationalError, OSError) as error:
        logger.warning("Job %s waits for the broker: %s", job.public_id, error)
    else:
        _unchanged(job).filter(status=Status.QUEUED).update(sent_at=timezone.now())


def execute(job_id: str) -> None:
    job = _claim(job_id, timezone.now())
    if job is None:
        return
    started = time.monotonic()
    with logs.about(job=job.public_id, task=job.name):
        _work(job)
        fields = {"code": job.error_code or None, "ms": round((time.monotonic() - started) * 1_000)}
        logger.info("Worked", extra={"fields": fields})


def _work(job: Job) -> None:
    policy, run = policies[job.name], JobRun(job)
    watched = cancellation.watched(run.check_wanted) if policy.stoppable else nullcontext()
    try:
        with _lease_renewed(job), watched:
            result_url = policy.handler(run, **job.arguments)
    except RunAgain as again:
        job.run_after = timezone.now() + again.after
        if _held(job).update(
            status=Status.QUEUED, run_after=job.run_after, sent_at=None, note=again.note[:300]
        ):
            send(job)
    except LeaseLost:
        logger.warning("Job %s was taken from this worker", job.public_id)
    except Refusal as refusal:
        fail(job, _held(job), refusal)
    except ObjectDoesNotExist:
        fail(job, _held(job), Refusal("deleted", "What this job worked on has been deleted."))
    except Exception as error:
        if outage := explain(error):
            return _interrupted(job, outage)
        logger.exception("Job %s failed unexpectedly", job.public_id)
        message = f"Darwin met an unexpected error. The worker's log has it under {job.public_id}."
        fail(job, _held(job), Refusal("internal_error", message))
    else:
        _held(job).update(
            status=Status.SUCCEEDED,
            progress=100,
            note="",
            result_url=result_url or "",
            finished_at=timezone.now(),
        )


def _interrupted(job: Job, outage: Outage) -> None:
    """As when its worker is lost. If even this cannot be written, the lease runs out instead."""
    logger.warning("Job %s was interrupted: %s", job.public_id, outage)
    if not connection.in_atomic_block:
        connection.close()  # it may be the one that broke
    if not _start_again(job, _held(job), run_after=timezone.now() + LEASE, note=outage.message):
        fail(job, _held(job), outage)


def _start_again(job: Job, row: QuerySet[Job], **changes: str | datetime) -> bool:
    """Queue the job in `row` if it may be repeated, and say whether it may."""
    if may := policies[job.name].repeatable and job.workers_lost + 1 < MAX_WORKERS_LOST:
        row.update(
            status=Status.QUEUED, sent_at=None, workers_lost=F("workers_lost") + 1, **changes
        )
    return may


def sweep(now: datetime) -> None:
    """Recover from lost workers and lost messages."""
    known = Job.objects.filter(name__in=policies)
    for job in known.filter(status=Status.RUNNING, lease_until__lt=now):
        expired = _held(job).filter(lease_until__lt=now)
        if not _start_again(job, expired):
            message = "The worker stopped during this job. Start it again when you are ready."
            fail(job, expired, Refusal("worker_lost", message))

    unheard = Q(sent_at=None) | Q(sent_at__lt=now - RESEND_AFTER)
    for job in known.filter(unheard, status=Status.QUEUED, run_after__lte=now).order_by("pk"):
        send(job)


def forget_old(now: datetime) -> None:
    """The newest job of each key stays, since pages read their state from it."""
    newer = Job.objects.filter(key=OuterRef("key"), pk__gt=OuterRef("pk"))
    old = Job.objects.filter(Exists(newer), finished_at__lt=now - KEEP_FINISHED)
    Job.objects.filter(pk__in=list(old.values_list("pk", flat=True)[:FORGET_AT_ONCE])).delete()


def _claim(job_id: str, now: datetime) -> Job | None:
    due = Job.objects.filter(status=Status.QUEUED, run_after__lte=now)
    job = due.filter(public_id=job_id).first()
    if job is None or not due.filter(pk=job.pk, attempt=job.attempt).update(
        status=Status.RUNNING, attempt=job.attempt + 1, lease_until=now + LEASE
    ):
        return None
    job.status, job.attempt = Status.RUNNING, job.attempt + 1
    return job


def _unchanged(job: Job) -> QuerySet[Job]:
    return Job.objects.filter(pk=job.pk, attempt=job.attempt)


def _held(job: Job) -> QuerySet[Job]:
    """The job's row, while nobody has claimed it since. This fences off a stalled worker."""
    return _unchanged(job).filter(status=Status.RUNNING)


def fail(job: Job, row: QuerySet[Job], refusal: Refusal) -> bool:
    """Fail the job if it is still in `row`, and say whether it was."""
    job.error_code, job.error = refusal.code, refusal.message.replace("\0", "")
    with audit.atomic():
        failed = row.update(
            status=Status.FAILED,
            error_code=job.error_code,
            error=job.error,
            finished_at=timezone.now(),
        )
        if failed and (policy := policy_of(job.name)) and policy.on_failure:
            with suppress(ObjectDoesNotExist):
                policy.on_failure(job)
        if failed and job.started_by:
            audit.record(job.started_by, "job.failed", job, name=job.name, code=refusal.code)
    return bool(failed)


@contextmanager
def _lease_renewed(job: Job) -> Iterator[None]:
    finished = threading.Event()

    def renew() -> None:
        while not finished.wait(LEASE.total_seconds() / 4):
            try:
                _held(job).update(lease_until=timezone.now() + LEASE)
            except DatabaseError as error:
                logger.warning("Job %s could not renew its lease: %s", job.public_id, error)
            finally:
                connection.close()

    thread = threading.Thread(target=renew, name=f"lease-{job.public_id}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
