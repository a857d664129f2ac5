from collections import Counter
from collections.abc import Iterator

from django.db.models import Count, Sum
from prometheus_client import Metric

from darwin_site.gateway.models import ModelCall
from darwin_site.monitoring.metrics import counter


def collect() -> Iterator[Metric]:
    """A call counts once it has ended. Until then its row still changes, and a counter may not."""
    rows = list(
        ModelCall.objects.exclude(outcome=ModelCall.SENT)
        .values_list("profile__name", "outcome")
        .annotate(Count("pk"), Sum("input_tokens"), Sum("output_tokens"), Sum("cost"))
        .order_by()
    )
    tokens: Counter[tuple[str, str]] = Counter()
    cost: dict[str, float] = {}
    for profile, _, _, read, written, paid in rows:
        tokens.update({(profile, "input"): read or 0, (profile, "output"): written or 0})
        cost[profile] = cost.get(profile, 0) + float(paid or 0)
    calls = [row[:3] for row in rows]
    yield counter("model_calls", "Calls to models.", calls, by=["profile", "outcome"])
    yield counter(
        "model_tokens",
        "Tokens that models read and wrote.",
        [(*labels, count) for labels, count in tokens.items()],
        by=["profile", "direction"],
    )
    yield counter("model_cost_dollars", "What calls cost.", cost.items(), by=["profile"])
