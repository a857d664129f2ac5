from collections.abc import Iterator

from prometheus_client import Metric

from darwin_site.backups.health import last_backup
from darwin_site.monitoring.metrics import gauge


def collect() -> Iterator[Metric]:
    last = last_backup()
    yield gauge(
        "last_backup_timestamp_seconds",
        "When `darwin backup` last succeeded, or 0.",
        [(last.timestamp() if last else 0,)],
    )
