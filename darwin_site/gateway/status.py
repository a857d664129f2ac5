from collections import Counter
from collections.abc import Iterator

from django.db.models import Count, Sum

from darwin_site.core.reports import Diagnosis, Metric
from darwin_site.errors import Refusal
from darwin_site.gateway import hosts, services
from darwin_site.gateway.models import ModelCall, ModelProfile, key_for


def health_checks() -> Iterator[Diagnosis]:
    """This makes no model call, since one may cost money."""
    if profile := ModelProfile.objects.default():
        try:
            key_for(profile)
        except Refusal as refusal:
            yield Diagnosis("Model", "missing", f"{profile} cannot be called", refusal.message)
        else:
            yield Diagnosis("Model", "ok", f"{profile.model} at {profile.address}")
    elif found := ", ".join(offer.name for offer in services.available_models()):
        fix = "An admin can take one up under Admin, Models."
        yield Diagnosis("Model", "missing", f"none is chosen, but Darwin found {found}", fix)
    else:
        keys = ", ".join(service.variable for service in hosts.SERVICES)
        fix = f"Set a key ({keys}), start Ollama, or add a profile under Admin, Models."
        yield Diagnosis(
            "Model", "missing", "there is no model; people can still write mutations", fix
        )


def metrics() -> Iterator[Metric]:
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
    yield Metric(
        "model_calls", "Calls to models.", calls, by=["profile", "outcome"], kind="counter"
    )
    yield Metric(
        "model_tokens",
        "Tokens that models read and wrote.",
        [(*labels, count) for labels, count in tokens.items()],
        by=["profile", "direction"],
        kind="counter",
    )
    yield Metric(
        "model_cost_dollars", "What calls cost.", cost.items(), by=["profile"], kind="counter"
    )
