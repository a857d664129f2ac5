"""Vault documents in an analysis, and who may read them there.

An analysis stores only pointers to documents, and each reader follows them with their own grants.
A model may put anything that it was given into its own words, cited or not. So words that rest on
a team's documents are shown only to somebody who can still read every one of them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from darwin_site.access.actors import Actor
from darwin_site.errors import Forbidden
from mutations.portfolio.models import Analysis
from mutations.portfolio.proposals import Source
from vault import access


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
