"""Live events from another tool's SDK."""

from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from mutations.observations.ingest import telemetry
from mutations.observations.ingest.batches import Batch
from mutations.observations.rules.events import DAY_MS, Arrival, InvalidEvent, to_ms
from mutations.observations.sources import strays, threads
from mutations.observations.sources.rules.classes import Classifier
from mutations.observations.sources.rules.columns import flatten
from mutations.observations.sources.rules.dialects import Dialect
from mutations.observations.sources.rules.facts import RowProperties
from mutations.observations.sources.rules.hosts import Production
from mutations.observations.sources.rules.times import Clock
from mutations.observations.sources.rules.translation import Hit, Translator
from mutations.targets.models import Study

_TIMES = {"timestamp", "originalTimestamp"}


class RequestFacts(NamedTuple):
    """What a request says of the visitor who sent it. A server's request says nothing."""

    user_agent: str
    address: str


def receive(
    sender: telemetry.Sender,
    dialect: Dialect,
    batch: Batch,
    browser: RequestFacts | None,
    *,
    now: datetime,
) -> dict[str, Any]:
    from mutations import lifecycle

    target = sender.target
    study = target.study
    reader = telemetry.live_reader(sender, study, batch, now)
    classifier = Classifier(
        Production(target.production_origins), sender=browser.user_agent if browser else ""
    )
    translator = Translator(
        dialect,
        Clock(),
        reader.pseudonym,
        reader.version_at,
        RowProperties(reader.properties, dialect),
        classifier,
        reader.clock_shift_ms,
        check_time=partial(telemetry.check_is_past, now=now),
    )
    hits, rejections, mistimed = {}, {}, {}
    read = partial(_read, translator, sent_at=batch.sent_at or to_ms(now), browser=browser)
    for index, raw in enumerate(batch.events):
        try:
            if own := read(raw):
                hits[index] = own
        except InvalidEvent as invalid:
            rejections[index] = str(invalid)
            with suppress(InvalidEvent):  # If only its time is at fault, its session can be found.
                if type(raw) is dict and (own := read({k: raw[k] for k in raw.keys() - _TIMES})):
                    mistimed[index] = own
    if idle := lifecycle.uncounted_exposures(
        target, (h.event for own in hits.values() for h in own)
    ):
        hits = {at: kept for at, own in hits.items() if (kept := _without(own, idle))}
    spoiled = [
        origin.journey
        for _, (origin, event, _) in _arrivals(study, mistimed)
        if telemetry.could_end_a_task(study, event.type, event.details.get("name", event.control))
    ]
    arrivals = _arrivals(study, hits)
    links = translator.take_links()
    answer = telemetry.keep(sender, study, batch, arrivals, rejections, spoiled, links, now=now)
    return answer | {"skipped": len(batch.events) - len(hits) - len(rejections)}


def _without(hits: list[Hit], ids: set[str]) -> list[Hit]:
    return [hit for hit in hits if hit.event.id not in ids]


def _arrivals(study: Study, hits: dict[int, list[Hit]]) -> list[tuple[int, Arrival]]:
    placed = [(index, hit) for index, own in hits.items() for hit in own]
    placed.sort(key=lambda one: (one[1].stray, threads.in_order(one[1])))
    ordered = list(threads.completed(hit for _, hit in placed))
    arrivals = threads.arrivals_of(study, [hit for hit in ordered if not hit.stray])
    arrivals += strays.live_arrivals(study, [hit for hit in ordered if hit.stray], arrivals)
    return [(index, arrival) for (index, _), arrival in zip(placed, arrivals, strict=True)]


def _read(
    translator: Translator, raw: Any, sent_at: int, browser: RequestFacts | None
) -> list[Hit]:
    """An event with no time happened as it was sent, or `offset` milliseconds before."""
    if type(raw) is not dict:
        raise InvalidEvent("an event must be a JSON object")
    cells = flatten({name: value for name, value in raw.items() if type(value) is not dict})
    implied: dict[str, Any] = {}
    if not translator.dialect.column_for("time", cells):
        offset = raw.get("offset")
        known = isinstance(offset, int | float) and 0 <= offset <= 365 * DAY_MS
        implied["timestamp"] = sent_at - (round(raw["offset"]) if known else 0)
    if browser:
        implied |= {"IP": browser.address, "HTTP User-Agent": browser.user_agent}
    return translator.read(raw | implied)
