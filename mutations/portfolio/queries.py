"""What mutations are judged against, and who may read an analysis."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import F, Q, QuerySet

from darwin_site.access.actors import Actor
from darwin_site.errors import Forbidden, Refusal
from mutations.observations.labels.services import Labels
from mutations.observations.models import EvidencePack
from mutations.observations.rules.quality import judge_quality
from mutations.portfolio.models import Analysis, Manifest, is_renewed
from mutations.portfolio.rules import checks
from mutations.portfolio.rules.prompt import Material, NamedControl, Note, narrowed
from mutations.portfolio.rules.proposals import Source
from mutations.targets.models import Target
from mutations.targets.repository import current_base
from mutations.targets.rules.contract import TargetContract
from mutations.targets.rules.locator import Clue, SourceLocation
from mutations.targets.snapshot import take_snapshot
from vault import access

TOP_SIGNALS = 8


def usable_target(target: Target, evidence_class: str) -> tuple[str, TargetContract]:
    """The present base and its contract, provided that this class may drive a change to it."""
    if evidence_class == "synthetic" and not target.is_sample:
        raise Refusal(
            "synthetic_evidence",
            f"This evidence is synthetic, so it cannot justify a change to {target}. "
            "Build a pack from measured or automated events.",
        )
    return current_base(target.open_repository())


def usable_base(pack: EvidencePack) -> tuple[str, TargetContract]:
    if not pack.outline.signals:
        raise Refusal(
            "no_signals",
            "This pack has no signals for a mutation to cite. Build one from more sessions.",
        )
    return usable_target(pack.target, pack.evidence_class)


def gather(pack: EvidencePack, *, now: datetime, focus: Sequence[str] = ()) -> Material:
    """`focus` names the signals of one friction, and leaves the others out."""
    sha, contract = usable_base(pack)
    evidence = narrowed(pack.outline, focus)
    labels = signal_labels(pack)
    controls = _named_controls(pack, sha)
    clues = [
        Clue(signal.route, signal.control, *controls.get(signal.id, ())[1:])
        for signal in evidence.signals[:TOP_SIGNALS]
    ]
    snapshot = take_snapshot(pack.target.open_repository(), sha, contract, clues=clues)
    quality = judge_quality(pack.outline, now)
    return Material(
        evidence, pack.hash, quality, contract, snapshot, labels, controls=controls, focus=focus
    )


def _named_controls(pack: EvidencePack, sha: str) -> dict[str, NamedControl]:
    """By signal id. A line is given only if it is of this commit, in a file that may change."""
    labels, named = Labels(pack.target), {}
    for signal in pack.outline.signals:
        name, source = labels.of_signal(signal)
        is_usable = source and source.is_mutable and source.commit == sha
        tag = SourceLocation(source.path, source.line) if source and is_usable else None
        if signal.control and (name or tag):
            named[signal.id] = NamedControl(signal.control, name, tag)
    return named


def recalled(actor: Actor, pack: EvidencePack, focus: Sequence[str] = ()) -> list[Note]:
    """What the vault holds on this pack's frictions, of all that `actor` may read."""
    from mutations import lifecycle

    signals = narrowed(pack.outline, focus).signals
    return lifecycle.notes_for(actor, pack.target, signals, signal_labels(pack))


def approvals(manifests: QuerySet[Manifest], limit: int = 10) -> list[tuple[Manifest, Any]]:
    """The newest, each with its change if it has one. A renewed one stands for those before it."""
    from mutations import lifecycle

    standing = manifests.filter(~is_renewed() | Q(executions__merged_sha__gt=""))
    listed = list(
        standing.distinct()
        .annotate(origin=F("analysis__origin"))
        .select_related("target")
        .defer("canonical")[:limit]
    )
    return list(zip(listed, lifecycle.changes_of(listed), strict=True))


def repeats_in(analysis: Analysis, apart_from: str = "") -> dict[str, list[checks.Repeat]]:
    """By mutation id. Worked out on reading, so that a later rollback flags an earlier proposal.

    `apart_from` is the id of the change that is being looked at, which does not repeat itself.
    """
    from mutations import lifecycle

    undone = lifecycle.rolled_back_changes(analysis.target)
    history = [change for change in undone if change.execution_id != apart_from]
    return {each.id: checks.find_repeats(each, history) for each in analysis.contents.mutations}


def signal_labels(pack: EvidencePack) -> dict[str, str]:
    """What each signal's target is called, by the signal's id."""
    labels = Labels(pack.target)
    return {
        signal.id: label
        for signal in pack.outline.signals
        if signal.target and (label := labels.on(signal.route, signal.target))
    }


# An analysis stores only pointers to vault documents, and each reader follows them with their own
# grants. A model may put anything that it was given into its own words, cited or not. So words that
# rest on a team's documents are shown only to somebody who can still read every one of them.


@dataclass(frozen=True)
class Reference:
    """`topic` and `url` are empty for a reader who cannot open the document."""

    id: str
    kind: str
    topic: str = ""
    url: str = ""


def references(actor: Actor, sources: Sequence[Source]) -> list[Reference]:
    readable = access.readable_versions(actor).filter(public_id__in=_versions(sources))
    versions = {each.public_id: each for each in readable.select_related("document").defer("text")}
    return [
        Reference(source.id, source.kind, version.topic, version.spot_url(*source.spans[0]))
        if (version := versions.get(source.version))
        else Reference(source.id, source.kind)
        for source in sources
    ]


def open_to(actor: Actor, analyses: Sequence[Analysis]) -> list[Analysis]:
    """Those whose words `actor` may read."""
    needs = [_versions(analysis.contents.restricted_by) for analysis in analyses]
    readable = access.readable_versions(actor).filter(public_id__in=set[str]().union(*needs))
    held = set(readable.values_list("public_id", flat=True))
    return [analysis for analysis, needed in zip(analyses, needs, strict=True) if needed <= held]


def require_open(actor: Actor, analysis: Analysis) -> None:
    if not open_to(actor, [analysis]):
        raise Forbidden(
            "analysis_withheld",
            "The model was given a vault document that you cannot read now, and its words may "
            "repeat it. Analyse the pack again to get proposals from what you can read.",
        )


def _versions(sources: Iterable[Source]) -> set[str]:
    return {source.version for source in sources}
