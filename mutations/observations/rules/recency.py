"""The days on which pages open. A day is its number since 1970, in UTC."""

from collections.abc import Mapping
from itertools import accumulate
from math import ceil

from mutations.observations.rules.events import DAY_MS

RECENT_DAYS = 14
ENOUGH_SESSIONS = 30
_RATED_DAYS = 7


def first_recent_day(sessions: Mapping[int, int], longest_window_ms: int = 0) -> int:
    """Counted back from the last day with a session, since an import is old and sites go quiet.

    A few visits after a long pause do not hide what came before it. A task with a window has a
    rate only once that has closed, so a long one adds days.
    """
    length = max(RECENT_DAYS, ceil(longest_window_ms / DAY_MS) + _RATED_DAYS)
    days = sorted(sessions, reverse=True)
    needed = min(ENOUGH_SESSIONS, sum(sessions.values()))
    counts = accumulate(sessions[day] for day in days)
    enough = next(day for day, count in zip(days, counts, strict=True) if count >= needed)
    return (days[0] if days[0] - enough < length else enough) - length + 1
