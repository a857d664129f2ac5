"""What the search box finds in a person's targets."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from django.core.cache import cache
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from darwin_site.core.search import Query, Result
from darwin_site.errors import Refusal
from mutations.alerts.models import Alert
from mutations.delivery.models import Execution
from mutations.experiments.models import Experiment
from mutations.frictions import queries as frictions
from mutations.frictions.descriptions import title
from mutations.frictions.queries import Found
from mutations.observations.labels.services import Labels
from mutations.observations.models import EvidencePack
from mutations.observations.rules.catalogue import RULES
from mutations.portfolio.models import Analysis, Manifest
from mutations.targets.access import restrict
from mutations.targets.models import DEFAULT_STUDY, Study, Target

MAX_TARGETS_READ = 5
FRICTIONS_SECONDS = 60

Described = dict[str, tuple[Result, str]]
"""By address: a friction, and all the words by which it is found."""


def find(query: Query) -> Iterator[Result]:
    visible = Target.objects.visible_to(query.user)
    for target in query.among(visible, "name", "slug"):
        yield Result("Target", target.name, target.get_absolute_url())
    yield from islice(_tasks(query), query.limit)
    targets = sorted(visible, key=lambda target: target.slug != query.in_view)
    yield from islice(_frictions(query, targets), query.limit)
    yield from _changes(query)
    experiments = restrict(Experiment.objects.select_related("target"), query.user)
    for one in query.among(experiments.defer("result"), "key"):
        yield Result("Experiment", one.key, one.get_absolute_url(), one.target.name)
    alerts = restrict(Alert.objects.select_related("target"), query.user)
    for alert in query.among(alerts, "task"):
        yield Result("Alert", str(alert), alert.get_absolute_url(), alert.target.name)
    yield from _records(query)


def _tasks(query: Query) -> Iterator[Result]:
    studies = restrict(Study.objects.filter(slug=DEFAULT_STUDY), query.user)
    for study in studies.select_related("target"):
        for task in study.tasks:
            if query.is_in(task.id):
                url = reverse("observations:task", args=[study.target.slug, task.id])
                yield Result("Task", task.id, url, study.target.name)


def _frictions(query: Query, targets: list[Target]) -> Iterator[Result]:
    """One that nobody has touched exists only in the events, which are read for a few targets."""
    for number, target in enumerate(targets):
        seen = _seen_frictions(target) if number < MAX_TARGETS_READ else {}
        stored = [frictions.remembered(row) for row in target.frictions.order_by("-pk")]
        for result, words in (seen | _described(target, stored)).values():
            if query.is_in(words):
                yield result


def _seen_frictions(target: Target) -> Described:
    """Kept for a while, since each key that is pressed asks again."""
    key = f"search:frictions:{target.public_id}"
    seen: Described | None = cache.get(key)
    if seen is None:
        with suppress(Refusal):  # its own pages say why its events cannot be read
            if evidence := frictions.evidence_of(target, {}, timezone.now()):
                seen = _described(target, frictions.ranked(target, evidence))
                cache.set(key, seen, FRICTIONS_SECONDS)
    return seen or {}


def _described(target: Target, found: list[Found]) -> Described:
    if not found:
        return {}
    labels, described = Labels(target), {}
    for one in found:
        whole, url = title(one.lead, labels), one.get_absolute_url()
        names = (f"{each.id} {each.task or ''} {RULES[each.rule].title}" for each in one.signals)
        words = " ".join([whole, one.id, *names])
        described[url] = Result("Friction", whole, url, target.name), words
    return described


def _changes(query: Query) -> Iterator[Result]:
    rows = restrict(Execution.objects.select_related("target", "manifest"), query.user)
    rows = rows.defer("manifest__canonical")
    for change in query.among(rows.order_by("-pk"), "manifest__title", hashes=("merged_sha",)):
        where = f"{change.target} · {change.get_state_display()}"
        yield Result("Change", change.title, change.get_absolute_url(), where)


def _records(query: Query) -> Iterator[Result]:
    """An analysis by its title, and any of them by the hash that a commit or an export cites."""
    kinds: list[tuple[str, QuerySet[Any], list[str]]] = [
        ("Analysis", Analysis.objects.all(), ["title"]),
        ("Manifest", Manifest.objects.all(), []),
        ("Evidence pack", EvidencePack.objects.all(), []),
    ]
    for kind, rows, fields in kinds:
        visible = (
            restrict(rows, query.user).select_related("target").defer("canonical").order_by("-pk")
        )
        for row in query.among(visible, *fields, hashes=("hash",)):
            yield Result(kind, str(row), row.get_absolute_url(), row.target.name)
