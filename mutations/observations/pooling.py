"""The cohorts of a period's versions, read as one."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Self

from django.db.models import Count, Q, Sum

from mutations.observations.events import STEM_LENGTH, from_ms, to_ms
from mutations.observations.evidence import CLASS_OF_SOURCE, EvidenceClass
from mutations.observations.models import Cohort, Session, SessionQuerySet
from mutations.observations.periods import Period
from mutations.targets.models import Deployment, Study

Sequels = dict[int, list[int]]
"""For a session that spans versions: the key that stands for it, and those of its other parts."""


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
    def sessions(self) -> SessionQuerySet:
        return Session.objects.filter(Q(cohort__in=self._whole) | self._recent)

    @property
    def event_count(self) -> int:
        return sum(cohort.event_count for cohort in self._whole) + self._recent_counts["events"]

    @property
    def session_count(self) -> int:
        """A session that spans versions counts here once for each."""
        return sum(cohort.session_count for cohort in self._whole) + self._recent_counts["sessions"]

    @property
    def last_event_at(self) -> datetime:
        return from_ms(max(cohort.last_ms for cohort in self.members))

    @property
    def _whole(self) -> list[Cohort]:
        return [cohort for cohort in self.members if cohort.app_version not in self.reused]

    @property
    def _recent(self) -> Q:
        reused = [cohort for cohort in self.members if cohort.app_version in self.reused]
        return Q(cohort__in=reused, last_ms__gte=to_ms(self.period.since))

    @cached_property
    def _recent_counts(self) -> dict[str, int]:
        recent = Session.objects.filter(self._recent)
        return recent.aggregate(events=Sum("event_count", default=0), sessions=Count("pk"))


AnyCohort = Cohort | Pool


def sequels_in(cohort: AnyCohort) -> Sequels:
    if isinstance(cohort, Cohort):
        return {}
    return sequels_among(cohort.sessions.values_list("pk", "journey"))


def sequels_among(sessions: Iterable[tuple[int, str]]) -> Sequels:
    """Given keys and journeys. The lowest journey leads, whichever part arrived first."""
    parts = defaultdict(list)
    for key, journey in sessions:
        parts[journey[:STEM_LENGTH]].append((journey, key))
    split = ([key for _, key in sorted(found)] for found in parts.values() if len(found) > 1)
    return {lead: others for lead, *others in split}
