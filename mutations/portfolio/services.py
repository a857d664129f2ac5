"""Making an analysis, by asking a model or from what a person wrote, and approving part of it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone
from pydantic import ValidationError

from darwin_site.access.actors import Actor, person, require
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.gateway.calls import ask
from darwin_site.gateway.models import ModelCall, ModelProfile
from darwin_site.gateway.rules import TurnedAway, rejection_of
from darwin_site.lib.addresses import ingest_url
from darwin_site.lib.hashing import digest
from darwin_site.records import sealed
from mutations.observations.ingest.telemetry import snippet
from mutations.observations.models import EvidencePack
from mutations.portfolio.models import Analysis, Manifest, Origin
from mutations.portfolio.queries import gather, recalled
from mutations.portfolio.rules import checks, proposals
from mutations.portfolio.rules.flags import Endpoint, FlagTerms
from mutations.portfolio.rules.manifest import choose, compose
from mutations.portfolio.rules.prompt import (
    AnalysisRequest,
    Material,
    assemble,
    context_version,
    system_prompt,
)
from mutations.portfolio.rules.proposals import (
    AnalysisDocument,
    Cluster,
    Draft,
    Mutation,
    Portfolio,
    Source,
)
from mutations.portfolio.rules.reply_schema import without_recitals
from mutations.targets.repository import current_base

AGENT_PROPOSALS_AN_HOUR = 60


@dataclass(frozen=True)
class AnalysisPlan:
    """What would be sent, and where. Making a plan sends nothing."""

    pack: EvidencePack
    profile: ModelProfile
    material: Material
    request: AnalysisRequest

    @property
    def sources(self) -> list[Source]:
        return [note.source for note in self.request.notes]

    @property
    def draws_on_team_documents(self) -> bool:
        return any(source.kind == "team" for source in self.sources)

    @property
    def versions(self) -> dict[str, Any]:
        is_guided, has_documents = self.profile.is_guided, bool(self.sources)
        prompt = system_prompt(is_guided=is_guided, has_documents=has_documents)
        return {
            "model": self.profile.model,
            "prompt_version": prompt.version,
            "context_version": context_version(self.material.contract),
            # A wider window makes a different request.
            "left_out": self.request.left_out,
        }

    @property
    def key(self) -> str:
        snapshot = self.material.snapshot
        source = [snapshot.source_hash, snapshot.base_sha]
        documents = [[note.source.version, note.shown] for note in self.request.notes]
        labels = self.material.labels
        names = {key: one.name for key, one in self.material.controls.items() if one.name} | labels
        request = [self.pack.hash, self.versions, source, names, documents]
        return digest([*request, *self.material.focus])

    @property
    def fingerprint(self) -> str:
        """Of the request and its destination, so that a press sends only what its page showed."""
        return digest([self.key, self.profile.address])[:16]

    def answered(self) -> Analysis | None:
        return self.pack.analyses.filter(key=self.key).first()


def plan(
    pack: EvidencePack,
    profile: ModelProfile,
    *,
    now: datetime,
    actor: Actor | None = None,
    focus: Sequence[str] = (),
) -> AnalysisPlan:
    """It holds the vault documents that `actor` may read, and none without an actor."""
    notes = recalled(actor, pack, focus) if actor else ()
    material = replace(gather(pack, now=now, focus=focus), notes=notes)
    guided_reply = profile.max_output_tokens if profile.is_guided else None
    request = assemble(material, room=profile.input_tokens, guided_reply=guided_reply)
    return AnalysisPlan(pack, profile, material, request)


def analyse(actor: Actor, planned: AnalysisPlan) -> Analysis:
    """Ask the model, unless the same request already has its answer."""
    require(actor, Role.OPERATOR, "analyse evidence", on=planned.pack.target)
    if analysis := planned.answered():
        return analysis

    def read(reply: Any) -> Portfolio:
        own = without_recitals(reply) if planned.profile.is_guided else reply
        portfolio = Portfolio.model_validate(own)
        checks.check_portfolio(portfolio, planned.request.facts)
        return portfolio

    with _quoting_nothing(planned):
        portfolio, call = ask(actor, planned.profile, planned.request.question, read=read)
    document = _document(
        planned.material,
        [portfolio.selected, *portfolio.alternatives],
        portfolio.clusters,
        origin=Origin.MODEL.value,
        is_guided=planned.profile.is_guided,
        assessment=portfolio.assessment,
        model_pick=portfolio.selected.id,
        rejected_ideas=portfolio.rejected_ideas,
        documents=planned.sources,
        **planned.versions,
    )
    return _keep(actor, planned.pack, planned.key, document, call)


def write_mutation(
    actor: Actor,
    pack: EvidencePack,
    draft: Draft | Mapping[str, Any],
    *,
    origin: str = Origin.PERSON,
    now: datetime | None = None,
) -> Analysis:
    """Keep a mutation that Darwin did not ask for. The same draft on one pack is one record."""
    require(actor, Role.OPERATOR, "write a mutation", on=pack.target)
    if origin == Origin.MODEL or (origin == Origin.EXAMPLE and not pack.target.is_sample):
        raise Refusal(
            "wrong_origin", "A written mutation is a person's, an agent's or the sample's example."
        )
    try:
        draft = Draft.model_validate(draft)
    except ValidationError as error:
        raise rejection_of(error, "invalid_mutation") from None
    now = now or timezone.now()
    if origin == Origin.AGENT:
        _limit_proposals(actor, now)
    material = gather(pack, now=now)
    notes = recalled(actor, pack) if draft.document_ids else []
    citable = {note.source.id: note.source for note in notes}
    application = material.contract.application
    checks.check_draft(draft, checks.Facts.of(material.evidence, application, documents=[*citable]))
    cited = [citable[name] for name in draft.document_ids]
    mutations = [proposals.as_mutation(draft)]
    document = _document(material, mutations, [], origin=str(origin), documents=cited)
    key = digest([pack.hash, document.origin, draft.model_dump(mode="json")])
    return _keep(actor, pack, key, document, None)


def _limit_proposals(actor: Actor, now: datetime) -> None:
    """An agent that is stuck in a loop must not bury the proposals that people should read."""
    own = Analysis.objects.filter(origin=Origin.AGENT, created_by=person(actor))
    if own.filter(created_at__gt=now - timedelta(hours=1)).count() >= AGENT_PROPOSALS_AN_HOUR:
        raise Refusal(
            "too_many_proposals",
            f"Your agents may make {AGENT_PROPOSALS_AN_HOUR} proposals an hour. Try again later.",
        )


@contextmanager
def _quoting_nothing(planned: AnalysisPlan) -> Iterator[None]:
    """Every viewer sees why a job failed, and a failure may quote the request or the reply."""
    try:
        yield
    except Refusal as refusal:
        if not planned.draws_on_team_documents:
            raise
        message = (
            f"{planned.profile.model} gave no usable answer: {refusal.code.replace('_', ' ')}. "
            "The details are left out, as they could quote the team's documents."
        )
        if isinstance(refusal, TurnedAway):
            raise TurnedAway(refusal.code, message, refusal.retry_after) from None
        raise Refusal(refusal.code, message) from None


def _document(
    material: Material, mutations: Sequence[Mutation], clusters: list[Cluster], **fields: Any
) -> AnalysisDocument:
    signals = {signal.id: signal for signal in material.evidence.signals}
    cited = {name for mutation in mutations for name in mutation.evidence_ids}
    cited.update(name for cluster in clusters for name in cluster.evidence_ids)
    return AnalysisDocument(
        evidence_hash=material.evidence_hash,
        evidence_class=material.evidence.evidence_class,
        quality=material.quality.level,
        limitations=material.quality.limitations,
        base_sha=material.snapshot.base_sha,
        source_hash=material.snapshot.source_hash,
        mutations=proposals.rank(mutations, signals, cap=material.quality.weakest),
        citations=[proposals.cite(signal) for name, signal in signals.items() if name in cited],
        clusters=clusters,
        focus=list(material.focus),
        **fields,
    )


def _keep(
    actor: Actor, pack: EvidencePack, key: str, document: AnalysisDocument, call: ModelCall | None
) -> Analysis:
    with audit.atomic():
        analysis, is_new = Analysis.objects.get_or_create(
            target=pack.target,
            key=key,
            defaults={
                "pack": pack,
                "origin": document.origin,
                "title": document.title,
                "evidence_class": document.evidence_class,
                "call": call,
                "created_by": person(actor),
                **sealed(document.model_dump(mode="json"), format_version=document.format_version),
            },
        )
        if is_new:
            audit.record(
                actor, "analysis.created", analysis, origin=document.origin, hash=analysis.hash
            )
    return analysis


def create_manifest(
    actor: Actor,
    analysis: Analysis,
    mutation_ids: Collection[str],
    *,
    now: datetime,
    flag: FlagTerms | None = None,
    approver: User | None = None,
) -> Manifest:
    """On the present base and under its contract, which may be newer than the analysis."""
    require(actor, Role.OPERATOR, "create a manifest", on=analysis.target)
    if analysis.contents.restricted_by:
        raise Refusal(
            "rests_on_documents",
            "The model's words may repeat team documents, and a manifest goes to every viewer and "
            "to the repository. Adopt the mutation in your own words, and approve that.",
        )
    bundle = choose(analysis.contents, mutation_ids)
    material = gather(analysis.pack, now=now, focus=analysis.contents.focus)
    for mutation in bundle:
        checks.check_areas(mutation.areas, material.contract.application, f"{mutation.id}.areas")
    document = compose(
        analysis.contents,
        bundle,
        analysis_id=analysis.public_id,
        analysis_hash=analysis.hash,
        contract=material.contract,
        snapshot=material.snapshot,
        controls=material.controls,
        tasks=material.evidence.task_definitions,
        flag=flag,
        endpoint=Endpoint(snippet(analysis.target), ingest_url(), analysis.target.ingest_key),
    )
    ids = [mutation.id for mutation in bundle]
    fields = sealed(
        document.model_dump(mode="json", by_alias=True), format_version=document.format_version
    )
    with audit.atomic():
        manifest, is_new = Manifest.objects.get_or_create(
            hash=fields.pop("hash"),
            defaults={
                "target": analysis.target,
                "analysis": analysis,
                "title": document.title,
                "bundle": f"without {flag.key}" if flag and flag.is_clean_up else "\n".join(ids),
                "base_sha": document.base_sha,
                "evidence_class": document.evidence_class,
                "created_by": approver or person(actor),
                **fields,
            },
        )
        withdrawn = Manifest.objects.filter(pk=manifest.pk).exclude(withdrawn_at=None)
        again = {"withdrawn_at": None, "created_by": person(actor)}
        if is_new or (manifest.withdrawn_at and withdrawn.update(**again)):
            manifest.refresh_from_db(fields=["withdrawn_at", "created_by"])
            audit.record(actor, "manifest.created", manifest, hash=manifest.hash)
    return manifest


def decline(actor: Actor, analysis: Analysis, reason: str, *, now: datetime) -> None:
    """Tell the agent why not. Somebody can still approve its proposal later."""
    require(actor, Role.OPERATOR, "decline a proposal", on=analysis.target)
    with audit.atomic():
        waiting = Analysis.objects.awaiting_approval().filter(pk=analysis.pk)
        if not waiting.update(declined_at=now, decline_reason=reason):
            raise Refusal("not_waiting", "Only an agent's proposal that still waits is declined.")
        audit.record(actor, "analysis.declined", analysis)


def renew(actor: Actor, manifest: Manifest, *, now: datetime) -> Manifest:
    """What `manifest` approved, on the present base and under its contract.

    The approval stays its approver's, since an agent's patch can be what renews it.
    """
    manifest.require_standing()
    chosen = [mutation.id for mutation in manifest.contents.mutations]
    return create_manifest(
        actor,
        manifest.analysis,
        chosen,
        now=now,
        flag=manifest.contents.flag,
        approver=manifest.created_by,
    )


def newer_base(manifest: Manifest) -> str | None:
    """The default branch's tip, if it can be read and has moved on from the manifest's base."""
    try:
        sha, _ = current_base(manifest.target.open_repository())
    except Refusal:
        return None
    return sha if sha != manifest.base_sha else None
