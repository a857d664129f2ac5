from django import template

from darwin_site.lib import markdown

register = template.Library()
register.filter(markdown.text)
register.filter(markdown.fenced)
