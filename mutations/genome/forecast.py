"""Before a change is approved: how many days of traffic would show whether it helped."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.core.cache import cache
from django.db.models import Count, Min

from mutations.genome import formula, outlook
from mutations.genome.fitness import MIN_PARTICIPANTS
from mutations.genome.margins import Noise
from mutations.observations.events import from_ms, to_ms
from mutations.observations.evidence import SOURCE_OF_CLASS
from mutations.observations.models import EvidencePack, Session

GAINS = (1, 2, 3, 5, 10)
RECENT = timedelta(days=7)
PERIOD_DAYS = 14


@dataclass(frozen=True)
class Forecast:
    sessions_a_day: float
    is_recent: bool
    """Whether the traffic is that of the last week, or else the evidence's own."""
    days: dict[int, int | None]
    """By gain in points. None is beyond the horizon."""


def forecast(pack: EvidencePack, *, now: datetime) -> Forecast | None:
    """None when too few people in `pack` finished an attempt to show how much they differ."""
    noise = cache.get_or_set(f"genome.noise:{pack.hash}", lambda: _noise(pack), timeout=None)
    if noise is None:
        return None
    recent = _recent_sessions_a_day(pack, now)
    traffic = recent or pack.sessions / outlook.days_covered(pack.outline)
    share = traffic / pack.sessions
    if pack.target.measures_by_period:
        # The baseline will be the last days of deployments, however much this pack covers.
        days = min(PERIOD_DAYS, max(noise.days, _days_of_history(pack, now)))
        noise, share = noise.scaled(share * days, days=days), 1 / days
    needed = {gain: outlook.days_to_show(gain, noise, share_a_day=share) for gain in GAINS}
    return Forecast(traffic, bool(recent), needed)


def _noise(pack: EvidencePack) -> Noise | None:
    from mutations.genome.intervals import score_noise  # NumPy is slow to load

    tasks = formula.scored_tasks(pack.evidence)
    visits = formula.scored_visits(pack.evidence, tasks)
    if len({visit.participant for visit in visits}) < MIN_PARTICIPANTS:
        return None
    return score_noise(visits, tasks, seed=pack.hash)


def _recent_sessions_a_day(pack: EvidencePack, now: datetime) -> float | None:
    recent = Session.objects.filter(
        cohort__study__target=pack.target,
        cohort__source=SOURCE_OF_CLASS[pack.evidence_class],
        last_ms__range=(to_ms(now - RECENT), to_ms(now)),
    ).aggregate(sessions=Count("pk"), first=Min("last_ms"))
    if not recent["sessions"]:
        return None
    return float(recent["sessions"] / max(1, (now - from_ms(recent["first"])) / timedelta(days=1)))


def _days_of_history(pack: EvidencePack, now: datetime) -> int:
    first = pack.target.deployments.last()
    return (now - first.verified_at).days if first else 0
