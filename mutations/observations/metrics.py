from collections.abc import Iterator

from django.db.models import Max, Sum
from prometheus_client import Metric

from darwin_site.monitoring.metrics import gauge
from mutations.observations.models import Cohort


def collect() -> Iterator[Metric]:
    rows = list(
        Cohort.objects.values_list("study__target__slug", "source").annotate(
            Sum("event_count"), Max("last_ms")
        )
    )
    yield gauge(
        "events_stored",
        "Events that are stored.",
        [(target, source, events) for target, source, events, _ in rows],
        by=["target", "source"],
    )
    yield gauge(
        "last_event_timestamp_seconds",
        "When the newest event happened.",
        [(target, source, last_ms / 1_000) for target, source, _, last_ms in rows],
        by=["target", "source"],
    )
