"""The checks that every mutation passes, whoever wrote it. One failure rejects the whole."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal, Self

from darwin_site.gateway.rules import Rejection
from darwin_site.lib.wording import quoted
from mutations.observations.rules.evidence import Evidence, Signal
from mutations.portfolio.rules.proposals import LOOK_FIRST, Cluster, Draft, Mutation, Portfolio
from mutations.targets.rules.contract import ApplicationProfile
from vault.retrieval.rules.terms import terms

SAME_CHANGE = 0.9


@dataclass(frozen=True)
class Facts:
    """All that a proposal may name."""

    signals: Mapping[str, Signal]
    tasks: Sequence[str]
    application: ApplicationProfile
    documents: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        application: ApplicationProfile,
        *,
        top: int | None = None,
        documents: Sequence[str] = (),
    ) -> Self:
        signals = {signal.id: signal for signal in evidence.signals[:top]}
        return cls(signals, [task.id for task in evidence.tasks], application, documents)


def observed(signals: Iterable[Signal]) -> list[str]:
    """The controls and routes that these signals name, in their order."""
    names = (name for signal in signals for name in (signal.target, signal.route) if name)
    return list(dict.fromkeys(names))


def check_portfolio(portfolio: Portfolio, facts: Facts) -> None:
    clusters: dict[str, Cluster] = {}
    for index, cluster in enumerate(portfolio.clusters):
        if cluster.id in clusters:
            raise _repeated(f"clusters[{index}].id", cluster.id)
        clusters[cluster.id] = cluster
        _check_citations(cluster.evidence_ids, facts, f"clusters[{index}].evidenceIds")

    places = {"selected.": portfolio.selected} | {
        f"alternatives[{index}].": one for index, one in enumerate(portfolio.alternatives)
    }
    earlier: list[Mutation] = []
    for at, mutation in places.items():
        check_draft(mutation, facts, at)
        _check_clusters(mutation, clusters, at)
        for other in earlier:
            if other.id == mutation.id:
                raise _repeated(f"{at}id", mutation.id)
            if _alike(other, mutation):
                problem = f"it repeats {quoted(other.id)}"
                raise Rejection("repeated_alternative", at.rstrip("."), problem)
        earlier.append(mutation)


def check_draft(draft: Draft, facts: Facts, at: str = "") -> None:
    _check_citations(draft.evidence_ids, facts, f"{at}evidenceIds")
    seen = observed(facts.signals[name] for name in draft.evidence_ids)
    _check_names(
        draft.targets, seen, f"{at}targets", "unobserved_target", "is in none of the cited signals"
    )
    check_areas(draft.areas, facts.application, f"{at}areas")
    _check_names(
        draft.document_ids,
        facts.documents,
        f"{at}documentIds",
        "unknown_document",
        "is not among the documents given",
    )
    if draft.task is not None and draft.task not in facts.tasks:
        problem = f"“{quoted(draft.task)}” is not a task in the evidence"
        raise Rejection("unknown_task", f"{at}task", problem)


def check_areas(areas: Sequence[str], application: ApplicationProfile, path: str) -> None:
    """A contract that lists no mutable areas leaves the scope to its paths."""
    protected = {area.casefold() for area in application.protected_areas}
    for index, area in enumerate(areas):
        if area.casefold() in protected:
            problem = f"“{quoted(area)}” is a protected area"
            raise Rejection("protected_area", f"{path}[{index}]", problem)
    if application.mutable_areas and not areas:
        raise Rejection("out_of_scope_area", path, "name at least one of the mutable areas")
    allowed = application.mutable_areas or areas
    _check_names(areas, allowed, path, "out_of_scope_area", "is not a mutable area")


def _check_citations(ids: Sequence[str], facts: Facts, path: str) -> None:
    _check_names(ids, facts.signals, path, "unknown_evidence", "is unknown evidence")


def _check_clusters(mutation: Mutation, clusters: Mapping[str, Cluster], at: str) -> None:
    own = mutation.cluster_ids
    _check_names(own, clusters, f"{at}clusterIds", "unknown_cluster", "is an unknown cluster")
    _check_names(
        mutation.evidence_ids,
        {name for cluster in own for name in clusters[cluster].evidence_ids},
        f"{at}evidenceIds",
        "evidence_outside_cluster",
        "is in none of the mutation's clusters",
    )


def _check_names(
    names: Sequence[str], known: Collection[str], path: str, code: str, fault: str
) -> None:
    for index, name in enumerate(names):
        if name not in known:
            raise Rejection(code, f"{path}[{index}]", f"“{quoted(name)}” {fault}")
        if name in names[:index]:
            raise _repeated(f"{path}[{index}]", name)


def _repeated(path: str, name: str) -> Rejection:
    return Rejection("repeated_id", path, f"“{quoted(name)}” is given twice")


def _alike(one: Draft, other: Draft) -> bool:
    changes = SequenceMatcher(None, _words(one.change), _words(other.change), autojunk=False)
    return _words(one.title) == _words(other.title) or changes.ratio() >= SAME_CHANGE


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


# Whether a proposal repeats a change that was rolled back. This warns, and never blocks.


Likeness = Literal["same_change", "same_friction"]

ALIKE_IN_ONE_PLACE = 0.5
ALIKE_ANYWHERE = 0.9


@dataclass(frozen=True)
class RolledBackChange:
    """A released change that was rolled back, with the mutations that it was made of."""

    execution_id: str
    title: str
    url: str
    mutations: Sequence[Draft]


@dataclass(frozen=True)
class Repeat:
    likeness: Likeness
    undone: RolledBackChange


def find_repeats(proposal: Draft, history: Iterable[RolledBackChange]) -> list[Repeat]:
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
    # Every fix of one friction is given the same source lines.
    said = one.change.partition(LOOK_FIRST)[0], other.change.partition(LOOK_FIRST)[0]
    if shares_signal or _place(one) & _place(other):
        # Any two changes to one control name it, so its name shows nothing.
        named = set(terms(" ".join([*one.targets, *other.targets])))
        pairs = ((one.title, other.title), said)
        titles, changes = (_overlap(*pair, ignoring=named) for pair in pairs)
        if changes >= ALIKE_IN_ONE_PLACE or titles >= ALIKE_ANYWHERE:
            return "same_change"
    if _overlap(*said, ignoring=set()) >= ALIKE_ANYWHERE:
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
