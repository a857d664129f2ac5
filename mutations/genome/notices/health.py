from collections.abc import Iterator
from datetime import timedelta

from django.conf import settings
from django.db.models import Max
from django.utils import timezone

from darwin_site.registry import Finding
from mutations.genome.notices.models import Delivery, Status, Webhook
from mutations.targets.models import Target

RECENT = timedelta(days=7)


def check() -> Iterator[Finding]:
    """Judged by each recipient's latest delivery, so a test that arrives clears a failure."""
    ways = [f"email through {settings.EMAIL_HOST}"] if settings.DARWIN_SENDS_EMAIL else []
    if webhooks := Webhook.objects.count():
        ways.append(f"{webhooks} webhook{'s' * (webhooks > 1)}")
    if not ways:
        fix = "Set EMAIL_URL, or add a webhook under a target's Setup."
        yield Finding("Notices", "missing", "a regression shows only on Darwin's pages", fix)
        return
    recent = Delivery.objects.filter(created_at__gt=timezone.now() - RECENT).order_by()
    latest = recent.values("user", "webhook").annotate(newest=Max("pk")).values("newest")
    if (
        failing := Delivery.objects.filter(pk__in=latest)
        .exclude(status=Status.SENT)
        .exclude(problem="")
        .first()
    ):
        detail = f"{failing} for {failing.notice.target.slug} did not arrive. {failing.problem}"
        yield Finding("Notices", "missing", detail, "Mend it, then send a test from Setup.")
    else:
        yield Finding("Notices", "ok", " and ".join(ways))


def setup_sections(target: Target) -> list[str]:
    return ["notices/_setup.html"]
