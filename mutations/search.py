"""What the search box finds in a person's targets."""

from collections.abc import Iterator
from itertools import islice

from django.urls import reverse

from darwin_site.core.search import Query, Result
from mutations.delivery.models import Execution
from mutations.experiments.models import Experiment
from mutations.observations.models import EvidencePack
from mutations.portfolio.models import Analysis, Manifest
from mutations.targets.access import restrict
from mutations.targets.models import DEFAULT_STUDY, Study, Target


def find(query: Query) -> Iterator[Result]:
    for target in query.among(Target.objects.visible_to(query.user), "name", "slug"):
        yield Result("Target", target.name, target.get_absolute_url())
    yield from islice(_tasks(query), query.limit)
    yield from _changes(query)
    experiments = restrict(Experiment.objects.select_related("target"), query.user)
    for one in query.among(experiments.defer("result"), "key"):
        yield Result("Experiment", one.key, one.get_absolute_url(), one.target.name)
    yield from _records(query)


def _tasks(query: Query) -> Iterator[Result]:
    studies = restrict(Study.objects.filter(slug=DEFAULT_STUDY), query.user)
    for study in studies.select_related("target"):
        for task in study.tasks:
            if query.is_in(task.id):
                url = reverse("observations:task", args=[study.target.slug, task.id])
                yield Result("Task", task.id, url, study.target.name)


def _changes(query: Query) -> Iterator[Result]:
    rows = restrict(Execution.objects.select_related("target", "manifest"), query.user)
    rows = rows.defer("manifest__canonical")
    for change in query.among(rows.order_by("-pk"), "manifest__title", hashes=("merged_sha",)):
        where = f"{change.target} · {change.get_state_display()}"
        yield Result("Change", change.title, change.get_absolute_url(), where)


def _records(query: Query) -> Iterator[Result]:
    """An analysis by its title, and any of them by the hash that a commit or an export cites."""
    for kind, rows, fields in [
        ("Analysis", Analysis.objects.all(), ["title"]),
        ("Manifest", Manifest.objects.all(), []),
        ("Evidence pack", EvidencePack.objects.all(), []),
    ]:
        visible = (
            restrict(rows, query.user).select_related("target").defer("canonical").order_by("-pk")
        )
        for row in query.among(visible, *fields, hashes=("hash",)):
            yield Result(kind, str(row), row.get_absolute_url(), row.target.name)
