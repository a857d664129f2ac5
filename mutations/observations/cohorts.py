"""Which events a pack or a page is about. Classes and versions never share a count."""

from collections import Counter
from collections.abc import Sequence

from darwin_site.errors import Refusal
from mutations.observations.events import to_ms
from mutations.observations.evidence import CLASS_OF_SOURCE, Boundary, source_named
from mutations.observations.models import Cohort, Event
from mutations.observations.quality import MIN_EVENTS, MIN_SESSIONS
from mutations.targets.models import Deployment, Target

_MAX_NAMED = 10


def cohorts_of(target: Target) -> list[Cohort]:
    """The most recently active first."""
    return list(target.study.cohorts.order_by("-last_ms", "pk"))


def event_count(target: Target, *, app_version: str, source: str = "real_user") -> int:
    """The size of one cohort, in a single small query."""
    cohort = Cohort.objects.filter(
        study__target=target, app_version=app_version, source=source_named(source)
    )
    return sum(cohort.values_list("event_count", flat=True))


def for_pack(target: Target, app_version: str | None, source: str | None) -> Cohort:
    """The version asked for, else the verified one, else the only one.

    The class asked for, else the only one, else measured.
    """
    present = cohorts_of(target)
    if not present:
        raise Refusal("no_events", f"{target} has no events. Add its snippet, or import some.")
    if not app_version and (current := target.deployments.current()):
        app_version = current.app_version
    candidates = [c for c in present if not app_version or c.app_version == app_version]
    sources = {cohort.source for cohort in candidates}
    source = source_named(source or (sources.pop() if len(sources) == 1 else "real_user"))
    candidates = [cohort for cohort in candidates if cohort.source == source]
    if not candidates:
        version = f" of version {app_version}" if app_version else ""
        raise Refusal(
            "no_events",
            f"{target} has no {CLASS_OF_SOURCE[source]} events{version}. It has "
            f"{_named(present)}. Choose with --app-version and --source.",
        )
    if len(candidates) > 1:
        raise Refusal(
            "mixed_versions",
            f"A pack covers one version, and none is verified in production. {target} has "
            f"{_named(candidates)}. Choose one with --app-version.",
        )
    return candidates[0]


def for_page(present: Sequence[Cohort], live_version: str, wanted: str, version: str) -> Cohort:
    """A page never refuses: it opens on measured events once there are enough, else on the most."""
    events: Counter[str] = Counter()
    sessions: Counter[str] = Counter()
    for cohort in present:
        events[cohort.evidence_class] += cohort.event_count
        sessions[cohort.evidence_class] += cohort.session_count
    if wanted not in events:
        enough = events["measured"] >= MIN_EVENTS and sessions["measured"] >= MIN_SESSIONS
        wanted = "measured" if enough else events.most_common(1)[0][0]
    return max(
        (cohort for cohort in present if cohort.evidence_class == wanted),
        key=lambda c: (c.app_version == version, c.app_version == live_version, c.last_ms),
    )


def deployment_of(cohort: Cohort) -> Deployment | None:
    deployments = Deployment.objects.filter(target=cohort.study.target_id)
    return deployments.filter(app_version=cohort.app_version).first()


def boundary_of(cohort: Cohort, deployment: Deployment | None) -> Boundary:
    """Every event that names the version belongs to it, even one from before it was verified."""
    if deployment is None:
        return Boundary()
    since = to_ms(deployment.verified_at)
    others = cohort.study.cohorts.filter(source=cohort.source, last_ms__gte=since)
    stragglers = Event.objects.filter(
        session__cohort__in=others.exclude(pk=cohort.pk),
        session__last_ms__gte=since,
        occurred_ms__gte=since,
    )
    after = Deployment.objects.filter(
        target=deployment.target_id, verified_at__gt=deployment.verified_at
    )
    if successor := after.last():
        stragglers = stragglers.filter(occurred_ms__lt=to_ms(successor.verified_at))
    return Boundary(
        commit=deployment.commit_sha,
        verified_at=deployment.verified_at,
        stragglers=stragglers.count(),
    )


def _named(cohorts: Sequence[Cohort]) -> str:
    names = [f"{c.app_version} ({c.event_count:,} {c.evidence_class} events)" for c in cohorts]
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {more} more" if more > 0 else "")
