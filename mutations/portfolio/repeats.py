"""Whether a proposal repeats a change that was rolled back. It warns, and never blocks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from mutations.portfolio.proposals import Draft
from vault.retrieval.terms import terms

Likeness = Literal["same_change", "same_friction"]

ALIKE_IN_ONE_PLACE = 0.5
ALIKE_ANYWHERE = 0.9


@dataclass(frozen=True)
class Undone:
    """A released change that was rolled back, with the mutations that it was made of."""

    execution_id: str
    title: str
    url: str
    mutations: Sequence[Draft]


@dataclass(frozen=True)
class Repeat:
    likeness: Likeness
    undone: Undone


def find(proposal: Draft, history: Iterable[Undone]) -> list[Repeat]:
    """The same changes first."""
    found = []
    for undone in history:
        kinds = {likeness(proposal, mutation) for mutation in undone.mutations}
        if "same_change" in kinds:
            found.append(Repeat("same_change", undone))
        elif "same_friction" in kinds:
            found.append(Repeat("same_friction", undone))
    return sorted(found, key=lambda repeat: repeat.likeness != "same_change")


def likeness(one: Draft, other: Draft) -> Likeness | None:
    """Words cannot show every rewording, so answering the same signal is worth a milder note."""
    shares_signal = not set(one.evidence_ids).isdisjoint(other.evidence_ids)
    if shares_signal or _place(one) & _place(other):
        # Any two changes to one control name it, so its name shows nothing.
        named = set(terms(" ".join([*one.targets, *other.targets])))
        pairs = ((one.title, other.title), (one.change, other.change))
        titles, changes = (_overlap(*pair, ignoring=named) for pair in pairs)
        if changes >= ALIKE_IN_ONE_PLACE or titles >= ALIKE_ANYWHERE:
            return "same_change"
    if _overlap(one.change, other.change, ignoring=set()) >= ALIKE_ANYWHERE:
        return "same_change"
    return "same_friction" if shares_signal else None


def _place(draft: Draft) -> set[str]:
    """Its controls, or its routes if it names none. Two controls on one page are two places."""
    return {name for name in draft.targets if not name.startswith("/")} or set(draft.targets)


def _overlap(one: str, other: str, *, ignoring: set[str]) -> float:
    """Dice's coefficient over stems, so that order, case and inflection do not count."""
    first, second = (set(terms(text.casefold())) - ignoring for text in (one, other))
    if not (first and second):
        return float(one.casefold() == other.casefold())
    return 2 * len(first & second) / (len(first) + len(second))
