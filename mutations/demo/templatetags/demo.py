from typing import Any
from urllib.parse import urlsplit

from django import template
from django.template import RequestContext

from mutations.demo import examples, queries
from mutations.observations.models import EvidencePack
from mutations.targets.models import Target

register = template.Library()


@register.inclusion_tag("demo/_guide.html", takes_context=True)
def sample_guide(context: RequestContext, target: Target) -> dict[str, Any]:
    step = queries.next_step(target)
    is_here = context.request.path == urlsplit(step.url).path
    return {"target": target, "step": step, "stages": queries.STAGES, "is_here": is_here}


@register.simple_tag
def example_blocker(pack: EvidencePack) -> str:
    return "" if examples.SOUND.cited_signals(pack) else examples.NOT_CITED
