"""What model calls have cost, by month."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from django.db.models import Count, Q, Sum
from django.db.models.functions import TruncMonth

from darwin_site.gateway.models import ModelCall
from darwin_site.jobs.models import CANCELLED

MONTHS = 6
# The request may have arrived and been charged for, but no reply said what it used.
UNANSWERED = [CANCELLED, "timeout", "connection_lost", "reply_too_large"]


def spend_by_month(now: datetime) -> list[Any]:
    """One row for each month, profile and purpose, the newest month and the dearest row first."""
    start = now.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    for _ in range(MONTHS - 1):
        start = (start - timedelta(days=1)).replace(day=1)
    rows = (
        ModelCall.objects.filter(created_at__gte=start)
        .values("profile", "profile__name", "purpose", month=TruncMonth("created_at", tzinfo=UTC))
        .annotate(
            calls=Count("pk"),
            failed=Count("pk", filter=~Q(outcome__in=[ModelCall.OK, ModelCall.SENT, CANCELLED])),
            unanswered=Count("pk", filter=Q(outcome__in=UNANSWERED)),
            unpriced=Count("pk", filter=Q(cost=None, output_tokens__isnull=False)),
            tokens=Sum("input_tokens", default=0) + Sum("output_tokens", default=0),
            spent=Sum("cost"),
        )
    )
    ordered = sorted(rows, key=lambda row: (row["month"], row["spent"] or 0), reverse=True)
    return [
        {**row, "dollars": row["spent"] is not None and dollars(row["spent"])} for row in ordered
    ]


def dollars(amount: Decimal) -> str:
    """Whatever cost something never looks free."""
    return "Under $0.01" if 0 < amount < Decimal("0.01") else f"${amount:,.2f}"
