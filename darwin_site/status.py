"""Everything that the home page, `darwin doctor` and /metrics report, from each app's `status`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from django.db import DatabaseError

from darwin_site.access import status as access
from darwin_site.access.models import User
from darwin_site.audit import status as audit
from darwin_site.backups import status as backups
from darwin_site.core import status as core
from darwin_site.core.reports import Diagnosis, HomeItem, Metric
from darwin_site.gateway import status as gateway
from darwin_site.jobs import status as jobs
from harness import status as harness
from intake import status as intake
from learning import status as learning
from mutations.alerts import status as alerts
from mutations.delivery import status as delivery
from mutations.demo import status as demo
from mutations.experiments import status as experiments
from mutations.genome import status as genome
from mutations.guards import status as guards
from mutations.notices import status
from mutations.observations import status as observations
from mutations.portfolio import status as portfolio
from mutations.targets import status as targets
from vault import status as vault
from vault.evaluation import status as evaluation
from vault.retrieval import status as retrieval

HOME_ITEMS: list[Callable[[User], Iterable[HomeItem]]] = [
    audit.home_items,
    partial(jobs.home_items, shown_elsewhere=["delivery.", "actions.", "harness.", "alerts."]),
    targets.home_items,
    observations.home_items,
    portfolio.home_items,
    delivery.home_items,
    guards.home_items,
    experiments.home_items,
    genome.home_items,
    status.home_items,
    demo.home_items,
    intake.home_items,
    harness.home_items,
    learning.home_items,
    vault.home_items,
    evaluation.home_items,
]

HEALTH_CHECKS: list[Callable[[], Iterable[Diagnosis]]] = [
    core.health_checks,  # first, since it brings the database up to date
    access.health_checks,
    audit.health_checks,
    jobs.health_checks,
    gateway.health_checks,
    backups.health_checks,
    targets.health_checks,
    observations.health_checks,
    alerts.health_checks,
    delivery.health_checks,
    status.health_checks,
    harness.health_checks,
    learning.health_checks,
    retrieval.health_checks,
]

METRICS: list[Callable[[], Iterable[Metric]]] = [
    access.metrics,
    audit.metrics,
    jobs.metrics,
    gateway.metrics,
    backups.metrics,
    observations.metrics,
    alerts.metrics,
]


def home_items(user: User) -> list[HomeItem]:
    return [item for items_of in HOME_ITEMS for item in items_of(user)]


def health_checks() -> Iterator[Diagnosis]:
    for check in HEALTH_CHECKS:
        try:
            yield from check()
        except DatabaseError:
            app = check.__module__.split(".")[-2].capitalize()
            yield Diagnosis(app, "broken", "cannot be checked without the database")


def metrics() -> list[Metric]:
    return [metric for collect in METRICS for metric in collect()]
