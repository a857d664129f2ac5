from collections.abc import Iterator
from datetime import datetime, timedelta

from django.utils import timezone

from darwin_site.audit.models import Entry
from darwin_site.backups.services import MADE
from darwin_site.core.reports import Diagnosis, Metric
from darwin_site.lib.wording import day_and_time

STALE_AFTER = timedelta(days=7)


def health_checks() -> Iterator[Diagnosis]:
    fix = "Run `darwin backup FILE` on a schedule, and keep the files on another machine."
    if (last := _last_backup()) is None:
        yield Diagnosis("Backup", "missing", "none has been made", fix)
        return
    detail = f"the last was made on {day_and_time(last)}"
    if timezone.now() - last > STALE_AFTER:
        yield Diagnosis("Backup", "missing", detail, fix)
    else:
        yield Diagnosis("Backup", "ok", detail)


def metrics() -> Iterator[Metric]:
    last = _last_backup()
    yield Metric(
        "last_backup_timestamp_seconds",
        "When `darwin backup` last succeeded, or 0.",
        [(last.timestamp() if last else 0,)],
    )


def _last_backup() -> datetime | None:
    return Entry.objects.filter(action=MADE).values_list("at", flat=True).first()
