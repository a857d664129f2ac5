from collections.abc import Iterator

from prometheus_client import Metric

from darwin_site.access.people import count_by_role
from darwin_site.access.throttling import locked_names
from darwin_site.monitoring.metrics import gauge


def collect() -> Iterator[Metric]:
    yield gauge("people", "Active people.", count_by_role().items(), by=["role"])
    yield gauge("locked_names", "Names locked by wrong passwords.", [(len(locked_names()),)])
