from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Count, Min
from django.utils import timezone
from prometheus_client import Metric

from darwin_site.jobs import lifecycle
from darwin_site.jobs.heartbeats import pulses
from darwin_site.jobs.models import ACTIVE, Job, Queue, Status
from darwin_site.monitoring.metrics import gauge


def collect() -> Iterator[Metric]:
    now, jobs = timezone.now(), Job.objects.order_by()
    yield gauge(
        "processes",
        "Schedulers, and workers of each queue, that are alive.",
        [(pulse.part.value, len(pulse.alive)) for pulse in pulses()],
        by=["part"],
    )
    yield gauge(
        "jobs_active",
        "Jobs that are queued or running.",
        jobs.filter(status__in=ACTIVE).values_list("name", "status").annotate(Count("pk")),
        by=["name", "status"],
    )
    recent = jobs.filter(finished_at__gte=now - timedelta(hours=1))
    yield gauge(
        "jobs_finished_last_hour",
        "Jobs that succeeded or failed in the last hour.",
        recent.values_list("name", "status").annotate(Count("pk")),
        by=["name", "status"],
    )
    waits = dict.fromkeys(Queue.values, 0.0)
    due = jobs.filter(status=Status.QUEUED, run_after__lte=now)
    for name, since in due.values_list("name").annotate(Min("run_after")):
        if policy := lifecycle.policy_of(name):
            waits[policy.queue] = max(waits[policy.queue], (now - since).total_seconds())
    yield gauge(
        "queue_wait_seconds", "How long the oldest due job has waited.", waits.items(), by=["queue"]
    )
