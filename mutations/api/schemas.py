"""What the API and MCP give out. Every field here is a promise, so none is copied wholesale."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from django.db.models import QuerySet
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from mutations.delivery.services.submissions import Turn
from mutations.delivery.states import State
from mutations.genome.rules.fitness import Verdict
from mutations.genome.rules.outcome import Fate
from mutations.guards.models import Place, TrialStatus
from mutations.guards.rules.findings import SkillFinding
from mutations.observations.rules.evidence import EvidenceClass
from mutations.observations.rules.findings import Details
from mutations.observations.rules.vitals import Rating
from mutations.portfolio.rules.checks import Likeness
from mutations.portfolio.rules.proposals import OriginName

T = TypeVar("T")

FrictionState = Literal["open", "being_fixed", "fixed", "dismissed"]

USUAL_LIMIT = 20
Limit = Annotated[int, Field(ge=1, le=100)]
Offset = Annotated[int, Field(ge=0, le=1_000_000)]


class Paged(BaseModel, Generic[T]):
    items: list[T]
    total: int
    next_offset: int | None = Field(description="Null on the last page.")


def page_of(
    rows: QuerySet[Any] | Sequence[Any], describe: Callable[[Any], Any], limit: int, offset: int
) -> dict[str, Any]:
    """The fields of a `Paged`."""
    total = rows.count() if isinstance(rows, QuerySet) else len(rows)
    end = offset + limit
    return {
        "items": [describe(row) for row in rows[offset:end]],
        "total": total,
        "next_offset": end if end < total else None,
    }


# Whole seconds, as the API's and MCP's encoders keep different parts of one.
Moment = Annotated[datetime, AfterValidator(lambda moment: moment.replace(microsecond=0))]


class _Read(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class TargetSummary(_Read):
    slug: str
    name: str
    production_url: str
    url: str


class AffectedSegment(_Read):
    """Shares are of the people who reached the friction's route."""

    segment: dict[str, str]
    share: float
    others_share: float


class MissedStep(_Read):
    number: int = Field(description="Its place in a funnel's `reached`. The start is 0.")
    route: str | None
    target: str | None
    event: str | None


class Friction(_Read):
    id: str = Field(description="The signal's, which a proposal cites.")
    friction_id: str = Field(description="Signals that show one problem have the same.")
    state: FrictionState
    rule: str
    summary: str
    task: str | None
    route: str
    control: str | None
    details: Details = Field(description="What went wrong. Anybody can send these names.")
    symptom: bool
    cause: str | None = Field(description="The id of the failure of which it is a symptom.")
    attempts: int
    sessions: int
    participants: int
    lost_completions: float | None = Field(description="An association, not a proof.")
    interval: tuple[float, float] | None
    lost_value: float | None = Field(description="The lost completions, at a success's mean worth.")
    hits_most: AffectedSegment | None
    segment: dict[str, str] | None = Field(description="A `segment_gap`'s values, by property.")
    step: MissedStep | None = Field(description="The step that the segment does not get to.")


class Frictions(Paged[Friction]):
    evidence_class: EvidenceClass | None
    app_version: str | None
    is_current: bool = Field(description="False while newer events are still being summarised.")


class FunnelCounts(_Read):
    key: str = Field(description='A value of the property, "(none)" or "(other)"; else "all".')
    reached: list[int] = Field(description="The start, each step, and the success.")
    value: float = Field(description="The sum of the successes' worth.")


class Funnel(BaseModel):
    groups: list[FunnelCounts]
    is_current: bool = Field(description="False while newer events are still being summarised.")


class PackSummary(_Read):
    id: str
    hash: str
    evidence_class: EvidenceClass
    app_version: str
    events: int
    sessions: int
    participants: int
    created_at: Moment
    url: str


class RatedAttempts(_Read):
    """The finished attempts that count in rates, and how many others do not, by reason."""

    attempts: int
    successes: int
    recent: int
    capped: int
    undecided: int


class TaskFigures(_Read):
    id: str
    attempts: int
    successes: int
    failed: int
    abandoned: int
    finished_later: int = Field(description="Of the abandoned: succeeded in a later visit.")
    rated: RatedAttempts
    median_interactions: float | None
    median_duration_ms: int | None


class VitalCost(_Read):
    task: str
    lost_completions: float
    interval: tuple[float, float]


class Vital(_Read):
    p75: float = Field(description="Milliseconds, or for CLS a score.")
    views: int
    rating: Rating
    cost: VitalCost | None = Field(description="Null unless a loss is clear.")


class RouteVitals(_Read):
    route: str
    views: int
    lcp: Vital | None
    inp: Vital | None
    cls: Vital | None


class PackDetail(PackSummary):
    quality: str
    limitations: list[str]
    tasks: list[TaskFigures]
    vitals: list[RouteVitals]


class PortfolioSummary(_Read):
    id: str
    hash: str
    title: str
    origin: OriginName
    evidence_class: EvidenceClass
    pack_id: str
    created_at: Moment
    url: str


class MutationScores(_Read):
    evidence_strength: int
    user_impact: int
    feasibility: int
    validation_clarity: int


class Repeated(_Read):
    execution_id: str
    likeness: Likeness


class RankedMutation(_Read):
    id: str
    title: str
    hypothesis: str
    change: str
    task: str | None
    tradeoffs: str
    acceptance_criteria: list[str]
    validation_plan: list[str]
    evidence_ids: list[str] = Field(description="Ids of the pack's frictions.")
    document_ids: list[str]
    scores: MutationScores
    total: int
    repeats: list[Repeated] = Field(description="The rolled-back changes that it resembles.")


class CitedDocument(_Read):
    id: str
    kind: Literal["record", "team"]
    topic: str | None = Field(description="Null, like `url`, if you cannot read the document.")
    url: str | None


class PortfolioDetail(PortfolioSummary):
    model: str | None
    assessment: str
    model_pick: str | None
    mutations: list[RankedMutation]
    documents: list[CitedDocument]


class ExecutionSummary(_Read):
    id: str
    title: str
    state: State
    reverts: str | None = Field(description="For a rollback, the change that it undoes.")
    portfolio_id: str
    manifest_hash: str
    merged_commit: str | None
    app_version: str | None = Field(description="Once production has reported it.")
    created_at: Moment
    url: str = Field(description="Where a reviewer releases it.")


class ChangedFile(_Read):
    path: str
    added: int
    removed: int


class CheckResult(_Read):
    command: str
    passed: bool
    output: str = Field(description="Its end.")


class SkillResult(_Read):
    id: str
    finding: SkillFinding | None = Field(description="Null while the trial runs.")


class SkillOverride(_Read):
    status: TrialStatus = Field(description="The trial's, as the reviewer saw it.")
    reason: str
    given_by: str
    given_at: Moment


class SkillTrial(_Read):
    place: Place
    commit: str
    compared_with: str | None
    status: TrialStatus
    stops_release: bool
    skills: list[SkillResult]
    overrides: list[SkillOverride]


class ExecutionDetail(ExecutionSummary):
    mutation_ids: list[str]
    problem: str | None
    pull_request_url: str | None
    round: int
    files: list[ChangedFile]
    checks: list[CheckResult]
    trials: list[SkillTrial] = Field(description="The target's skills, in each place.")
    patch: str
    patch_is_cut: bool


class FrictionFate(_Read):
    id: str
    fate: Fate


class OutcomeDetail(_Read):
    execution_id: str
    title: str
    hash: str
    status: Literal["measured", "insufficient", "rolled_back"]
    verdict: Verdict | None = None
    baseline_score: int | None = None
    evolved_score: int | None = None
    delta: int | None = None
    change: float | None = Field(
        None, description="Unrounded, with both cohorts weighted to one mix. `interval` is its."
    )
    interval: tuple[float, float] | None = None
    frictions: list[FrictionFate]
    failures: list[str] = Field(description="Why the evidence is insufficient.")
    limitations: list[str]
    measured_at: Moment
    url: str


class SourcePlace(_Read):
    path: str
    line: int
    commit: str = Field(description="The line's number is that of this commit.")


class FrictionSignal(Friction):
    source: SourcePlace | None = Field(description="The control's tag, if Darwin has found it.")


class EarlierChange(_Read):
    execution_id: str
    title: str
    state: State


class Comment(_Read):
    author: str | None
    text: str
    created_at: Moment


class FrictionDetail(_Read):
    id: str
    summary: str
    state: FrictionState
    reason: str | None = Field(description="Why it was dismissed.")
    owner: str | None
    evidence_class: EvidenceClass
    is_seen: bool = Field(description="False if recent events no longer show it.")
    signals: list[FrictionSignal] = Field(description="They overlap, so do not add them up.")
    example_journeys: list[str] = Field(description="For get_journey.")
    changes: list[EarlierChange] = Field(description="See get_execution and list_outcomes.")
    comments: list[Comment]
    url: str


class JourneyStep(_Read):
    at_ms: int = Field(description="Since the visit began.")
    kind: str
    summary: str
    route: str
    control: str | None
    detail: str | None = Field(description="What went wrong. Anybody can send these names.")
    times: int
    frictions: list[str]


class JourneyAttempt(_Read):
    task: str
    outcome: str


class Journey(Paged[JourneyStep]):
    id: str
    app_version: str
    viewport: str
    started_at: Moment
    duration_ms: int
    attempts: list[JourneyAttempt]
    url: str


class BuiltPack(_Read):
    status: Literal["ready", "building"]
    next: str
    pack_id: str | None = None
    evidence_ids: list[str] = Field([], description="The friction's signals in this pack.")
    areas: list[str] = Field([], description="Those that a change may touch.")
    protected_areas: list[str] = []
    allowed_paths: list[str] = []
    protected_paths: list[str] = []
    url: str | None = None


class BriefSummary(_Read):
    id: str
    title: str
    origin: OriginName
    status: Turn
    next: str = Field(description="What to do now.")
    url: str = Field(description="Where a person approves, reviews or releases it.")


class Brief(BriefSummary):
    portfolio_id: str
    repeats: list[Repeated] = Field(description="The rolled-back changes that it resembles.")
    brief: str | None = Field(description="Once approved: the change and its rules, in Markdown.")
    base_commit: str | None = Field(description="The commit that a patch must apply to.")
    execution_id: str | None = Field(description="get_execution gives the last patch.")
    round: int
    problem_code: str | None
    problem: str | None = Field(
        description="Why the last round failed, a person said no, or a skill holds the release."
    )
    failed_checks: list[CheckResult]
    reviewer_note: str | None
