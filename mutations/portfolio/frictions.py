"""From a friction to the pack that holds it. Its pages span versions, and a pack may not."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.errors import Refusal
from mutations.frictions.queries import find
from mutations.observations import packs
from mutations.observations.models import EvidencePack
from mutations.observations.queries import cohorts, cycles, reports
from mutations.observations.queries.cohorts import AnyCohort, Pool
from mutations.observations.rules.evidence import SOURCE_OF_CLASS, Evidence, Signal
from mutations.observations.store import summaries
from mutations.observations.store.sealing import Progress
from mutations.observations.store.summaries import Share
from mutations.portfolio.rules.drafts import FULL_WEIGHT, weight
from mutations.targets.models import Target
from mutations.targets.rules.study import task_set_hash

NEWEST_SEARCHED = 15
LARGEST_SEARCHED = 15
REUSED_FOR = timedelta(days=1)


def signals_in(target: Target, evidence: Evidence, friction_id: str) -> tuple[Signal, ...]:
    """The friction's, its own first. Empty if the evidence does not show it."""
    found = find(target, evidence, friction_id)
    return found.signals if found and found.is_seen else ()


def pack_holding(
    actor: Actor,
    target: Target,
    friction_id: str,
    evidence_class: str,
    *,
    now: datetime,
    progress: Progress | None = None,
    share: Share | None = None,
) -> EvidencePack:
    """Of the newest version or period that shows the friction well, else of the one that does best.

    Events never stop, so a recent pack is used again. A model is then not paid twice for it.
    """
    require(actor, Role.OPERATOR, "build an evidence pack", on=target)
    source, definitions = SOURCE_OF_CLASS[evidence_class], summaries.definitions_of(target.study)
    summary = summaries.current(
        target, source, definitions, now=now, progress=progress, share=share
    )
    best, most = None, 0
    for cohort in _candidates(target, source):
        evidence = reports.outline(
            reports.rows_of(summary, cohorts.selection_of(cohort), now), cohort
        )
        if (shown := weight(signals_in(target, evidence, friction_id))) > most:
            best, most = cohort, shown
        if most == FULL_WEIGHT:
            break
    if best is None:
        raise _not_held()

    for pack in requested_since(target, evidence_class, now - REUSED_FOR):
        is_alike = pack.app_version == best.app_version and pack.events * 2 > best.event_count
        if is_alike and weight(signals_in(target, pack.outline, friction_id)) >= most:
            return pack
    covered = best.period if isinstance(best, Pool) else best.app_version
    pack = packs.request_pack(
        actor, target, now=now, app_version=covered, source=source, progress=progress, share=share
    )
    if not signals_in(target, pack.outline, friction_id):
        raise _not_held()
    return pack


def requested_since(target: Target, evidence_class: str, since: datetime) -> Iterator[EvidencePack]:
    """The packs that count by the present tasks, the last asked for first."""
    tasks = task_set_hash(target.study.tasks)
    alike = target.packs.light().filter(evidence_class=evidence_class, task_set_hash=tasks)
    return iter(alike.filter(requested_at__gte=since).order_by("-requested_at")[:NEWEST_SEARCHED])


def _candidates(target: Target, source: str) -> list[AnyCohort]:
    """Periods where the target measures by them, then versions. Each are newest first."""
    periods = cycles.periods_of(target) if target.measures_by_period else []
    pools = [Pool.of(target.study, source, period) for period in periods[:NEWEST_SEARCHED]]
    live = target.deployments.current()
    versions = [cohort for cohort in cohorts.cohorts_of(target) if cohort.source == source]
    # An old version's last visitor may be the latest of all.
    versions.sort(key=lambda cohort: not (live and cohort.app_version == live.app_version))
    return [*(pool for pool in pools if pool.event_count), *_newest_and_largest(versions)]


def _newest_and_largest(versions: Sequence[AnyCohort]) -> list[AnyCohort]:
    older = sorted(versions[NEWEST_SEARCHED:], key=lambda cohort: -cohort.event_count)
    return [*versions[:NEWEST_SEARCHED], *older[:LARGEST_SEARCHED]]


def _not_held() -> Refusal:
    return Refusal(
        "friction_not_held",
        "No one version shows this friction by itself, and a pack covers one. Wait for more "
        "visits, or have an admin set the target to measure by period, which joins deployments.",
    )
