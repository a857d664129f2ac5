"""Gathering what mutations are judged against: a pack, and the repository as it stands now."""

from datetime import datetime

from darwin_site.errors import Refusal
from mutations.observations.models import EvidencePack
from mutations.observations.quality import judge_quality
from mutations.portfolio.checks import observed
from mutations.portfolio.request import Material
from mutations.targets.contract import Contract, current_base
from mutations.targets.snapshot import take_snapshot

TOP_SIGNALS = 8


def usable_base(pack: EvidencePack) -> tuple[str, Contract]:
    """The present base and its contract, provided that this pack may drive a change to it."""
    if pack.evidence_class == "synthetic" and not pack.target.is_sample:
        raise Refusal(
            "synthetic_evidence",
            f"This evidence is synthetic, so it cannot justify a change to {pack.target}. "
            "Build a pack from measured or automated events.",
        )
    if not pack.outline.signals:
        raise Refusal(
            "no_signals",
            "This pack has no signals for a mutation to cite. Build one from more sessions.",
        )
    return current_base(pack.target.open_repository())


def gather(pack: EvidencePack, *, now: datetime) -> Material:
    sha, contract = usable_base(pack)
    evidence = pack.outline
    snapshot = take_snapshot(
        pack.target.open_repository(),
        sha,
        contract,
        mentions=observed(evidence.signals[:TOP_SIGNALS]),
    )
    return Material(evidence, pack.hash, judge_quality(evidence, now), contract, snapshot)
