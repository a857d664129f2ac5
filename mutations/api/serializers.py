"""Rows as their schemas. Nothing here decides who may read."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

from django.urls import reverse
from pydantic import BaseModel

from darwin_site.lib.addresses import dashboard_url
from mutations.api import schemas
from mutations.delivery.models import Execution, Round
from mutations.delivery.services.submissions import NEXT, Standing, Turn
from mutations.frictions.models import Happening
from mutations.frictions.queries import Found
from mutations.genome.models import Outcome
from mutations.guards import gate
from mutations.guards.reports import latest_trials
from mutations.observations.journeys import Journey
from mutations.observations.labels.services import Labels
from mutations.observations.models import EvidencePack
from mutations.observations.rules import catalogue
from mutations.observations.rules.evidence import Signal
from mutations.observations.rules.quality import judge_quality
from mutations.observations.rules.timelines import TimelineStep
from mutations.portfolio.models import Analysis
from mutations.portfolio.queries import Reference, repeats_in
from mutations.portfolio.rules.checks import Repeat
from mutations.portfolio.rules.proposals import MAX_CITATIONS
from mutations.targets.models import Target
from mutations.targets.rules.contract import TargetContract

MAX_PATCH = 50_000
MAX_OUTPUT = 2_000
MAX_FAILURE = 8_000
MAX_LISTED = 200
MAX_EXAMPLES = 6
MAX_COMMENTS = 20

S = TypeVar("S", bound=BaseModel)


def target(row: Target) -> schemas.TargetSummary:
    return _filled(schemas.TargetSummary, row, url=dashboard_url(row.get_absolute_url()))


def friction(signal: Signal, found: Found, labels: Labels) -> schemas.Friction:
    summary = catalogue.sentence(signal, labels.on(signal.route, signal.target or ""))
    return _filled(
        schemas.Friction, signal, summary=summary, friction_id=found.id, state=found.state.value
    )


def friction_detail(found: Found, labels: Labels) -> schemas.FrictionDetail:
    row, shown = found.row, found.signals[:MAX_LISTED]
    signals = [
        _filled(
            schemas.FrictionSignal, friction(one, found, labels), source=labels.of_signal(one)[1]
        )
        for one in shown
    ]
    history = list(row.history.select_related("author", "change__manifest")) if row.pk else []
    changes = dict.fromkeys(entry.change for entry in history if entry.change)
    comments = [entry for entry in history if entry.kind == Happening.COMMENTED]
    examples = dict.fromkeys(name for one in shown for name in one.examples)
    return schemas.FrictionDetail(
        id=found.id,
        summary=signals[0].summary,
        state=found.state.value,
        reason=row.reason or None,
        owner=row.owner.username if row.owner else None,
        evidence_class=row.evidence_class,
        is_seen=found.is_seen,
        signals=signals,
        example_journeys=list(examples)[:MAX_EXAMPLES],
        changes=[
            _filled(schemas.EarlierChange, one, execution_id=one.public_id) for one in changes
        ],
        comments=[
            _filled(schemas.Comment, one, author=one.author.username if one.author else None)
            for one in comments[-MAX_COMMENTS:]
        ],
        url=dashboard_url(found.get_absolute_url()),
    )


def step(told: TimelineStep, labels: Labels) -> schemas.JourneyStep:
    name = labels.on(told.route, told.control) or told.control or told.subject
    return _filled(
        schemas.JourneyStep,
        told,
        summary=f"{told.words} {name}".strip(),
        control=told.control or None,
        detail=told.detail or None,
    )


def journey(row: Target, read: Journey, steps: dict[str, Any]) -> schemas.Journey:
    return _filled(
        schemas.Journey,
        read.line,
        **steps,
        app_version=read.part.app_version,
        attempts=[{"task": task, "outcome": how} for task, how in read.line.standings[:MAX_LISTED]],
        url=dashboard_url(reverse("observations:journey", args=[row.slug, read.part.journey])),
    )


def built_pack(
    row: EvidencePack, signals: Sequence[Signal], contract: TargetContract
) -> schemas.BuiltPack:
    return schemas.BuiltPack(
        status="ready",
        next="Find the cause in the code, then call propose_mutation.",
        pack_id=row.public_id,
        evidence_ids=[signal.id for signal in signals[:MAX_CITATIONS]],
        areas=contract.application.mutable_areas,
        protected_areas=contract.application.protected_areas,
        allowed_paths=contract.mutable_paths,
        protected_paths=contract.protected_paths,
        url=dashboard_url(row.get_absolute_url()),
    )


def brief_summary(standing: Standing) -> schemas.BriefSummary:
    approved = standing.manifest or standing.analysis
    return schemas.BriefSummary(
        id=approved.public_id,
        title=approved.title,
        origin=standing.analysis.origin,
        status=standing.turn,
        next=NEXT[standing.turn],
        url=dashboard_url((standing.execution or approved).get_absolute_url()),
    )


def brief(standing: Standing) -> schemas.Brief:
    change, last = standing.execution, standing.last_round or Round(number=0)
    on_forge = [
        {"command": "(on the forge)", "passed": False, "output": each["text"]}
        for each in last.requirements
        if each["failed"]
    ]
    repeats = repeats_in(standing.analysis, change.public_id if change else "")
    chosen = (standing.manifest or standing.analysis).contents.mutations
    blocker = gate.blocker(change) if change and standing.turn is Turn.IN_REVIEW else None
    return _filled(
        schemas.Brief,
        brief_summary(standing),
        portfolio_id=standing.analysis.public_id,
        repeats=[_repeated(repeat) for each in chosen for repeat in repeats[each.id]],
        brief=standing.manifest.contents.brief if standing.manifest else None,
        base_commit=standing.base,
        execution_id=change.public_id if change else None,
        round=last.number,
        problem_code=(change.problem_code or None) if change else None,
        problem=blocker.reason if blocker else standing.problem or None,
        failed_checks=_cut(
            [*(one for one in last.checks if not one["passed"]), *on_forge], MAX_FAILURE
        ),
        reviewer_note=standing.reviewer_note or None,
    )


def pack_summary(row: EvidencePack) -> schemas.PackSummary:
    return _filled(schemas.PackSummary, row, **_named(row))


def pack(row: EvidencePack, *, now: datetime) -> schemas.PackDetail:
    quality = judge_quality(row.outline, now)
    return _filled(
        schemas.PackDetail,
        pack_summary(row),
        quality=quality.level,
        limitations=quality.limitations,
        tasks=row.outline.tasks[:MAX_LISTED],
        vitals=row.outline.vitals[:MAX_LISTED],
    )


def portfolio_summary(row: Analysis) -> schemas.PortfolioSummary:
    return _filled(schemas.PortfolioSummary, row, **_named(row), pack_id=row.pack.public_id)


def portfolio(
    row: Analysis, repeats: Mapping[str, Sequence[Repeat]], references: Sequence[Reference]
) -> schemas.PortfolioDetail:
    def cited(reference: Reference) -> schemas.CitedDocument:
        url = dashboard_url(reference.url) if reference.url else None
        return _filled(schemas.CitedDocument, reference, topic=reference.topic or None, url=url)

    return _filled(
        schemas.PortfolioDetail,
        row.contents,
        **dict(portfolio_summary(row)),
        mutations=[
            _filled(schemas.RankedMutation, each, repeats=list(map(_repeated, repeats[each.id])))
            for each in row.contents.mutations
        ],
        documents=list(map(cited, references)),
    )


def execution_summary(row: Execution) -> schemas.ExecutionSummary:
    return _filled(
        schemas.ExecutionSummary,
        row,
        **_named(row),
        reverts=row.reverts.public_id if row.reverts else None,
        portfolio_id=row.manifest.contents.analysis_id,
        manifest_hash=row.manifest.hash,
        merged_commit=row.merged_sha or None,
        app_version=row.deployment.app_version if row.deployment else None,
    )


def execution(row: Execution) -> schemas.ExecutionDetail:
    last = row.rounds.first() or Round(number=0)
    return _filled(
        schemas.ExecutionDetail,
        execution_summary(row),
        mutation_ids=[mutation.id for mutation in row.manifest.contents.mutations],
        problem=row.problem or None,
        pull_request_url=row.pull_request_url or None,
        round=last.number,
        files=last.files[:MAX_LISTED],
        checks=_cut(last.checks, MAX_OUTPUT),
        trials=[sheet.as_json() for sheet in latest_trials(row)],
        patch=last.patch[:MAX_PATCH],
        patch_is_cut=len(last.patch) > MAX_PATCH,
    )


def outcome(row: Outcome) -> schemas.OutcomeDetail:
    change, fitness = row.execution, row.contents.fitness
    figures: dict[str, Any] = {}
    if numbers := fitness.numbers:
        figures = {
            "verdict": numbers.verdict,
            "baseline_score": numbers.baseline.score,
            "evolved_score": numbers.evolved.score,
            "delta": numbers.delta,
            "change": numbers.score.delta,
            "interval": (numbers.score.low, numbers.score.high),
        }
    return schemas.OutcomeDetail(
        execution_id=change.public_id,
        title=change.title,
        hash=row.hash,
        status=row.contents.status,
        frictions=[schemas.FrictionFate.model_validate(each) for each in row.contents.signals],
        failures=[failure.problem for failure in fitness.failures],
        limitations=list(fitness.limitations),
        measured_at=row.created_at,
        url=dashboard_url(reverse("genome:entry", args=[change.target.slug, change.public_id])),
        **figures,
    )


def _repeated(repeat: Repeat) -> schemas.Repeated:
    return schemas.Repeated(execution_id=repeat.undone.execution_id, likeness=repeat.likeness)


def _cut(checks: Sequence[dict[str, Any]], characters: int) -> list[dict[str, Any]]:
    return [check | {"output": check["output"][-characters:]} for check in checks]


def _named(row: EvidencePack | Analysis | Execution) -> dict[str, str]:
    return {"id": row.public_id, "url": dashboard_url(row.get_absolute_url())}


def _filled(schema: type[S], source: object, /, **given: Any) -> S:
    """Whichever of the schema's fields are not given are the source's attributes of that name."""
    taken = {name: getattr(source, name) for name in schema.model_fields.keys() - given}
    return schema.model_validate(taken | given)
