"""Signals and tasks as pages draw them."""

from collections.abc import Sequence
from typing import Any

from django import template

from mutations.observations import rules, workspace
from mutations.observations.evidence import Signal, TaskSummary

register = template.Library()

register.filter("behaviour", rules.behaviour)
register.filter("cost", rules.cost)
register.filter("is_costly", rules.is_costly)
register.filter("query", workspace.query_for)


@register.filter
def rule(signal: Signal) -> rules.Rule:
    return rules.RULES[signal.rule]


@register.inclusion_tag("observations/_signals.html")
def signal_list(
    signals: Sequence[Signal], base: str, query: str = "", start: int = 1
) -> dict[str, Any]:
    """Each links to `base`, its id and `query`. Intervals share one scale, which starts at zero."""
    costly = {s.id: s.interval for s in signals if s.interval and rules.is_costly(s)}
    longest = max((high for _, high in costly.values()), default=1)

    def bar(signal: Signal) -> dict[str, str] | None:
        if signal.id not in costly:
            return None
        low, high = costly[signal.id]
        points = {"low": low, "high": high, "estimate": signal.lost_completions or 0}
        return {name: f"{3 + 94 * value / longest:.1f}%" for name, value in points.items()}

    rows = [(number, signal, bar(signal)) for number, signal in enumerate(signals, start)]
    return {"rows": rows, "base": base, "query": query}


@register.inclusion_tag("observations/_task.html")
def task_card(task: TaskSummary) -> dict[str, Any]:
    def share(count: int) -> str:
        return f"{100 * count / max(1, task.attempts):.1f}%"

    steps = [(s, share(s.reached), share(s.reached - s.stopped)) for s in task.funnel]
    return {"task": task, "steps": steps, "succeeded": share(task.successes)}
