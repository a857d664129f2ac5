"""The mutation that ships with the sample. It takes the path of any that a person writes."""

import json
from typing import Any

from darwin_site.access.actors import Actor
from darwin_site.errors import Refusal
from mutations.demo.sample import SAMPLES
from mutations.observations.models import EvidencePack
from mutations.portfolio.analyses import write_mutation
from mutations.portfolio.models import Analysis, Manifest, Origin
from mutations.portfolio.proposals import Draft

NOT_CITED = "This pack does not show the friction that the example cites. Use a synthetic one."


def cited_signals(pack: EvidencePack) -> list[str]:
    """The ids that `pack` gives to the signals that the example describes."""
    wanted = _mutation()["cites"]
    return [
        signal.id
        for signal in pack.outline.signals
        if any(signal.model_dump(include=set(cite)) == cite for cite in wanted)
    ]


def propose(actor: Actor, pack: EvidencePack) -> Analysis:
    if not pack.target.is_sample:
        raise Refusal("not_the_sample", "The example belongs to the sample target.")
    if not (cited := cited_signals(pack)):
        raise Refusal("unknown_evidence", NOT_CITED)
    fields = {name: value for name, value in _mutation().items() if name != "cites"}
    draft = Draft.model_validate({**fields, "evidenceIds": cited})
    return write_mutation(actor, pack, draft, origin=Origin.EXAMPLE)


def patch_for(manifest: Manifest) -> str:
    is_example = manifest.analysis.origin == Origin.EXAMPLE
    return (SAMPLES / "example" / "change.patch").read_text() if is_example else ""


def _mutation() -> dict[str, Any]:
    return dict(json.loads((SAMPLES / "example" / "mutation.json").read_text()))
