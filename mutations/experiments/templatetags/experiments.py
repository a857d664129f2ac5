from typing import Any

from django import template

from mutations.experiments.charts import chart_of
from mutations.experiments.models import Experiment
from mutations.experiments.rules.results import Result, in_words
from mutations.targets.models import Target

register = template.Library()


@register.inclusion_tag("experiments/_result.html")
def experiment_result(
    result: Result, target: Target, experiment: Experiment | None = None
) -> dict[str, Any]:
    return {"result": result, "target": target, "experiment": experiment, "chart": chart_of(result)}


@register.filter
def effect(amount: float, measure: str = "completion") -> str:
    return in_words(amount, measure)


@register.filter
def percent(rate: float) -> str:
    return f"{rate:.1%}"
