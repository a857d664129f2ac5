"""The mutations that ship with the sample. They take the path of any that a person writes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.errors import Refusal
from mutations.demo.sample import SAMPLES
from mutations.frictions.rules import friction_id
from mutations.observations.models import EvidencePack
from mutations.observations.rules.evidence import Signal
from mutations.portfolio.models import Analysis, Manifest, Origin
from mutations.portfolio.rules.proposals import Draft
from mutations.portfolio.services import write_mutation

NOT_CITED = "This pack does not show the friction that the example cites. Use a synthetic one."


@dataclass(frozen=True)
class Example:
    folder: str

    @property
    def mutation(self) -> dict[str, Any]:
        return dict(json.loads((SAMPLES / self.folder / "mutation.json").read_bytes()))

    @property
    def patch(self) -> str:
        return (SAMPLES / self.folder / "change.patch").read_text()

    @property
    def friction_id(self) -> str:
        return friction_id(Signal.model_construct(**self.mutation["cites"][0]))

    def cited_signals(self, pack: EvidencePack) -> list[str]:
        """The ids that `pack` gives to the signals that the example describes."""
        wanted = self.mutation["cites"]
        return [
            signal.id
            for signal in pack.outline.signals
            if any(signal.model_dump(include=set(cite)) == cite for cite in wanted)
        ]

    def propose(self, actor: Actor, pack: EvidencePack) -> Analysis:
        require(actor, Role.OPERATOR, "write a mutation", on=pack.target)
        if not pack.target.is_sample:
            raise Refusal("not_the_sample", "The example belongs to the sample target.")
        if not (cited := self.cited_signals(pack)):
            raise Refusal("unknown_evidence", NOT_CITED)
        fields = {name: value for name, value in self.mutation.items() if name != "cites"}
        draft = Draft.model_validate({**fields, "evidenceIds": cited})
        return write_mutation(actor, pack, draft, origin=Origin.EXAMPLE)


SOUND = Example("example")
FLAWED = Example("flawed")
"""Its patch passes the sample's tests, and loses the assignee that was chosen from the list."""


def offer(actor: Actor, pack: EvidencePack, signals: Sequence[Signal]) -> None:
    """Propose the sound example, if these are the signals that it answers."""
    if pack.target.is_sample and {one.id for one in signals} & set(SOUND.cited_signals(pack)):
        SOUND.propose(actor, pack)


def patch_for(manifest: Manifest) -> str:
    if manifest.analysis.origin != Origin.EXAMPLE:
        return ""
    titles = {mutation.title for mutation in manifest.contents.mutations}
    return next((each.patch for each in (SOUND, FLAWED) if each.mutation["title"] in titles), "")
