from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Count, Exists, Max, OuterRef, Sum
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone
from django.utils.timesince import timesince

from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.core.reports import HOME_ROWS, Diagnosis, HomeItem, Metric
from mutations.observations.ingest import refusals
from mutations.observations.models import Cohort, EventFile, EvidencePack, InboxSession
from mutations.observations.queries import cohorts
from mutations.observations.rules.events import UNVERSIONED
from mutations.observations.store.upkeep import diagnose_files
from mutations.targets.models import Target

QUIET_AFTER = timedelta(days=1)
CHANGEOVER = timedelta(hours=1)
"""Tabs that were open at a deployment go on reporting the version before it."""


def home_items(user: User) -> Iterator[HomeItem]:
    """The next step of each target that has no evidence pack yet."""
    targets = Target.objects.visible_to(user)
    new = targets.filter(
        ~Exists(EvidencePack.objects.filter(target=OuterRef("pk"))), is_sample=False
    ).annotate(has_events=Exists(Cohort.objects.filter(study__target=OuterRef("pk"))))
    for target in new[:HOME_ROWS]:
        if not target.has_events:
            title, detail = "Send the first events", "Add the snippet, or import a file."
        elif user.has_role(Role.OPERATOR):
            title, detail = "See where people struggle", "Then build an evidence pack."
        else:
            title, detail = "See where people struggle", "Events have arrived."
        url = reverse("observations:overview", args=[target.slug])
        yield HomeItem("start", title, url, target.name, detail)


def check_telemetry(target: Target) -> Iterator[Diagnosis]:
    now = timezone.now()
    yield telemetry(target, now)
    if lately := [one for one in refusals.recent(target, now) if now - one.last_at < QUIET_AFTER]:
        said = " ".join(refused.sentence for refused in lately)
        yield Diagnosis(
            "Refused events", "missing", said, "Those that were not sent again are lost."
        )


def telemetry(target: Target, now: datetime) -> Diagnosis:
    """Whether measured events are arriving, and under the version that production reports."""
    part, present = "Telemetry", cohorts.cohorts_of(target)
    measured = [cohort for cohort in present if cohort.evidence_class == "measured"]
    if not measured:
        if present:
            fix = "Only people on a production origin count as measured. Scripted browsers do not."
            return Diagnosis(part, "missing", "Events have arrived, but no measured one.", fix)
        fix = (
            "Add the snippet from Observations to your pages, or import some events. If it is "
            "there, check that the site's content security policy lets it load and send."
        )
        return Diagnosis(part, "missing", "No event has arrived.", fix)
    newest, live = measured[0], target.deployments.current()
    age = f"The newest measured event is {timesince(newest.last_event_at, now, depth=1)} old"
    if now - newest.last_event_at > QUIET_AFTER:
        return Diagnosis(part, "missing", f"{age}.", "Check that production has the snippet.")
    if live is None:
        return Diagnosis(part, "ok", f"{age}, from version {newest.app_version}.")
    if any(
        c.app_version == live.app_version and c.last_event_at > now - QUIET_AFTER for c in measured
    ):
        return Diagnosis(part, "ok", f"{age}, and the deployed version, {live}, is reporting.")
    if newest.last_event_at < live.verified_at + CHANGEOVER:
        return Diagnosis(part, "ok", f"{age}. The deployed version, {live}, has had no visit yet.")
    named = "no version" if newest.app_version == UNVERSIONED else f"version {newest.app_version}"
    return Diagnosis(
        part,
        "broken",
        f"Measured events name {named}, but production runs {live}, so it cannot be measured.",
        "Give the tracker the version that production reports, in darwin-app-version.",
    )


def health_checks() -> Iterator[Diagnosis]:
    faults = [fault for target in Target.objects.all() for fault in diagnose_files(target)]
    sizes = EventFile.objects.aggregate(
        files=Count("pk"), events=Sum("events", default=0), size=Sum("size", default=0)
    )
    waiting = InboxSession.objects.aggregate(events=Sum("event_count", default=0))["events"]
    detail = (
        f"{sizes['events']:,} in {sizes['files']:,} file{pluralize(sizes['files'])} "
        f"({sizes['size'] / 1e6:,.0f} MB), and {waiting:,} in the inbox"
    )
    yield from faults or [Diagnosis("Events", "ok", detail)]


def metrics() -> Iterator[Metric]:
    rows = list(
        Cohort.objects.values_list("study__target__slug", "source").annotate(
            Sum("event_count"), Max("last_ms")
        )
    )
    yield Metric(
        "events_stored",
        "Events that are stored.",
        [(target, source, events) for target, source, events, _ in rows],
        by=["target", "source"],
    )
    yield Metric(
        "last_event_timestamp_seconds",
        "When the newest event happened.",
        [(target, source, last_ms / 1_000) for target, source, _, last_ms in rows],
        by=["target", "source"],
    )
    waiting = InboxSession.objects.values_list("cohort__study__target__slug")
    yield Metric(
        "inbox_events",
        "Events that wait in the database to be moved into files.",
        waiting.annotate(Sum("event_count")),
        by=["target"],
    )
    listed = EventFile.objects.values_list("target__slug")
    yield Metric(
        "event_files", "Live files of events.", listed.annotate(Count("pk")), by=["target"]
    )
    yield Metric("event_file_bytes", "Their size.", listed.annotate(Sum("size")), by=["target"])
