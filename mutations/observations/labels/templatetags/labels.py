"""Controls as people know them: by their label or name, where they have one."""

from typing import Any
from urllib.parse import urlencode

from django import template

from darwin_site.access.roles import Role
from mutations.observations.labels.rules import is_generated, route_of_control
from mutations.observations.labels.services import Labels
from mutations.observations.rules.evidence import Signal
from mutations.targets.models import Target

register = template.Library()

register.filter("route_of_control", route_of_control)


@register.simple_tag
def control_labels(target: Target) -> Labels:
    return Labels(target)


@register.filter
def labelled(control: str, labels: Labels) -> str:
    return labels.anywhere(control) or control


@register.simple_tag
def relabelled(sentence: str, control: str | None, route: str, labels: Labels) -> str:
    """A stored sentence about a control, with the label that it has now."""
    label = control and labels.on(route, control)
    return sentence.replace(f"“{control}”", f"“{label}”") if label else sentence


@register.inclusion_tag("labels/_control.html", takes_context=True)
def control(
    context: template.Context,
    control: str,
    labels: Labels,
    route: str | None = "",
    findable: bool = False,
) -> dict[str, Any]:
    """The label beside the id. Give `route` where it is known, as a page may have its own label."""
    return {
        "control": control,
        "label": labels.on(route, control) if route else labels.anywhere(control),
        "findable": (findable or is_generated(control)) and labels.target.production_origins,
        "slug": labels.target.slug,
        "route": route,
        "filters": urlencode(scope.parameters) if (scope := context.get("scope")) else "",
    }


@register.inclusion_tag("labels/_source.html", takes_context=True)
def control_source(context: template.Context, signal: Signal) -> dict[str, Any]:
    """Viewers see the files that a change may touch, as they do in a review. Admins see all."""
    _, source = context["labels"].of_signal(signal)
    may_see = source and (source.is_mutable or context["user"].has_role(Role.ADMIN))
    return {"source": source if may_see else None, "target": context["labels"].target}
