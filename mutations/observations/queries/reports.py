"""The way in: from a target and a selection to its rows, its evidence and its pack."""

from collections.abc import Collection
from datetime import datetime
from functools import partial

from mutations.observations.labels.names import Place, first_rows
from mutations.observations.models import Summary
from mutations.observations.queries import events, evidence
from mutations.observations.queries.cohorts import AnyCohort, PageCohort, Pool, selection_of
from mutations.observations.queries.evidence import Subject
from mutations.observations.queries.selection import SelectedRows, Selection
from mutations.observations.rules.events import to_ms
from mutations.observations.rules.evidence import Boundary, Evidence
from mutations.observations.store import summaries
from mutations.observations.store.figures import DraftFile

RECHECK_AFTER_MS = 60_000


def rows_of(
    summary: Summary, selection: Selection, now: datetime, apart: Collection[Place] = ()
) -> SelectedRows:
    """The controls at the places `apart` keep their own signals, even in the rows of a list."""
    definitions = summary.definitions
    known = first_rows(summary.target, definitions.folding())
    joined = {place: first for place, first in known.items() if place not in apart}
    return SelectedRows(summaries.path_of(summary), definitions, selection, to_ms(now), joined)


def outline(rows: SelectedRows, cohort: PageCohort) -> Evidence:
    """For pages. While time can change it, it is worked out again each minute."""
    subject = _subject(cohort, cohort.period.boundary() if isinstance(cohort, Pool) else Boundary())
    work = partial(evidence.outline, rows, subject)
    minute = rows.moment // RECHECK_AFTER_MS
    return rows.cached(work, "outline", rows.selection, rows.first_rows, subject, minute)


def with_vitals(rows: SelectedRows, outlined: Evidence) -> Evidence:
    work, minute = partial(evidence.with_vitals, rows, outlined), rows.moment // RECHECK_AFTER_MS
    return rows.cached(
        work, "vitals", rows.selection, rows.first_rows, outlined.app_version, minute
    )


def document(
    summary: Summary,
    cohort: AnyCohort,
    boundary: Boundary,
    now: datetime,
    draft: DraftFile,
    apart: Collection[Place] = (),
) -> Evidence:
    selection = selection_of(cohort)
    load = partial(events.of_journeys, summary.target, selection)
    return evidence.document(
        rows_of(summary, selection, now, apart), _subject(cohort, boundary), load, draft
    )


def _subject(cohort: PageCohort, boundary: Boundary) -> Subject:
    return Subject(cohort.study.target.slug, cohort.study.slug, cohort.app_version, boundary)
