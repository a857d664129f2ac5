from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Exists, OuterRef
from django.urls import reverse
from django.utils import timezone

from darwin_site import registry
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.jobs.heartbeats import pulses
from darwin_site.jobs.models import CANCELLED, Job, Status
from darwin_site.registry import HOME_ROWS, Item

FAILURE_SHOWN_FOR = timedelta(days=2)


def items(user: User) -> Iterator[Item]:
    if user.has_role(Role.ADMIN):
        yield from _silent_parts()
    jobs = Job.objects.visible_to(user)
    for prefix in registry.jobs_with_own_items:
        jobs = jobs.exclude(name__startswith=prefix)
    for job in jobs.active()[:HOME_ROWS]:
        yield Item(
            "running",
            job.title,
            job.get_absolute_url(),
            detail=job.note,
            at=job.created_at,
            badge=job.get_status_display(),
            tone="info",
        )
    tried_again = Job.objects.filter(key=OuterRef("key"), pk__gt=OuterRef("pk"))
    failed = jobs.filter(
        ~Exists(tried_again),
        status=Status.FAILED,
        started_by=user,
        finished_at__gt=timezone.now() - FAILURE_SHOWN_FOR,
    ).exclude(error_code=CANCELLED)
    for job in failed[:HOME_ROWS]:
        url = job.get_absolute_url()
        yield Item("waiting", job.title, url, "", job.error, job.finished_at, "Failed", "bad")


def _silent_parts() -> Iterator[Item]:
    for pulse in pulses():
        if pulse.silent and not pulse.alive:
            title = f"The {pulse.part.label.lower()} has fallen silent"
            url, detail = reverse("monitoring:health"), "Its work waits until it is started again."
            yield Item("waiting", title, url, "Admin", detail, timezone.now(), "Broken", "bad")
