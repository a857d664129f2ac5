from contextlib import suppress
from datetime import timedelta

from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.celery import app
from darwin_site.errors import Refusal
from darwin_site.jobs.kinds import periodic
from mutations.targets import deployments
from mutations.targets.models import Target

WATCH_EVERY = timedelta(minutes=1)


@periodic("targets.watch_production", every=WATCH_EVERY)
def watch_production() -> None:
    """Notice deployments that Darwin did not make. The next turn makes up for a lost one."""
    watched = Target.objects.exclude(production_url="", version_url="")
    for slug in watched.values_list("slug", flat=True):
        check_production.apply_async((slug,), expires=WATCH_EVERY.total_seconds())


@app.task(name="targets.check_production")
def check_production(slug: str) -> None:
    with suppress(Refusal):  # the target's page shows the problem
        target = Target.objects.get(slug=slug)
        deployments.check_production(System.DARWIN, target, now=timezone.now())
