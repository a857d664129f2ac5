"""What a detector finds, and the facts that say what went wrong."""

import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from typing_extensions import TypedDict  # Pydantic refuses Python 3.11's own.

from mutations.observations.rules.exposures import EXPOSED
from mutations.observations.rules.routes import Folding

if TYPE_CHECKING:
    from mutations.observations.rules.events import Event

VITALS = "page_measured"
REPORTS = frozenset(
    {VITALS, "form_edited", "form_rejected", "submit_reversed"}
    | {"request_failed", "script_error", "wait_ended", EXPOSED}
)
"""Types of event that bring nobody to a route and keep no visit going.

Older trackers send none, so an upgrade would otherwise change what is counted as an attempt.
"""
MAX_CASES = 20
"""Of one finding in one attempt or session. A request that is retried all day tells no more."""

_BUILD_HASH = re.compile(
    r"[.-](?:(?=[\w:]*[\d:A-Z])[\w:]{6,}|:id|(?=[\w-]{0,7}[A-Z])[\w-]{8})(?=\.)"
)


class Facts(TypedDict, total=False):
    """What is known of one occurrence. Anybody can send these, in the alphabet of names."""

    control: str
    """The one that led there."""
    method: str
    path: str
    status: int
    failure: str
    """Why a request has no status: "network" or "timeout"."""
    error: str
    """Its type, and never its message."""
    file: str
    line: int
    form: str
    fields: list[str]
    """Those that were marked invalid."""
    last_field: str
    validation: str
    """The rule that a field broke."""
    awaited: str
    """A "click", a "submit" or a "load"."""


class Case(Facts, total=False):
    times: int


class Details(Case, total=False):
    """The commonest case of a signal, the next few, and figures over them all."""

    others: list[Case]
    median_ms: int
    worst_tenth_ms: int
    tries: int
    """The median, for one person at one form."""
    most_tries: int


class Finding(NamedTuple):
    rule: str
    route: str
    control: str
    """Or what else tells it from others on its route: "POST /orders", "TypeError /app.js"."""
    facts: str = ""
    """`Facts`, as `known` writes them."""
    amount: int | None = None
    """A wait in milliseconds, or a number of tries."""

    def folded(self, folding: Folding) -> Self:
        """With the paths in its facts under the names that they go by. Its route stays."""
        facts = folding.details(json.loads(self.facts or "{}"), self.route)
        kind, _, path = self.control.partition(" ")
        # A bundle's hash changes with each release, and its errors must keep their ids.
        path = path and (facts.get("path") or _BUILD_HASH.sub("", facts.get("file", "")))
        return self._replace(control=f"{kind} {path}".rstrip(), facts=known(**facts))


Found = list[tuple[int, Finding]]
"""Each with the position of the event that shows it."""
IsGoal = Callable[["Event"], bool]
"""Whether a task succeeds on an event."""


def known(**facts: Any) -> str:
    """As JSON, so that equal cases are equal texts."""
    given = {name: fact for name, fact in facts.items() if fact}
    return json.dumps(given, sort_keys=True) if given else ""
