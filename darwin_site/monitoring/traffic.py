"""Counting requests. Each process adds its counts to shared rows, so any of them can be scraped."""

import logging
import threading
import time
from typing import NamedTuple

from django.db import Error, close_old_connections, transaction
from django.db.models import F

from darwin_site.monitoring.models import RequestCount

logger = logging.getLogger(__name__)

BUCKETS_MS = (10, 50, 250, 1_000, 5_000, 30_000)
SAVE_EVERY_SECONDS = 10


class Kind(NamedTuple):
    area: str
    status: str
    within_ms: int


_lock = threading.Lock()
_unsaved: dict[Kind, tuple[int, float]] = {}


def count(area: str, status: int, seconds: float) -> None:
    bucket = next((limit for limit in BUCKETS_MS if seconds * 1_000 <= limit), 0)
    _add(Kind(area, f"{status // 100}xx", bucket), 1, seconds)


def save() -> None:
    """What cannot be saved now is kept, so an outage's own requests are counted after it."""
    with _lock:
        taken = sorted(_unsaved.items())  # one order for all, or two processes could deadlock
        _unsaved.clear()
    if not taken:
        return
    try:
        with transaction.atomic():
            for kind, (requests, seconds) in taken:
                row, _ = RequestCount.objects.get_or_create(**kind._asdict())
                RequestCount.objects.filter(pk=row.pk).update(
                    count=F("count") + requests, seconds=F("seconds") + seconds
                )
    except Error:
        logger.warning("The counts of requests could not be saved yet", exc_info=True)
        for kind, (requests, seconds) in taken:
            _add(kind, requests, seconds)


def keep_saving() -> None:
    def loop() -> None:
        while True:
            time.sleep(SAVE_EVERY_SECONDS)
            close_old_connections()
            save()

    threading.Thread(target=loop, name="traffic", daemon=True).start()


def _add(kind: Kind, requests: int, seconds: float) -> None:
    with _lock:
        before = _unsaved.get(kind, (0, 0.0))
        _unsaved[kind] = (before[0] + requests, before[1] + seconds)
