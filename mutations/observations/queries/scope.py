"""Which cohort a page is looking at, and what has arrived beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any
from urllib.parse import urlencode

from mutations.observations.models import Cohort
from mutations.observations.queries import cohorts, cycles
from mutations.observations.queries.cohorts import AllVersions, AnyCohort, PageCohort, Pool
from mutations.observations.queries.selection import Selection
from mutations.observations.queries.trends import Breakdown
from mutations.observations.rules import periods
from mutations.observations.rules.evidence import SOURCE_OF_CLASS, Evidence
from mutations.observations.rules.periods import Period
from mutations.targets.models import Deployment, Target

ALL_DATES = {"dates": "all"}


@dataclass(frozen=True)
class Scope:
    cohort: PageCohort
    packable: AnyCohort
    """What a pack would cover: the chosen version or period, else the current one."""
    present: list[Cohort]
    live_deployment: Deployment | None
    selection: Selection
    periods: Sequence[Period] = ()
    """One for each cycle, the current one first, if the target measures by period."""
    breakdown: Breakdown | None = None

    @property
    def period(self) -> Period | None:
        return self.cohort.period if isinstance(self.cohort, Pool) else None

    @property
    def spans_versions(self) -> bool:
        return isinstance(self.cohort, AllVersions)

    @property
    def query(self) -> str:
        """Carries the choice from page to page."""
        return "?" + urlencode(self.parameters)

    @property
    def parameters(self) -> dict[str, str]:
        chosen = self.selection
        is_undated = self.spans_versions and not (chosen.recent or chosen.since or chosen.until)
        return naming(self.cohort) | (ALL_DATES if is_undated else {}) | chosen.parameters

    @property
    def recent_periods(self) -> list[tuple[int, date]]:
        """Lengths in days, and when each begins. They end at the last event: an import is old."""
        last = self.cohort.last_event_at.date()
        return [(days, last - timedelta(days - 1)) for days in (7, 30, 90)]

    @property
    def classes(self) -> list[str]:
        present = {cohort.evidence_class for cohort in self.present}
        return [name for name in SOURCE_OF_CLASS if name in present]

    @property
    def versions(self) -> list[Cohort]:
        return [cohort for cohort in self.present if cohort.source == self.cohort.source]

    @property
    def measured_elsewhere(self) -> Cohort | None:
        """Real people's events, when the page is showing another class."""
        measured = (cohort for cohort in self.present if cohort.evidence_class == "measured")
        return None if self.cohort.evidence_class == "measured" else next(measured, None)


def scope_of(target: Target, query: Mapping[str, Any]) -> Scope | None:
    """By the parameters of an address. None until the first event.

    Unless they name a version or a period, it is the last 14 days across versions.
    """
    scope = version_scope(target, query)
    if scope is None or (version := query.get("version")) == scope.cohort.app_version:
        return scope
    if scope.period and cycles.period_named(target, version or "") == scope.period:
        return scope
    cohort = AllVersions(scope.cohort.study, scope.cohort.source, tuple(scope.versions))
    selection = Selection(cohort.source, recent=query.get("dates") != ALL_DATES["dates"])
    return replace(scope, cohort=cohort, selection=selection.narrowed_by(query))


def version_scope(target: Target, query: Mapping[str, Any]) -> Scope | None:
    """Of one version or period, as a pack is: the one that is named, else the current one."""
    evidence_class, version = query.get("class", ""), query.get("version", "")
    present = cohorts.cohorts_of(target)
    if not present:
        return None
    live = target.deployments.current()
    chosen = cohorts.for_page(present, live.app_version if live else "", evidence_class, version)
    every = cycles.periods_of(target) if target.measures_by_period else []
    if periods.SEPARATOR in version:
        period = cycles.period_named(target, version)
    else:
        period = every[0] if every and chosen.app_version != version else None
    pool = Pool.of(chosen.study, chosen.source, period) if period else None
    cohort = pool if pool and pool.event_count else chosen
    selection = cohorts.selection_of(cohort).narrowed_by(query)
    return Scope(cohort, cohort, present, live, selection, every, Breakdown.asked_in(query))


def query_for(cohort: PageCohort | Evidence) -> str:
    return "?" + urlencode(naming(cohort))


def naming(cohort: PageCohort | Evidence) -> dict[str, str]:
    if isinstance(cohort, AllVersions):
        return {"class": cohort.evidence_class}
    return {"class": cohort.evidence_class, "version": cohort.app_version}
