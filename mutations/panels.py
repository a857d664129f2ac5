"""What one app of the loop shows on another's page. Templates `{% load panels %}`."""

from typing import Any, cast

from django import template
from django.template import RequestContext

from darwin_site.access.http import SignedInRequest
from mutations.alerts import views as alerts
from mutations.delivery.fixes import views as fixes
from mutations.delivery.models import Execution, Round
from mutations.experiments import controls as experiments
from mutations.frictions.models import Friction
from mutations.frictions.queries import Found
from mutations.genome import queries as genome
from mutations.guards import views as guards
from mutations.memory import views as memory
from mutations.notices import views as notices
from mutations.portfolio.models import Manifest
from mutations.targets.models import Target

register = template.Library()


@register.simple_tag(takes_context=True)
def regression_banner(context: RequestContext, target: Target | None = None) -> str:
    """Above every page of a target. With none, it stands for all of them."""
    return notices.regression_banner(cast(SignedInRequest, context.request), target)


@register.simple_tag(takes_context=True)
def home_alerts(context: RequestContext) -> str:
    return alerts.home_alerts(cast(SignedInRequest, context.request))


@register.simple_tag(takes_context=True)
def home_targets(context: RequestContext) -> str:
    """Each task's trend, and the costliest open frictions."""
    return alerts.home_targets(cast(SignedInRequest, context.request))


@register.simple_tag(takes_context=True)
def guard_results(context: RequestContext, round_: Round) -> str:
    return guards.review_section(cast(SignedInRequest, context.request), round_)


@register.simple_tag
def repeat_warnings(round_: Round) -> str:
    return memory.review_warnings(round_)


@register.simple_tag(takes_context=True)
def fix_this(context: RequestContext, friction: Found) -> str:
    """The main button of a friction's page, for its `actions` block."""
    return fixes.fix_this(cast(SignedInRequest, context.request), friction)


@register.inclusion_tag("genome/_answers.html")
def answers(friction: Friction) -> dict[str, Any]:
    """The changes that set out to fix it, newest first, each with its verdict."""
    own = friction.history.values_list("change", flat=True) if friction.pk else []
    changes = genome.changes(friction.target).once_each().filter(pk__in=own)
    return {"target": friction.target, "entries": list(map(genome.TimelineEntry.of, changes))}


@register.simple_tag(takes_context=True)
def experiment_panel(context: RequestContext, manifest: Manifest, change: Execution | None) -> str:
    return experiments.panel(cast(SignedInRequest, context.request), manifest, change)
