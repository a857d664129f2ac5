from datetime import timedelta

from django.utils import timezone

from darwin_site.jobs import lifecycle
from darwin_site.jobs.kinds import periodic


@periodic("jobs.sweep", every=timedelta(seconds=10))
def sweep() -> None:
    lifecycle.sweep(timezone.now())


@periodic("jobs.forget_old", every=timedelta(hours=1))
def forget_old() -> None:
    lifecycle.forget_old(timezone.now())
