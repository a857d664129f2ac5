from collections.abc import Iterator
from datetime import datetime, timedelta

from django.utils import timezone

from darwin_site.audit.models import Entry
from darwin_site.backups.saving import MADE
from darwin_site.registry import Finding

STALE_AFTER = timedelta(days=7)


def check() -> Iterator[Finding]:
    fix = "Run `darwin backup FILE` on a schedule, and keep the files on another machine."
    if (last := last_backup()) is None:
        yield Finding("Backup", "missing", "none has been made", fix)
        return
    detail = f"the last was made on {last:%Y-%m-%d %H:%M} UTC"
    if timezone.now() - last > STALE_AFTER:
        yield Finding("Backup", "missing", detail, fix)
    else:
        yield Finding("Backup", "ok", detail)


def last_backup() -> datetime | None:
    return Entry.objects.filter(action=MADE).values_list("at", flat=True).first()
