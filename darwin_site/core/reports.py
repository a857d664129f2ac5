"""What an app's `status` module reports: home items, health checks and metrics."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

HOME_ROWS = 8
"""How many items one part of the home page shows, so no query for it needs more rows."""

HOME_RECENT = timedelta(days=30)
"""How long the home page offers something that nobody is bound to take up."""


@dataclass(frozen=True)
class HomeItem:
    """One line of the home page.

    It is `waiting` only for somebody whose role can act on it. A `start` is a first step that an
    installation has yet to take. `place` names the target or workspace, and `tone` is the badge's.
    """

    part: Literal["start", "waiting", "running", "regressed", "achieved"]
    title: str
    url: str
    place: str = ""
    detail: str = ""
    at: datetime | None = None
    badge: str = ""
    tone: str = "neutral"
    evidence_class: str = "measured"


@dataclass(frozen=True)
class Diagnosis:
    """The result of a check. `missing` limits what Darwin can do; `broken` stops it."""

    part: str
    status: Literal["ok", "missing", "broken"]
    detail: str
    fix: str = ""


@dataclass(frozen=True)
class Metric:
    """Each of `rows` holds the values of the labels named in `by`, then the number."""

    name: str
    meaning: str
    rows: Iterable[Sequence[Any]]
    by: Sequence[str] = ()
    kind: Literal["gauge", "counter"] = "gauge"
