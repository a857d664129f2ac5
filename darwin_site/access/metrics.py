from collections.abc import Iterator

from django.db.models import Count
from prometheus_client import Metric

from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.access.throttling import locked_names
from darwin_site.monitoring.metrics import gauge


def collect() -> Iterator[Metric]:
    active = User.objects.filter(is_active=True).order_by()
    counts = dict(active.values_list("groups__name").annotate(Count("pk")))
    rows = [(role, counts.get(role, 0)) for role in Role.values]
    yield gauge("people", "Active people.", rows, by=["role"])
    yield gauge("locked_names", "Names locked by wrong passwords.", [(len(locked_names()),)])
