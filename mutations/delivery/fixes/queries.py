"""What has been proposed for one friction, and what became of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import reduce
from operator import or_

from django.db.models import Q

from darwin_site.access.actors import Actor
from mutations.delivery.models import Execution
from mutations.delivery.queries import changes_from
from mutations.delivery.states import State
from mutations.frictions.models import Friction
from mutations.observations.rules.evidence import Signal
from mutations.portfolio.models import Analysis, Manifest, Origin
from mutations.portfolio.queries import open_to, repeats_in
from mutations.portfolio.rules.checks import Repeat
from mutations.portfolio.rules.proposals import MAX_CITATIONS, Candidate
from mutations.targets.models import Target

OFFERED_FOR = timedelta(days=30)
MAX_ANALYSES = 10
MAX_OFFERS = 8


@dataclass(frozen=True)
class Offer:
    analysis: Analysis
    mutation: Candidate
    repeats: list[Repeat]
    change: Execution | None
    """The last that was made from it."""

    @property
    def id(self) -> str:
        return f"{self.analysis.public_id}.{self.mutation.id}"

    @property
    def can_be_chosen(self) -> bool:
        """Not one that is under way or live, nor words that may repeat the team's documents."""
        over = (State.FAILED, State.REJECTED, State.CANCELLED, State.ROLLED_BACK)
        is_free = self.change is None or self.change.state in over
        return is_free and not self.analysis.contents.restricted_by

    @property
    def is_untried(self) -> bool:
        is_repeat = any(repeat.likeness == "same_change" for repeat in self.repeats)
        is_new = self.change is None and not self.analysis.declined_at
        return self.can_be_chosen and is_new and not is_repeat


def offers(
    actor: Actor, target: Target, evidence_class: str, signals: Sequence[Signal], *, now: datetime
) -> list[Offer]:
    """The newest first, whoever proposed them. Of a model's answers, only the last counts."""
    ids = {signal.id for signal in signals}
    citing = target.analyses.filter(_citing(signals), evidence_class=evidence_class)
    recent = citing.filter(Q(created_at__gt=now - OFFERED_FOR) | Q(origin=Origin.EXAMPLE))
    rows = recent.select_related("call", "created_by", "pack")
    light = rows.defer("pack__canonical", "pack__outline_data")[:MAX_ANALYSES]
    found: dict[str, Offer] = {}
    has_answer = False
    for analysis in open_to(actor, list(light)):
        own = [one for one in analysis.contents.mutations if ids & set(one.evidence_ids)]
        if not own or (has_answer and analysis.origin == Origin.MODEL):
            continue
        has_answer |= analysis.origin == Origin.MODEL
        repeats = repeats_in(analysis)
        for mutation in own:
            offer = Offer(analysis, mutation, repeats[mutation.id], _change_of(analysis, mutation))
            earlier = found.get(mutation.change)
            if earlier is None or (offer.change and not earlier.change):
                found[mutation.change] = offer
    return list(found.values())[:MAX_OFFERS]


def awaiting_patch(
    target: Target, evidence_class: str, signals: Sequence[Signal]
) -> Manifest | None:
    """An approved fix on which nobody has begun."""
    approved = target.manifests.filter(_citing(signals), evidence_class=evidence_class)
    newest = approved.filter(withdrawn_at=None).defer("canonical").first()
    return newest if newest and changes_from([newest]) == [None] else None


def awaiting_approval(
    target: Target, evidence_class: str, signals: Sequence[Signal]
) -> Analysis | None:
    """The newest proposal on which an agent waits."""
    proposed = target.analyses.awaiting_approval().filter(evidence_class=evidence_class)
    return proposed.filter(_citing(signals)).defer("canonical").first()


def was_answered(friction: Friction) -> bool:
    return bool(friction.pk) and friction.history.exclude(change=None).exists()


def _citing(signals: Sequence[Signal]) -> Q:
    return reduce(or_, (Q(canonical__contains=f'"{one.id}"') for one in signals[:MAX_CITATIONS]))


def _change_of(analysis: Analysis, mutation: Candidate) -> Execution | None:
    changes = Execution.objects.filter(manifest__analysis=analysis, reverts=None)
    for change in changes.select_related("manifest").defer("manifest__canonical"):
        if mutation.id in change.manifest.bundle.split("\n"):
            return change
    return None
