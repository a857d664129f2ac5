"""Frictions in the lists of other pages."""

from collections.abc import Sequence

from django import template

from mutations.frictions import queries
from mutations.frictions.models import State
from mutations.frictions.queries import Found
from mutations.observations.rules.catalogue import RULES
from mutations.observations.views import charts

register = template.Library()


@register.simple_tag(takes_context=True)
def leading_frictions(context: template.Context, task: str = "") -> list[Found]:
    """Those still to be fixed. A pack is a record, so it lists what it found then."""
    every = queries.ranked(context["target"], context["evidence"])
    every = queries.in_task(every, task) if task else every
    states = list(State) if context.get("pack") else (State.OPEN, State.BEING_FIXED)
    return queries.open_first(every, states=states)


@register.filter
def with_costs(frictions: Sequence[Found]) -> list[tuple[Found, charts.Range | None]]:
    ranges = {
        one.id: drawn for one, drawn in charts.ranges([f.lead for f in frictions if f.is_seen])
    }
    return [(found, ranges.get(found.lead.id)) for found in frictions]


@register.filter
def rule_titles(found: Found) -> str:
    titles = dict.fromkeys(RULES[one.rule].title for one in (found.lead, *found.signals))
    return ", ".join(titles).capitalize()
