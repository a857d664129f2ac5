from collections.abc import Iterator
from datetime import timedelta

from django.conf import settings
from django.utils import timezone
from kombu.exceptions import OperationalError

from darwin_site.celery import app
from darwin_site.jobs.heartbeats import Pulse, pulses
from darwin_site.jobs.models import Job, Part, Status
from darwin_site.registry import Finding

PATIENCE = timedelta(minutes=5)


def check() -> Iterator[Finding]:
    yield broker()
    heard = pulses()
    has_been_started = any(pulse.alive or pulse.silent for pulse in heard)
    for pulse in heard:
        yield _process(pulse, has_been_started=has_been_started)

    overdue = Job.objects.filter(status=Status.QUEUED, run_after__lt=timezone.now() - PATIENCE)
    if count := overdue.count():
        fix = "Run `darwin serve`, or another `darwin worker`."
        yield Finding("Jobs", "missing", f"{count} waiting for over five minutes", fix)
    else:
        yield Finding("Jobs", "ok", "none is overdue")


def broker() -> Finding:
    try:
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except OperationalError as error:
        return Finding("Broker", "broken", str(error), "Check REDIS_URL and that Redis is running.")
    return Finding("Broker", "ok", "Redis" if settings.REDIS_URL else "embedded")


def _process(pulse: Pulse, *, has_been_started: bool) -> Finding:
    """An installation that is simply switched off is not broken."""
    name = str(pulse.part.label)
    if pulse.alive:
        return Finding(name, "ok", f"running as {', '.join(one.process for one in pulse.alive)}")
    alone = "scheduler" if pulse.part is Part.SCHEDULER else f"worker --queue {pulse.part}"
    fix = f"Run `darwin serve`, or `darwin {alone}`."
    if pulse.silent:
        last = pulse.silent[0]
        detail = f"{last.process} has been silent since {last.seen_at:%Y-%m-%d %H:%M:%S} UTC"
        return Finding(name, "broken", detail, fix)
    return Finding(name, "broken" if has_been_started else "missing", "not running", fix)
