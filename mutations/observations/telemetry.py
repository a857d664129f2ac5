"""Live events, from the tracker or from an application's server."""

from datetime import datetime
from functools import cache, partial
from typing import Any

from django.template.loader import render_to_string
from django.urls import reverse

from darwin_site.addresses import ingest_url
from mutations.observations.batches import Batch
from mutations.observations.events import UNVERSIONED, Arrival, EventReader, to_ms
from mutations.observations.fields import InvalidEvent
from mutations.observations.pseudonyms import pseudonym
from mutations.observations.store import store
from mutations.targets.models import Study, Target

MAX_AHEAD_MS = 3_600_000
_RECENT_DEPLOYMENTS = 200


def snippet(target: Target) -> str:
    """The HTML that an application puts in its pages."""
    context = {"tracker_url": ingest_url(reverse("tracker")), "ingest_key": target.ingest_key}
    return render_to_string("observations/snippet.html", context).strip()


def receive(target: Target, batch: Batch, *, now: datetime) -> dict[str, Any]:
    """Keep the batch's sound events. They are durable by the time that this returns."""
    study = target.study
    reader = live_reader(study, batch, now)
    arrivals, rejections = {}, {}
    for index, raw in enumerate(batch.events):
        try:
            arrival = reader.read(raw)
            check_is_past(arrival.event.at, now)
        except InvalidEvent as invalid:
            rejections[index] = str(invalid)
        else:
            arrivals[index] = arrival
    return keep(study, arrivals, rejections, now=now)


def live_reader(study: Study, batch: Batch, now: datetime) -> EventReader:
    target = study.target

    @cache
    def verified() -> list[tuple[int, str]]:
        recent = target.deployments.all()[:_RECENT_DEPLOYMENTS]
        return [(to_ms(deployment.verified_at), deployment.app_version) for deployment in recent]

    return EventReader(
        studies={study.slug},
        pseudonym=partial(pseudonym, target.slug),
        version_at=lambda at: next((v for since, v in verified() if since <= at), UNVERSIONED),
        clock_shift_ms=batch.clock_shift(to_ms(now)),
    )


def check_is_past(at: int, now: datetime) -> None:
    if not 0 <= at <= to_ms(now) + MAX_AHEAD_MS:
        raise InvalidEvent("the event's time must lie in the past; send sentAt to correct a clock")


def keep(
    study: Study, arrivals: dict[int, Arrival], rejections: dict[int, str], *, now: datetime
) -> dict[str, Any]:
    """Store `arrivals` and word the answer. Both arguments go by an event's index in its batch."""
    indexes = list(arrivals)
    added, refused = (
        store(study, list(arrivals.values()), now=now, imported=False) if arrivals else (0, {})
    )
    rejections = rejections | {indexes[position]: reason for position, reason in refused.items()}
    return {
        "accepted": added,
        "duplicates": len(arrivals) - added - len(refused),
        "rejected": len(rejections),
        "rejections": [{"index": i, "reason": reason} for i, reason in sorted(rejections.items())],
    }
