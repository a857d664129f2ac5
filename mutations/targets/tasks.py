from contextlib import suppress
from datetime import timedelta

from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.celery import app
from darwin_site.errors import Refusal
from darwin_site.jobs.kinds import periodic
from mutations.targets import connections, deployments, mirrors
from mutations.targets.models import Connection, Target

WATCH_EVERY = timedelta(minutes=1)
CHECK_EVERY = timedelta(hours=6)


@periodic("targets.watch_production", every=WATCH_EVERY)
def watch_production() -> None:
    """Notice deployments that Darwin did not make. The next turn makes up for a lost one."""
    watched = Target.objects.exclude(production_url="", version_url="")
    for slug in watched.values_list("slug", flat=True):
        check_production.apply_async((slug,), expires=WATCH_EVERY.total_seconds())


@app.task(name="targets.check_production")
def check_production(slug: str) -> None:
    # The target's page shows a problem. It may also have been deleted while this waited.
    with suppress(Refusal, Target.DoesNotExist):
        target = Target.objects.get(slug=slug)
        deployments.check_production(System.DARWIN, target, now=timezone.now())


@periodic("targets.watch_repositories", every=connections.FETCH_EVERY)
def watch_repositories() -> None:
    """Keep mirrors fresh, and notice a token that has expired or a rule that has changed."""
    mirrors.discard_unused()
    for connection in Connection.objects.select_related("target"):
        target, checked_at = connection.target, connection.checked_at
        is_due = not checked_at or checked_at < timezone.now() - CHECK_EVERY
        # A check that met an outage has no findings, and a restored backup has no mirrors.
        is_whole = connection.findings and target.is_fetched
        if is_due or not (is_whole or connection.fetch_problem):
            connections.request_check(System.DARWIN, target)
        elif target.is_fetched:
            connections.keep_fresh(target)
