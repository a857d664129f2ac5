from collections.abc import Iterator
from datetime import timedelta

from django.conf import settings
from django.utils import timezone
from kombu.exceptions import OperationalError

from darwin_site.celery import app
from darwin_site.jobs.models import Job, Status
from darwin_site.registry import Finding

PATIENCE = timedelta(minutes=5)


def check() -> Iterator[Finding]:
    try:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0)
    except OperationalError as error:
        yield Finding("Broker", "broken", str(error), "Check REDIS_URL and that Redis is running.")
    else:
        yield Finding("Broker", "ok", "Redis" if settings.REDIS_URL else "embedded")

    overdue = Job.objects.filter(status=Status.QUEUED, run_after__lt=timezone.now() - PATIENCE)
    if count := overdue.count():
        fix = "Run `darwin serve`, or another `darwin worker`."
        yield Finding("Jobs", "missing", f"{count} waiting for over five minutes", fix)
    else:
        yield Finding("Jobs", "ok", "none is overdue")
