"""Frictions in the lists of other pages."""

from collections.abc import Sequence

from django import template
from django.utils.html import format_html

from darwin_site.lib.wording import count
from mutations.frictions import queries
from mutations.frictions.models import State
from mutations.frictions.queries import Found
from mutations.frictions.rules import friction_id
from mutations.observations.rules.catalogue import RULES, is_costly, whole
from mutations.observations.rules.evidence import Evidence
from mutations.observations.templatetags.observations import before_href, signal_like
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


@register.simple_tag(takes_context=True)
def before_figure(context: template.Context, found: Found) -> str:
    """Of the same signal in the period before, and linked to its page for those days."""
    before: Evidence = context["before"]()
    if was := signal_like(before, found.lead):
        seen = count(was.attempts, "attempt") if was.task else count(was.sessions, "session")
        lost = f", about {whole(was.lost_completions or 0):,} lost" if is_costly(was) else ""
        href = before_href(context, "frictions:detail", was.id)
        return format_html('<a class="figure" {}>Before: {}{}.</a>', href, seen, lost)
    # A segment's gap can be there unnoticed, and a long list of signals is cut short.
    is_known = before.sessions and before.signals_found == len(before.signals)
    is_new = not any(friction_id(one) == found.id for one in before.signals)
    return (
        "Not seen in the period before." if is_known and is_new and not found.lead.segment else ""
    )


@register.filter
def rule_titles(found: Found) -> str:
    titles = dict.fromkeys(RULES[one.rule].title for one in (found.lead, *found.signals))
    return ", ".join(titles).capitalize()
