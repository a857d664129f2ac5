from django import template

from mutations.genome import markdown

register = template.Library()
register.filter(markdown.text)
register.filter(markdown.fenced)
