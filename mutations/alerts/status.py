from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Count
from django.utils import timezone

from darwin_site.core.reports import Diagnosis, Metric
from darwin_site.jobs.models import Job, Status
from mutations.alerts import models
from mutations.alerts.models import Alert

LATE_AFTER = timedelta(minutes=5)


def health_checks() -> Iterator[Diagnosis]:
    """No alert must not be mistaken for no fall."""
    checks = Job.objects.filter(name="alerts.check")
    if failed := checks.filter(status=Status.FAILED).first():
        detail = f"{failed.title} failed. {failed.error}"
        yield Diagnosis("Alerts", "missing", detail, "It is tried again every two minutes.")
    elif late := checks.active().filter(created_at__lt=timezone.now() - LATE_AFTER).first():
        detail = f"{late.title} has taken over five minutes"
        yield Diagnosis("Alerts", "missing", detail, "Run another `darwin worker --queue short`.")
    else:
        yield Diagnosis("Alerts", "ok", "no check is late or has failed")


def metrics() -> Iterator[Metric]:
    rows = Alert.objects.filter(status=models.Status.OPEN).order_by()
    counts = rows.values_list("target__slug", "kind").annotate(Count("pk"))
    yield Metric("open_alerts", "Alerts that have not ended.", counts, by=["target", "kind"])
