"""When events have stopped, as opposed to a night or a weekend with no visitors."""

from collections.abc import Collection
from datetime import timedelta
from itertools import pairwise

HISTORY = timedelta(days=14)
SHORTEST = timedelta(hours=2)
MIN_SESSIONS = 30
MARGIN = 1.5
_WEEK_OF_HOURS = 7 * 24
_UNSEEN_WEEKEND = timedelta(days=3)
_UNSEEN_NIGHT = timedelta(days=1)


def has_stopped(quiet_for: timedelta, busy_hours: Collection[int], sessions: int) -> bool:
    """`busy_hours` numbers the hours in which the last `HISTORY`'s `sessions` were active."""
    if sessions < MIN_SESSIONS or quiet_for < SHORTEST:
        return False
    hours = sorted(busy_hours)
    longest_lull = timedelta(hours=max((b - a for a, b in pairwise(hours)), default=0))
    if hours[-1] - hours[0] < _WEEK_OF_HOURS:
        # A site that sleeps at night may also rest at weekends, and none has been seen yet.
        sleeps = longest_lull > SHORTEST
        return quiet_for > max(MARGIN * longest_lull, _UNSEEN_WEEKEND if sleeps else _UNSEEN_NIGHT)
    return quiet_for > MARGIN * longest_lull
