"""The record as JSON and as Markdown. Both come from one document, so they cannot disagree."""

import json
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from mutations.delivery.models import Execution
from mutations.experiments.models import Experiment
from mutations.genome.models import Outcome
from mutations.genome.queries import TimelineEntry
from mutations.guards.reports import latest_trials
from mutations.targets.models import Target

FORMAT_VERSION = 1

Document = dict[str, Any]
Absolute = Callable[[str], str]
"""Makes a path into an address that works outside Darwin."""


def as_json(target: Target, entries: Iterable[TimelineEntry], absolute: Absolute) -> Iterator[str]:
    """Entry by entry, so that a long record is never in memory at once."""
    yield f'{{"format_version": {FORMAT_VERSION}, "target": {_dumps(target.slug)}, "entries": ['
    for index, entry in enumerate(entries):
        yield ("," if index else "") + "\n" + _dumps(_document(entry, absolute))
    yield "\n]}\n"


def as_markdown(
    target: Target, entries: Iterable[TimelineEntry], absolute: Absolute
) -> Iterator[str]:
    yield render_to_string("genome/export/head.md", {"target": target})
    for entry in entries:
        context = {"entry": entry, "report": entry.report(), **_document(entry, absolute)}
        with timezone.override(UTC):  # a file is the same whoever downloads it
            text = render_to_string("genome/export/entry.md", context)
        yield text


def _document(entry: TimelineEntry, absolute: Absolute) -> Document:
    execution, manifest = entry.execution, entry.execution.manifest
    approved, analysis = manifest.contents, manifest.analysis
    pack = execution.target.packs.light().get(pk=analysis.pack_id)
    rollback = execution.rollbacks.live().first()
    return {
        "id": execution.public_id,
        "url": absolute(reverse("genome:entry", args=[execution.target.slug, execution.public_id])),
        "title": execution.title,
        "fate": _key(entry.fate),
        "reason": execution.problem or None,
        "started_at": execution.created_at,
        "people": {f"{_key(step)}_by": person for step, person in entry.people.items()},
        "evidence": {
            "hash": approved.evidence_hash,
            "url": absolute(pack.get_absolute_url()),
            "evidence_class": approved.evidence_class,
            "citations": [citation.model_dump() for citation in approved.citations],
        },
        "analysis": {
            "hash": analysis.hash,
            "url": absolute(analysis.get_absolute_url()),
            "origin": analysis.origin,
        },
        "manifest": {
            "hash": manifest.hash,
            "url": absolute(manifest.get_absolute_url()),
            "mutations": [mutation.model_dump() for mutation in approved.mutations],
            "acceptance_criteria": approved.acceptance_criteria,
            "task": approved.task,
        },
        **_delivery(execution, absolute),
        "rollback": _delivery(rollback, absolute) if rollback else None,
        "outcome": _outcome(entry.outcome) if entry.outcome else None,
        "experiment": _experiment(entry.experiment, absolute) if entry.experiment else None,
        "measurements": [_measurement(outcome) for outcome in entry.measurements()],
    }


def _delivery(execution: Execution, absolute: Absolute) -> Document:
    last, deployment = execution.rounds.first(), execution.deployment
    return {
        "state": execution.state,
        "review_url": absolute(execution.get_absolute_url()),
        "patch": last.patch if last else None,
        "files": last.files if last else [],
        "checks": [
            {name: check.get(name) for name in ("command", "passed", "exit_code")}
            for check in (last.checks if last else [])
        ],
        "trials": [sheet.as_json() for sheet in latest_trials(execution)],
        "commits": {
            "base": (last and last.base_sha) or execution.manifest.base_sha,
            "reviewed": (last and last.head_sha) or None,
            "merged": execution.merged_sha or None,
        },
        "deployment": deployment
        and {
            "app_version": deployment.app_version,
            "commit": deployment.commit_sha,
            "verified_at": deployment.verified_at,
        },
    }


def _experiment(experiment: Experiment, absolute: Absolute) -> Document:
    figures = ("effect", "interval", "arms", "limitations", "harm")
    return {
        "key": experiment.key,
        "url": absolute(experiment.get_absolute_url()),
        "randomised": True,
        "task": experiment.task,
        "measure": experiment.measure,
        "state": experiment.state,
        "verdict": experiment.verdict or None,
        "started_at": experiment.started_at,
        "ended_at": experiment.ended_at,
        **{name: (experiment.result or {}).get(name) for name in figures},
    }


def _outcome(outcome: Outcome) -> Document:
    """`document` gives `hash` when it is written as canonical JSON."""
    return {**_measurement(outcome), "document": json.loads(outcome.canonical)}


def _measurement(outcome: Outcome) -> Document:
    numbers, evolved = outcome.contents.fitness.numbers, outcome.contents.evolved
    return {
        "hash": outcome.hash,
        "measured_at": outcome.created_at,
        "status": outcome.status,
        "evolved_participants": evolved.participants if evolved else 0,
        "delta": numbers.delta if numbers else None,
        "interval": [numbers.score.low, numbers.score.high] if numbers else None,
        "verdict": numbers.verdict if numbers else None,
    }


def _key(words: str) -> str:
    return words.lower().replace(" ", "_")


def _dumps(value: object) -> str:
    return json.dumps(value, cls=DjangoJSONEncoder, indent=2)
