"""When each version arrived, whether production reported it or only events did."""

from datetime import date, datetime
from typing import NamedTuple

from mutations.observations.queries.selection import SelectedRows
from mutations.observations.rules.events import UNVERSIONED, from_ms
from mutations.observations.rules.periods import MAX_DEPLOYMENTS
from mutations.targets.models import Target


class Arrival(NamedTuple):
    at: datetime
    version: str
    is_verified: bool


def arrivals(target: Target, rows: SelectedRows, since: date, until: date) -> list[Arrival]:
    """On these days, in order. The version that the very first event names was not seen to come."""
    reported = target.deployments.values_list("verified_at", "app_version")[:MAX_DEPLOYMENTS]
    found = [Arrival(at, version, True) for at, version in reported]
    known = {UNVERSIONED, *(one.version for one in found)}
    found += [
        Arrival(from_ms(first_ms), version, False)
        for version, first_ms in _first_sessions(rows)[1:]
        if version not in known
    ]
    return sorted(one for one in found if since <= one.at.date() <= until)[-MAX_DEPLOYMENTS:]


def _first_sessions(rows: SelectedRows) -> list[tuple[str, int]]:
    query = "SELECT version, min(started_ms) FROM summary WHERE task = '' GROUP BY 1 ORDER BY 2, 1"
    return rows.cached(lambda: rows.engine.rows(query), "first sessions")
