"""Signals and tasks as pages draw them, and links that keep the filters."""

from typing import Any
from urllib.parse import urlencode

from django import template
from django.urls import reverse
from django.utils.formats import date_format
from django.utils.html import format_html
from django.utils.text import capfirst

from mutations.observations.labels.services import Labels
from mutations.observations.models import Cycle
from mutations.observations.queries import cycles, properties
from mutations.observations.queries.deployments import arrivals
from mutations.observations.queries.scope import naming, query_for
from mutations.observations.queries.segments import place_of
from mutations.observations.queries.selection import parameter_of
from mutations.observations.queries.trends import MAX_PATH_LENGTH, Point, TaskPath
from mutations.observations.rules import catalogue, faults, windows
from mutations.observations.rules.evidence import (
    Evidence,
    RouteVitals,
    Signal,
    TaskSummary,
    Vital,
)
from mutations.observations.rules.findings import Case
from mutations.observations.rules.periods import Period
from mutations.observations.rules.properties import OF_A_VISIT, OTHERS
from mutations.observations.rules.vitals import METRICS, Metric
from mutations.observations.views import charts
from mutations.targets.models import Target
from mutations.targets.rules.study import StudyTask

CYCLES_SHOWN = 10

register = template.Library()

register.filter("cost", catalogue.cost)
register.filter("is_costly", catalogue.is_costly)
register.filter("estimate", catalogue.estimate)
register.filter("place", place_of)
register.filter("who", catalogue.who)
register.filter("whole", catalogue.whole)
register.filter("query", query_for)
register.filter("share_of", charts.percent)
register.filter("as_chart", charts.trend)
register.filter("as_sparks", charts.sparks)
register.filter("as_stages", charts.stages)
register.filter("parameter", parameter_of)
register.filter("as_window", windows.in_words)
register.filter("properties_present", properties.present)
register.filter("property_choices", properties.choices)


@register.filter
def behaviour(signal: Signal, labels: Labels) -> str:
    return catalogue.behaviour(signal, labels.on(signal.route, signal.target or ""))


@register.filter
def rule(signal: Signal) -> catalogue.Rule:
    return catalogue.RULES[signal.rule]


@register.filter
def cases(signal: Signal) -> list[tuple[str, Case]]:
    """What went wrong, the commonest first."""
    said = [(capfirst(faults.fault(signal.rule, case)), case) for case in faults.cases(signal)]
    return said if any(words for words, _ in said) else []


@register.filter
def form_of(signal: Signal) -> str | None:
    return signal.target if signal.rule in ("form_rejected", "form_abandoned") else None


@register.simple_tag
def vital_metrics() -> list[Metric]:
    return list(METRICS.values())


@register.filter
def readings(route: RouteVitals) -> list[tuple[Metric, Vital | None, str]]:
    return [
        (METRICS[name], vital, METRICS[name].in_words(vital.p75) if vital else "")
        for name, vital in route.by_metric.items()
    ]


@register.filter
def spelled_out(path: TaskPath) -> list[str]:
    return [*path.routes[:MAX_PATH_LENGTH], *("…" for _ in path.routes[MAX_PATH_LENGTH:])]


@register.filter
def seconds(milliseconds: int) -> str:
    if milliseconds < 120_000:
        return f"{milliseconds / 1_000:.{0 if milliseconds >= 10_000 else 1}f}\N{NO-BREAK SPACE}s"
    if milliseconds < 2 * windows.HOUR_MS:
        return f"{milliseconds / 60_000:,.0f}\N{NO-BREAK SPACE}min"
    if (hours := milliseconds / windows.HOUR_MS) < 48:
        return f"{hours:.0f}\N{NO-BREAK SPACE}h"
    return f"{hours / 24:.1f}\N{NO-BREAK SPACE}days"


@register.filter
def amount(value: float) -> str:
    """An event's worth has no currency."""
    return f"{value:,.{0 if value == int(value) or abs(value) >= 10_000 else 2}f}"


@register.filter
def definition_in(task_id: str, evidence: Evidence) -> StudyTask:
    return evidence.definition(task_id)


@register.filter
def task_named(evidence: Evidence | None, task_id: str) -> TaskSummary | None:
    return next((task for task in evidence.tasks if task.id == task_id), None) if evidence else None


@register.filter
def signal_like(evidence: Evidence | None, signal: Signal) -> Signal | None:
    return (
        next((one for one in evidence.signals if one.id == signal.id), None) if evidence else None
    )


@register.simple_tag(takes_context=True)
def deployment_marks(context: template.Context, points: list[Point]) -> list[charts.Mark]:
    if not (rows := context.get("rows")):
        return []
    return charts.marks(
        points, arrivals(context["target"], rows, points[0].since, points[-1].until)
    )


@register.filter
def property_title(name: str) -> str:
    """The names that a team has listed stay as they typed them."""
    if name.startswith("utm_") and name in OF_A_VISIT:
        return f"UTM {name.removeprefix('utm_')}"
    return {"os": "OS"}.get(name, capfirst(name) if name.isalpha() else name)


@register.simple_tag(takes_context=True)
def filtered(context: template.Context, name: str = "", value: str | None = None) -> str:
    """This page with one more filter, or without that property's. With no name, without any."""
    query = context["request"].GET.copy()
    dropped = [parameter_of(name)] if name else [*context["scope"].selection.parameters]
    if value and query.get("by") == name:
        dropped += ["by", "more"]
    for parameter in (*dropped, "page", "menu", "counting"):
        query.pop(parameter, None)
    if value:
        query[parameter_of(name)] = value
    return f"?{query.urlencode()}"


@register.simple_tag(takes_context=True)
def group_href(context: template.Context, key: str, **selection: Any) -> str:
    """As `journeys_href`, within one group of the page's breakdown. The rest have no one list."""
    among = {parameter_of(context["scope"].breakdown.by): key}
    return "" if key == OTHERS else journeys_href(context, **selection, **among)


@register.simple_tag
def recent_cycles(target: Target) -> list[tuple[Period, Cycle | None]]:
    newest = cycles.periods_of(target)[:CYCLES_SHOWN]
    return [(period, cycles.opening_of(target, period)) for period in newest]


@register.simple_tag(takes_context=True)
def link(context: template.Context, page: str, *arguments: str, **selection: Any) -> str:
    """A workspace page, about the same events as this one. Keywords join its query.

    So do the properties of the segment `among`, if the context has one.
    """
    if page == "journeys" and context.get("is_outdated"):
        return ""  # Today's list is no longer what the pack counted.
    if scope := context.get("scope"):
        parameters = scope.parameters
    else:
        parameters = naming(evidence) if (evidence := context.get("evidence")) else {}
    given = {name: value for name, value in selection.items() if value not in ("", None)}
    among = {parameter_of(name): value for name, value in (context.get("among") or {}).items()}
    query = urlencode(parameters | among | given)
    name = page if ":" in page else f"observations:{page}"
    address = reverse(name, args=[context["target"].slug, *arguments])
    return f"{address}?{query}" if query else address


@register.simple_tag(takes_context=True)
def before_href(context: template.Context, page: str, *arguments: str, **selection: Any) -> str:
    """The attributes that link a figure of the period before to its own page."""
    since, until = context["rows_before"].since, context["rows_before"].until
    address = link(context, page, *arguments, since=since, until=until, **selection)
    days = (date_format(day, "j M Y") for day in (since, until))
    return format_html('href="{}" title="{} to {}"', address, *days)


@register.simple_tag(takes_context=True)
def journeys_href(context: template.Context, **selection: Any) -> str:
    """The attribute that links a count to its list, if there is still such a list."""
    address = link(context, "journeys", **selection)
    return address and format_html('href="{}"', address)
