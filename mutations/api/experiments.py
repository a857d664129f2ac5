"""Experiments, as the API and MCP give them. The docstring and the fields are public."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from darwin_site.access.models import User
from darwin_site.lib.addresses import dashboard_url
from mutations.api.queries import get_target
from mutations.api.schemas import USUAL_LIMIT, Limit, Moment, Offset, Paged, page_of
from mutations.experiments.models import Experiment, Measure, Serves, State
from mutations.experiments.rules.results import Arm, Guardrail, Interval, Verdict


class LatestResult(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    verdict: Verdict
    effect: float | None = Field(description="The change less the control. 0.05 is five points.")
    interval: Interval | None
    arms: list[Arm] = Field(description="The control first.")
    limitations: list[str]
    harm: str
    guardrails: list[Guardrail]
    progress: float | None = Field(description="The part of the plan that is done.")
    evidence_class: str


class ExperimentDetail(BaseModel):
    id: str
    key: str = Field(description="The flag's name in the application.")
    task: str
    measure: Measure
    state: State
    serves: Serves
    share: int = Field(description="The percentage that gets the change while `serves` is `share`.")
    verdict: Verdict | None = Field(description="Null until it has ended by one. Harm regresses.")
    result: LatestResult | None = Field(description="Of the latest look.")
    planned_people: int | None = Field(description="In each arm.")
    planned_days: int | None
    execution_id: str | None = Field(description="The change that it carries, if it is Darwin's.")
    started_at: Moment | None
    looked_at: Moment | None
    ended_at: Moment | None
    url: str


def list_experiments(
    user: User,
    target: str,
    state: Literal["planned", "running", "stopped", "concluded"] | None = None,
    limit: Limit = USUAL_LIMIT,
    offset: Offset = 0,
) -> Paged[ExperimentDetail]:
    """Randomised experiments, newest first, each with its flag and its latest result."""
    rows = get_target(user, target).experiments.select_related("execution")
    rows = rows.filter(state=state) if state else rows
    return Paged[ExperimentDetail](**page_of(rows, _described, limit, offset))


def _described(experiment: Experiment) -> ExperimentDetail:
    read = {
        "id": experiment.public_id,
        "verdict": experiment.verdict or None,
        "result": experiment.latest,
        "execution_id": experiment.execution.public_id if experiment.execution else None,
        "url": dashboard_url(experiment.get_absolute_url()),
    }
    return ExperimentDetail.model_validate(vars(experiment) | read)
