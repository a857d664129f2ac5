"""Live events, from the tracker or from an application's server."""

from datetime import datetime
from functools import cache, partial
from typing import Any

from django.template.loader import render_to_string
from django.urls import reverse

from darwin_site.addresses import ingest_url
from mutations.observations.batches import Batch
from mutations.observations.events import UNVERSIONED, EventReader, to_ms
from mutations.observations.fields import InvalidEvent
from mutations.observations.store import pseudonym, store
from mutations.targets.models import Target

MAX_AHEAD_MS = 3_600_000
_RECENT_DEPLOYMENTS = 200


def snippet(target: Target) -> str:
    """The HTML that an application puts in its pages."""
    context = {"tracker_url": ingest_url(reverse("tracker")), "ingest_key": target.ingest_key}
    return render_to_string("observations/snippet.html", context).strip()


def receive(target: Target, batch: Batch, *, now: datetime) -> dict[str, Any]:
    """Keep the batch's sound events. They are durable by the time that this returns."""
    study, now_ms = target.study, to_ms(now)

    @cache
    def verified() -> list[tuple[int, str]]:
        recent = target.deployments.all()[:_RECENT_DEPLOYMENTS]
        return [(to_ms(deployment.verified_at), deployment.app_version) for deployment in recent]

    reader = EventReader(
        studies={study.slug},
        pseudonym=partial(pseudonym, target.slug),
        version_at=lambda at: next((v for since, v in verified() if since <= at), UNVERSIONED),
        clock_shift_ms=batch.clock_shift(now_ms),
    )
    arrivals, rejections = [], []
    for index, raw in enumerate(batch.events):
        try:
            arrival = reader.read(raw)
            if not 0 <= arrival.event.at <= now_ms + MAX_AHEAD_MS:
                raise InvalidEvent(
                    "occurredAt must lie in the past; send sentAt to correct a clock"
                )
        except InvalidEvent as invalid:
            rejections.append({"index": index, "reason": str(invalid)})
        else:
            arrivals.append(arrival)
    accepted = store(study, arrivals, now=now, imported=False) if arrivals else 0
    return {
        "accepted": accepted,
        "duplicates": len(arrivals) - accepted,
        "rejected": len(rejections),
        "rejections": rejections,
    }
