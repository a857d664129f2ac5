"""Which events a pack or a page is about. A pack covers one version, or one period's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Self

from django.db.models import QuerySet

from darwin_site.errors import Refusal
from mutations.observations.models import Cohort
from mutations.observations.queries import cycles, events
from mutations.observations.queries.selection import Selection
from mutations.observations.rules.events import from_ms, to_ms
from mutations.observations.rules.evidence import (
    CLASS_OF_SOURCE,
    Boundary,
    EvidenceClass,
    source_named,
)
from mutations.observations.rules.periods import Period
from mutations.observations.rules.quality import MIN_EVENTS, MIN_SESSIONS
from mutations.targets.models import Deployment, Study, Target

_MAX_NAMED = 10


@dataclass(frozen=True)
class Pool:
    """One class of events from one period. Pages and packs read it as they do a `Cohort`."""

    study: Study
    source: str
    period: Period
    members: tuple[Cohort, ...]
    reused: frozenset[str]
    """The versions that were also deployed before the period."""

    @classmethod
    def of(cls, study: Study, source: str, period: Period) -> Self:
        members = study.cohorts.filter(source=source, app_version__in=period.versions)
        earlier = Deployment.objects.filter(
            target=study.target_id, app_version__in=period.versions, verified_at__lt=period.since
        )
        reused = frozenset(earlier.values_list("app_version", flat=True))
        return cls(study, source, period, tuple(members.order_by("pk")), reused)

    @property
    def app_version(self) -> str:
        return self.period.name

    @property
    def evidence_class(self) -> EvidenceClass:
        return CLASS_OF_SOURCE[self.source]

    @property
    def event_count(self) -> int:
        return self._size[0]

    @property
    def session_count(self) -> int:
        """A session that spans versions counts here once for each."""
        return self._size[1]

    @property
    def last_event_at(self) -> datetime:
        return from_ms(max(cohort.last_ms for cohort in self.members))

    @cached_property
    def _size(self) -> tuple[int, int]:
        if any(cohort.app_version in self.reused for cohort in self.members):
            return events.size_of(self.study.target, selection_of(self))
        sizes = [(cohort.event_count, cohort.session_count) for cohort in self.members]
        return sum(size[0] for size in sizes), sum(size[1] for size in sizes)


@dataclass(frozen=True)
class AllVersions:
    """One class of events, whatever their version. Pages open on it, and no pack covers it."""

    study: Study
    source: str
    members: tuple[Cohort, ...]

    @property
    def app_version(self) -> str:
        """Blank, unless there is only one."""
        return self.members[0].app_version if len(self.members) == 1 else ""

    @property
    def evidence_class(self) -> EvidenceClass:
        return CLASS_OF_SOURCE[self.source]

    @property
    def event_count(self) -> int:
        return sum(cohort.event_count for cohort in self.members)

    @property
    def session_count(self) -> int:
        return sum(cohort.session_count for cohort in self.members)

    @property
    def last_event_at(self) -> datetime:
        return from_ms(max(cohort.last_ms for cohort in self.members))


AnyCohort = Cohort | Pool
PageCohort = AnyCohort | AllVersions


def selection_of(cohort: PageCohort) -> Selection:
    if isinstance(cohort, AllVersions):
        return Selection(cohort.source)
    if isinstance(cohort, Cohort):
        return Selection(cohort.source, (cohort.app_version,))
    versions, reused = tuple(sorted(cohort.period.versions)), tuple(sorted(cohort.reused))
    return Selection(cohort.source, versions, reused, to_ms(cohort.period.since))


def cohorts_of(target: Target) -> list[Cohort]:
    """The most recently active first."""
    return list(target.study.cohorts.order_by("-last_ms", "pk"))


def class_size(target: Target, source: str) -> int:
    cohorts = Cohort.objects.filter(study__target=target, source=source)
    return sum(cohorts.values_list("event_count", flat=True))


def event_count(target: Target, *, app_version: str | Period, source: str = "real_user") -> int:
    """The size of one cohort, without reading it."""
    if isinstance(app_version, Period):
        return Pool.of(target.study, source_named(source), app_version).event_count
    cohort = Cohort.objects.filter(
        study__target=target, app_version=app_version, source=source_named(source)
    )
    return sum(cohort.values_list("event_count", flat=True))


def for_pack(target: Target, app_version: str | Period | None, source: str | None) -> AnyCohort:
    """The version or period asked for, else the current one, else the only version.

    The class asked for, else the only one, else measured.
    """
    if isinstance(app_version, Period):
        return _of_period(target, app_version, source)
    period = (
        cycles.period_named(target, app_version) if app_version else cycles.current_period(target)
    )
    return _of_period(target, period, source) if period else of_version(target, app_version, source)


def of_version(target: Target, app_version: str | None, source: str | None) -> Cohort:
    present = cohorts_of(target)
    if not app_version and (current := target.deployments.current()):
        app_version = current.app_version
    candidates = [c for c in present if not app_version or c.app_version == app_version]
    source = _source(source, candidates)
    candidates = [cohort for cohort in candidates if cohort.source == source]
    if not candidates:
        raise _no_events(target, source, f" of version {app_version}" if app_version else "")
    if len(candidates) > 1:
        raise Refusal(
            "mixed_versions",
            f"A pack covers one version, and none is verified in production. {target} has "
            f"{_named(candidates)}. Choose one with --app-version.",
        )
    return candidates[0]


def for_page(present: Sequence[Cohort], live_version: str, wanted: str, version: str) -> Cohort:
    """A page never refuses: it opens on measured events once there are enough, else on the most."""
    sizes: Counter[str] = Counter()
    sessions: Counter[str] = Counter()
    for cohort in present:
        sizes[cohort.evidence_class] += cohort.event_count
        sessions[cohort.evidence_class] += cohort.session_count
    if wanted not in sizes:
        enough = sizes["measured"] >= MIN_EVENTS and sessions["measured"] >= MIN_SESSIONS
        wanted = "measured" if enough else sizes.most_common(1)[0][0]
    return max(
        (cohort for cohort in present if cohort.evidence_class == wanted),
        key=lambda c: (c.app_version == version, c.app_version == live_version, c.last_ms),
    )


def deployment_of(cohort: AnyCohort) -> Deployment | None:
    """For a period, its last."""
    deployments = Deployment.objects.filter(target=cohort.study.target_id)
    if isinstance(cohort, Pool):
        return deployments.at(cohort.period.last.verified_at)
    return deployments.filter(app_version=cohort.app_version).first()


def bounds_of(cohort: AnyCohort, deployment: Deployment | None) -> Boundary:
    """`boundary_of` for a page: without the stragglers, which take a reading of the events."""
    if isinstance(cohort, Pool):
        return cohort.period.boundary()
    if deployment is None:
        return Boundary()
    return Boundary(commit=deployment.commit_sha, verified_at=deployment.verified_at)


def boundary_of(cohort: AnyCohort, deployment: Deployment | None) -> Boundary:
    """Every event that names the version belongs to it, even one from before it was verified."""
    if deployment is None:
        return Boundary()
    others = cohort.study.cohorts.filter(source=cohort.source)
    if isinstance(cohort, Pool):
        others = others.exclude(app_version__in=cohort.period.versions)
        stragglers = _stragglers(others, cohort.period.since, deployment)
    else:
        stragglers = _stragglers(others.exclude(pk=cohort.pk), deployment.verified_at, deployment)
    return bounds_of(cohort, deployment).model_copy(update={"stragglers": stragglers})


def _stragglers(others: QuerySet[Cohort], start: datetime, last: Deployment) -> int:
    """How many of their events occurred from `start` until `last` was replaced."""
    since = to_ms(start)
    if not (active := list(others.filter(last_ms__gte=since))):
        return 0
    after = Deployment.objects.filter(target=last.target_id, verified_at__gt=last.verified_at)
    until = to_ms(successor.verified_at) if (successor := after.last()) else None
    selection = Selection(active[0].source, tuple(cohort.app_version for cohort in active))
    return events.count_between(last.target, selection, since, until)


def _of_period(target: Target, period: Period, source: str | None) -> Pool:
    study = target.study
    source = _source(source, list(study.cohorts.filter(app_version__in=period.versions)))
    pool = Pool.of(study, source, period)
    if not pool.event_count:
        raise _no_events(target, source, f" in the period {period.name}")
    return pool


def _source(asked: str | None, candidates: Sequence[Cohort]) -> str:
    sources = {cohort.source for cohort in candidates}
    return source_named(asked or (sources.pop() if len(sources) == 1 else "real_user"))


def _no_events(target: Target, source: str, where: str) -> Refusal:
    if not (present := cohorts_of(target)):
        return Refusal("no_events", f"{target} has no events. Add its snippet, or import some.")
    return Refusal(
        "no_events",
        f"{target} has no {CLASS_OF_SOURCE[source]} events{where}. It has "
        f"{_named(present)}. Choose with --app-version and --source.",
    )


def _named(cohorts: Sequence[Cohort]) -> str:
    names = [f"{c.app_version} ({c.event_count:,} {c.evidence_class} events)" for c in cohorts]
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {more} more" if more > 0 else "")
