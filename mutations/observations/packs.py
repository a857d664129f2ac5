"""Building evidence packs."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.lib.hashing import sha256
from mutations.observations.labels.names import Place, first_rows
from mutations.observations.models import EvidencePack
from mutations.observations.queries import cohorts, cycles, reports
from mutations.observations.rules.attempts import IDLE_MS
from mutations.observations.rules.events import to_ms
from mutations.observations.rules.evidence import (
    FORMAT_VERSION,
    SOURCE_OF_CLASS,
    Evidence,
    FiguresFile,
)
from mutations.observations.rules.periods import Period
from mutations.observations.rules.routes import Folding, Patterns, widened
from mutations.observations.store import figures, summaries
from mutations.observations.store.sealing import Progress
from mutations.observations.store.summaries import Share
from mutations.targets.models import Deployment, Target, lock_target
from mutations.targets.rules.study import StudyTask, task_set_hash


def request_pack(
    actor: Actor,
    target: Target,
    *,
    now: datetime,
    app_version: str | Period | None,
    source: str | None,
    progress: Progress | None = None,
    share: Share | None = None,
) -> EvidencePack:
    """Build a pack for a person, which makes it the one that Mutations opens on."""
    pack = build_pack(
        actor,
        target,
        now=now,
        app_version=app_version,
        source=source,
        progress=progress,
        share=share,
    )
    with audit.atomic():
        target.packs.filter(pk=pack.pk).update(requested_at=now)
        if pack.created_at != now:
            audit.record(actor, "evidence.requested", pack)
    return pack


def build_pack(
    actor: Actor,
    target: Target,
    *,
    now: datetime,
    app_version: str | Period | None = None,
    source: str | None = None,
    tasks: Sequence[StudyTask] | None = None,
    patterns: Patterns | None = None,
    found: Patterns | None = None,
    apart: Collection[Place] = (),
    progress: Progress | None = None,
    share: Share | None = None,
) -> EvidencePack:
    """The same evidence gives the same row. `tasks` and `patterns` stand in for the study's.

    `found` stands in for the patterns that Darwin would find, so that two packs name routes alike.
    The controls at the places `apart` are not joined to the lists that they stand in.
    """
    require(actor, Role.OPERATOR, "build an evidence pack", on=target)
    definitions = summaries.definitions_of(target.study)
    given = {"tasks": tasks, "patterns": patterns, "found": found}
    definitions = definitions.model_copy(
        update={k: tuple(v) for k, v in given.items() if v is not None}
    )
    while True:
        cohort = cohorts.for_pack(target, app_version, source)
        deployment = cohorts.deployment_of(cohort)
        summary = summaries.current(
            target, cohort.source, definitions, now=now, progress=progress, share=share
        )
        with figures.DraftFile(figures.folder_of(target)) as draft:
            boundary = cohorts.boundary_of(cohort, deployment)
            evidence = reports.document(summary, cohort, boundary, now, draft, apart)
            if not evidence.events:  # They were deleted meanwhile, and this says so.
                cohorts.for_pack(target, cohort.app_version, cohort.source)
            fields = _fields(evidence, deployment, now)
            with audit.atomic():
                lock_target(target.pk)
                if not (summaries.is_intact(summary) and draft.keep()):
                    continue
                pack, created = target.packs.get_or_create(hash=fields["hash"], defaults=fields)
                if created:
                    audit.record(actor, "evidence.built", pack, hash=pack.hash)
        return pack


def patterns_since(
    pack: EvidencePack,
    tasks: Sequence[StudyTask],
    kept: Collection[str],
    *,
    now: datetime,
    progress: Progress | None = None,
) -> Patterns:
    """The pack's found patterns, and those that people's visits show by now.

    The `kept` routes go by the same names as in the pack, so their signals keep their ids.
    """
    written, earlier = pack.outline.route_patterns, pack.outline.found_patterns
    asked = summaries.definitions_of(pack.target.study)
    asked = asked.model_copy(update={"tasks": tuple(tasks), "patterns": written})
    summary = summaries.current(pack.target, "real_user", asked, now=now, progress=progress)
    return widened(earlier, summary.definitions.found or (), set(kept) - set(written))


def _fields(evidence: Evidence, deployment: Deployment | None, now: datetime) -> dict[str, Any]:
    assert isinstance(evidence.figures, FiguresFile)
    canonical = evidence.canonical()
    return {
        "hash": sha256(canonical),
        "created_at": now,
        "format_version": evidence.format_version,
        "canonical": canonical,
        "outline_data": canonical,
        "figures_hash": evidence.figures.hash,
        "deployment": deployment,
        "evidence_class": evidence.evidence_class,
        "app_version": evidence.app_version,
        "task_set_hash": evidence.task_set_hash,
        "events": evidence.events,
        "sessions": evidence.sessions,
        "participants": evidence.participants,
        "open_attempts": evidence.open_attempts,
    }


def has_grown(pack: EvidencePack, *, now: datetime) -> bool:
    """Whether the pack's cohort has new events, or its newest attempts have had time to settle."""
    evidence, built_ms = pack.outline, to_ms(pack.created_at)
    longest = max((task.window_ms or 0 for task in evidence.task_definitions), default=0)
    could_change = built_ms <= to_ms(evidence.last_event_at) + longest + IDLE_MS
    if evidence.is_unsettled and could_change and to_ms(now) - built_ms >= IDLE_MS:
        return True
    return _present_size(pack) > pack.events


def splits_a_list(pack: EvidencePack) -> bool:
    """Whether it has a signal of one row, which would now be counted with the other rows."""
    evidence = pack.outline
    fold = Folding(evidence.route_patterns, evidence.found_patterns, evidence.task_definitions)
    later_rows = first_rows(pack.target, fold)
    return any((one.route, one.target) in later_rows for one in evidence.signals if not one.segment)


def is_outdated(pack: EvidencePack, *, now: datetime) -> bool:
    """Whether the workspace's lists may no longer be those that the pack counted."""
    study = pack.target.study
    made_by = pack.format_version, pack.task_set_hash, pack.outline.route_patterns
    if made_by != (FORMAT_VERSION, task_set_hash(study.tasks), tuple(study.route_patterns)):
        return True
    source, asked = SOURCE_OF_CLASS[pack.outline.evidence_class], summaries.definitions_of(study)
    summary = summaries.stored(pack.target, source, asked)
    if summary and summary.definitions.found != pack.outline.found_patterns:
        return True
    return splits_a_list(pack) or has_grown(pack, now=now) or _present_size(pack) < pack.events


def _present_size(pack: EvidencePack) -> int:
    covered: str | Period = pack.app_version
    if period := Period.within(pack.outline.boundary):
        current = cycles.current_period(pack.target)
        continues = current and current.since == period.since and not period.left_out
        covered = current if current and continues else period
    return cohorts.event_count(pack.target, app_version=covered, source=pack.evidence_class)
