"""Controls as people know them: by their label, where they have one."""

from collections.abc import Mapping
from typing import Any

from django import template

from mutations.observations.labels.naming import is_generated
from mutations.observations.labels.services import labels_of
from mutations.targets.models import Target

register = template.Library()


class Labels(dict[str, str]):
    """From a control's id to its label. It knows its target, so that tags can link there."""

    def __init__(self, target: Target) -> None:
        super().__init__(labels_of(target))
        self.target = target


@register.simple_tag
def control_labels(target: Target) -> Labels:
    return Labels(target)


@register.filter
def labelled(control: str, labels: Mapping[str, str]) -> str:
    return labels.get(control, control)


@register.inclusion_tag("labels/_control.html")
def control(control: str, labels: Labels, route: str = "") -> dict[str, Any]:
    """The label beside the id. Give `route` to have the overlay look there."""
    return {
        "control": control,
        "label": labels.get(control),
        "findable": is_generated(control) and labels.target.production_origins,
        "slug": labels.target.slug,
        "route": route,
    }
