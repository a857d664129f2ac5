"""Versions by their date and subject. Templates have these tags without `{% load %}`."""

from django import template
from django.template import Context
from django.utils.html import format_html
from django.utils.safestring import SafeString

from mutations.observations.queries.versions import Versions
from mutations.observations.rules.periods import SEPARATOR
from mutations.targets.models import Target

register = template.Library()


@register.simple_tag(takes_context=True)
def version_text(context: Context, target: Target, name: object) -> str:
    """`name` is a version, a period, a commit or a deployment. For an option or a title."""
    # What is looked up lasts for the request, so that no row of a list costs a query.
    keeper = getattr(context, "request", context)
    known: dict[int, Versions] = vars(keeper).setdefault("_versions", {})
    return known.setdefault(target.pk, Versions(target)).label(str(name))


@register.simple_tag(takes_context=True)
def version(context: Context, target: Target, name: object) -> SafeString:
    """The same, with the name that events and commands use in its tooltip."""
    names = " to ".join(dict.fromkeys(str(name).split(SEPARATOR, 1)))
    label = version_text(context, target, name)
    return format_html('<span class="version" title="{}">{}</span>', names, label)
