from django import template
from django.template import RequestContext
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from mutations.targets import workspaces
from mutations.targets.models import Target

register = template.Library()


@register.simple_tag(takes_context=True)
def banners(context: RequestContext, target: Target | None = None) -> SafeString:
    shown = ((banner(context.request, target),) for banner in workspaces.banners)
    return format_html_join("", "{}", shown)
