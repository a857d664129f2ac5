from collections.abc import Iterator

from prometheus_client import Metric

from darwin_site.audit.models import ChainHead
from darwin_site.audit.tasks import damage
from darwin_site.monitoring.metrics import counter, gauge


def collect() -> Iterator[Metric]:
    head = ChainHead.objects.first() or ChainHead()
    yield counter("audit_entries", "Entries in the audit log.", [(head.number,)])
    yield gauge("audit_broken", "1 if the last verification found damage.", [(bool(damage()),)])
