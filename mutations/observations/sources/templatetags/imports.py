from django import template

from mutations.observations.sources.forms import label_of

register = template.Library()
register.filter("use_label", label_of)
