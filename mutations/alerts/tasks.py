from datetime import timedelta

from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.jobs.engine import JobRun, job, periodic
from darwin_site.jobs.models import ACTIVE, Job
from mutations.alerts import services
from mutations.alerts.rules.periods import EVERY_MS
from mutations.targets.models import Target
from mutations.targets.services import find_target


@periodic("alerts.watch", every=timedelta(milliseconds=EVERY_MS), at_start=True)
def watch() -> None:
    for target in Target.objects.all():
        if services.is_due(target, timezone.now()):
            key, title = f"watch:{target.slug}", f"Checking {target} for falls"
            # Hundreds a day would bury every other job in the list.
            Job.objects.filter(key=key).exclude(status__in=ACTIVE).delete()
            check.enqueue(System.DARWIN, on=target, key=key, title=title, target=target.slug)


@job("alerts.check")
def check(run: JobRun, *, target: str) -> None:
    services.check(find_target(target), now=timezone.now())
