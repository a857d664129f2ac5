"""The components that every page is built from. Templates have them without `{% load %}`."""

from datetime import datetime
from typing import Any, cast

from django import template
from django.template import RequestContext
from django.template.loader import render_to_string
from django.templatetags.static import static
from django.utils.html import format_html
from django.utils.safestring import SafeString

from darwin_site.access.http import SignedInRequest
from darwin_site.access.roles import Role
from darwin_site.core.concurrency import SHOWN, fingerprint
from darwin_site.jobs import services as jobs
from darwin_site.lib.wording import day_and_time
from darwin_site.navigation import Menu

register = template.Library()


@register.simple_tag(takes_context=True)
def main_menu(context: RequestContext) -> Menu:
    return Menu(cast(SignedInRequest, context.request))


@register.simple_tag
def icon(name: str) -> SafeString:
    """One of the symbols in static/site/icons.svg."""
    markup = '<svg class="icon" aria-hidden="true"><use href="{}#{}"></use></svg>'
    return format_html(markup, static("site/icons.svg"), name)


@register.simple_tag
def badge(text: str, tone: str = "neutral") -> SafeString:
    """Tones are neutral, good, warn, bad and info."""
    return format_html('<span class="badge {}">{}</span>', tone, text)


@register.simple_tag
def evidence_badge(evidence_class: str) -> SafeString:
    tone = {"measured": "good", "automated": "info"}.get(evidence_class, "warn")
    return badge(str(evidence_class).capitalize(), tone)


@register.simple_tag
def short_hash(value: str) -> SafeString:
    return format_html('<code title="{}">{}</code>', value, value[:12])


@register.inclusion_tag("components/when.html")
def when(at: datetime | None) -> dict[str, Any]:
    """A time, in the reader's zone."""
    return {"moment": at, "text": at and day_and_time(at)}


@register.inclusion_tag("components/stat.html")
def stat(label: str, value: Any, href: str = "", note: str = "") -> dict[str, Any]:
    value = f"{value:,}" if isinstance(value, int) else value
    return {"label": label, "value": value, "href": href, "note": note}


@register.inclusion_tag("components/meter.html")
def meter(value: float, label: str, of: float = 100, tone: str = "info") -> dict[str, Any]:
    percent = max(0, min(100, round(100 * value / of))) if of else 0
    return {"percent": percent, "label": label, "tone": tone}


@register.inclusion_tag("components/button.html", takes_context=True)
def submit(
    context: RequestContext, label: str, role: str = "", blocked: str = "", style: str = ""
) -> dict[str, Any]:
    """A form's button. When `role` is lacking or `blocked` is given, it is off and says why."""
    if role and not context["user"].has_role(Role(role)):
        blocked = f"Needs the {role} role."
    return {"label": label, "blocked": blocked, "style": style}


@register.inclusion_tag("components/action.html", takes_context=True)
def action(
    context: RequestContext,
    label: str,
    url: str,
    role: str = "",
    blocked: str = "",
    style: str = "",
    confirm: str = "",
    **fields: Any,
) -> dict[str, Any]:
    """A button that asks `confirm`, then posts any other keywords to `url` as hidden fields.

    `shown` is what the press rests on, for `require_as_shown`.
    """
    if SHOWN in fields:
        fields[SHOWN] = fingerprint(fields[SHOWN])
    button = submit(context, label, role, blocked, style)
    return {**button, "url": url, "confirm": confirm, "fields": fields}


@register.simple_tag
def shown(value: object) -> SafeString:
    """What a form that is written out by hand rests on, for `require_as_shown`."""
    return format_html('<input type="hidden" name="{}" value="{}">', SHOWN, fingerprint(value))


@register.simple_block_tag
def notice(content: SafeString, tone: str = "info") -> SafeString:
    return format_html('<div class="notice {}" role="status">{}</div>', tone, content)


@register.simple_block_tag
def blank(content: SafeString, title: str) -> SafeString:
    """An empty page or list. Its content says what to do next."""
    return render_to_string("components/blank.html", {"title": title, "content": content})


@register.simple_block_tag
def provenance(content: SafeString) -> SafeString:
    """The folded section, last on a page, that holds its hashes as `<dt>` and `<dd>` pairs."""
    return render_to_string("components/provenance.html", {"content": content})


@register.inclusion_tag("jobs/_progress.html", takes_context=True)
def job_progress(context: RequestContext, job: Any) -> dict[str, Any]:
    """Progress and perhaps Stop while `job` runs, its error if it failed, and otherwise nothing."""
    may_stop = job and job.is_active and jobs.may_stop(context["user"], job)
    return {"job": job, "may_stop": may_stop}


@register.filter
def moment(text: str) -> datetime:
    """A time that is stored in JSON. The `date` filter writes it in the reader's zone."""
    return datetime.fromisoformat(text)


@register.filter
def has_role(user: Any, role: str) -> bool:
    return bool(user.is_authenticated and user.has_role(Role(role)))


@register.filter
def with_code(text: str) -> SafeString:
    """A message that is written for the terminal, with what is in backticks set as code."""
    pieces = enumerate(text.split("`"))
    return SafeString(
        "".join(format_html("<code>{}</code>" if n % 2 else "{}", p) for n, p in pieces)
    )
