"""What a model or a person proposes, and the document in which Darwin keeps it once checked."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue
from pydantic.alias_generators import to_camel

from mutations.observations.rules.catalogue import is_costly, sentence
from mutations.observations.rules.evidence import EvidenceClass, Signal

FORMAT_VERSION = 1
MAX_ID = 200
LOOK_FIRST = "\nLook first at "
"""Begins the source lines that Darwin adds to a person's sentence."""
MAX_CITATIONS = 12
MAX_SCOPE = 8
MAX_POINTS = 8

OriginName = Literal["model", "person", "agent", "example"]


def _readable(text: str) -> str:
    if any(letter < " " and letter not in "\n\t" for letter in text):
        raise ValueError("leave out control characters")
    return text


def _one_line(text: str) -> str:
    return " ".join(_readable(text).split())


Id = Annotated[str, Field(min_length=1, max_length=MAX_ID), AfterValidator(_one_line)]
Title = Annotated[str, Field(min_length=1, max_length=120), AfterValidator(_one_line)]
Point = Annotated[str, Field(min_length=1, max_length=400), AfterValidator(_one_line)]
Prose = Annotated[str, Field(min_length=1, max_length=1_500), AfterValidator(_readable)]
Points = Annotated[list[Point], Field(min_length=1, max_length=MAX_POINTS)]
Citations = Annotated[list[Id], Field(min_length=1, max_length=MAX_CITATIONS)]
Scope = Annotated[list[Id], Field(max_length=MAX_SCOPE)]
Score = Annotated[int, Field(ge=0, le=100, strict=True)]


class Part(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        str_strip_whitespace=True,
        extra="forbid",
        frozen=True,
    )


class Estimates(Part):
    """The scores that are a matter of judgement."""

    user_impact: Score
    feasibility: Score
    validation_clarity: Score


class Scores(Estimates):
    evidence_strength: Score


class Draft(Part):
    """A proposed change. `targets` are the controls that it touches, `areas` the contract's."""

    evidence_ids: Citations
    title: Title
    hypothesis: Prose
    change: Prose
    areas: Scope
    targets: Scope
    task: Id | None
    tradeoffs: Prose
    acceptance_criteria: Points
    validation_plan: Points
    scores: Estimates
    document_ids: Scope = []


class Mutation(Draft):
    id: Id
    cluster_ids: Scope
    scores: Scores


class Cluster(Part):
    """Signals that seem to share one cause."""

    id: Id
    evidence_ids: Citations
    title: Title
    cause: Prose


class RejectedIdea(Part):
    idea: Point
    reason: Point


class Portfolio(Part):
    """A model's reply."""

    assessment: Prose
    clusters: Annotated[list[Cluster], Field(min_length=1, max_length=8)]
    selected: Mutation
    alternatives: Annotated[list[Mutation], Field(min_length=2, max_length=5)]
    rejected_ideas: Annotated[list[RejectedIdea], Field(max_length=8)]


class Candidate(Mutation):
    """A mutation that passed the checks. Its evidence strength and total are Darwin's."""

    total: Score


class Citation(Part):
    id: str
    rule: str
    task: str | None
    route: str
    target: str | None
    summary: str
    segment: dict[str, str] | None = Field(None, exclude_if=lambda segment: segment is None)
    details: dict[str, JsonValue] = Field({}, exclude_if=lambda details: not details)


class Source(Part):
    """Points to the parts of one version of a vault document. It holds none of their words."""

    id: str
    kind: Literal["record", "team"]
    """A record is Darwin's own account of a change, which every viewer can always read."""
    version: str
    spans: list[tuple[int, int]]


class AnalysisDocument(Part):
    format_version: int = FORMAT_VERSION
    origin: OriginName
    evidence_hash: str
    evidence_class: EvidenceClass
    quality: str
    limitations: list[str]
    base_sha: str
    source_hash: str
    mutations: list[Candidate]
    """In rank order."""
    citations: list[Citation]
    model: str | None = None
    prompt_version: str | None = None
    context_version: str | None = None
    focus: list[str] = Field([], exclude_if=lambda focus: not focus)
    """The signals of the one friction that the model was asked about."""
    left_out: list[str] = []
    """What the request could not hold."""
    is_guided: bool = False
    """Darwin formed the clusters, and chose the signal that each mutation answers."""
    assessment: str = ""
    clusters: list[Cluster] = []
    model_pick: str | None = None
    rejected_ideas: list[RejectedIdea] = []
    documents: list[Source] = []
    """All that the model was given, or those that a person cited."""

    @property
    def restricted_by(self) -> list[Source]:
        """The documents that somebody must be able to read before they read these words."""
        return [each for each in self.documents if each.kind == "team" and self.origin == "model"]

    @property
    def title(self) -> str:
        """Every viewer sees this."""
        if self.restricted_by:
            return f"{len(self.mutations)} proposed changes, drawing on team documents"
        return self.mutations[0].title


# Darwin's own scores. A model's claim about the strength of its evidence counts for nothing.


WIDESPREAD = 10
"""The number of participants from which a signal's reach counts in full."""


def evidence_strength(cited: Sequence[Signal], *, cap: int) -> int:
    """The mean, so that citing more adds nothing. Symptoms count only where no cause is cited."""
    counted = [signal for signal in cited if not signal.symptom] or cited
    return min(cap, sum(map(_strength, counted)) // len(counted))


def total(scores: Scores) -> int:
    hundredths = (
        35 * scores.evidence_strength
        + 25 * scores.user_impact
        + 20 * scores.feasibility
        + 20 * scores.validation_clarity
    )
    return (hundredths + 50) // 100


def rank(
    mutations: Iterable[Mutation], signals: Mapping[str, Signal], *, cap: int
) -> list[Candidate]:
    """By total. Equal totals keep the order in which they were proposed."""
    candidates = []
    for mutation in mutations:
        strength = evidence_strength([signals[name] for name in mutation.evidence_ids], cap=cap)
        scores = mutation.scores.model_copy(update={"evidence_strength": strength})
        candidates.append(Candidate(**{**dict(mutation), "scores": scores, "total": total(scores)}))
    return sorted(candidates, key=lambda candidate: -candidate.total)


def as_mutation(draft: Draft) -> Mutation:
    """A person's draft stands alone, in no cluster, and claims no evidence strength."""
    scores = Scores(**dict(draft.scores), evidence_strength=0)
    return Mutation(**{**dict(draft), "id": "M1", "cluster_ids": [], "scores": scores})


def cite(signal: Signal) -> Citation:
    return Citation(
        id=signal.id,
        rule=signal.rule,
        task=signal.task,
        route=signal.route,
        target=signal.target,
        summary=sentence(signal),
        segment=signal.segment,
        details=signal.details,
    )


def _strength(signal: Signal) -> int:
    """Up to 60 for how many people showed it, and 40 for a clear loss of completions."""
    reach = 60 * min(signal.participants, WIDESPREAD) // WIDESPREAD
    return reach + (40 if is_costly(signal) else 0)
