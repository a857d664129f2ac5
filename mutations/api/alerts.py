"""Alerts, as the API and MCP give them. The docstring and the fields are public."""

from typing import Literal

from pydantic import BaseModel, Field

from darwin_site.access.models import User
from darwin_site.lib.addresses import dashboard_url
from mutations.alerts.models import Alert, Kind, Status
from mutations.api.queries import get_target
from mutations.api.schemas import USUAL_LIMIT, Limit, Moment, Offset, Paged, page_of


class PeopleCounted(BaseModel):
    count: int = Field(description="Those who finished the task, or who met the new friction.")
    people: int


class AlertCommit(BaseModel):
    sha: str
    subject: str


class AlertDetail(BaseModel):
    id: str
    kind: Kind
    status: Status
    title: str
    task: str
    app_version: str = Field(description="The likeliest suspect, or else the one that was running.")
    suspects: list[str] = Field(description="The versions that may have brought it, if any.")
    before: PeopleCounted
    after: PeopleCounted
    step: str | None
    route: str | None
    friction_id: str | None
    friction: str | None
    commits: list[AlertCommit] = Field(description="The newest 20.")
    began_at: Moment
    raised_at: Moment
    acknowledged_at: Moment | None
    ended_at: Moment | None
    url: str


def list_alerts(
    user: User,
    target: str,
    status: Literal["open", "resolved", "lapsed"] | None = None,
    limit: Limit = USUAL_LIMIT,
    offset: Offset = 0,
) -> Paged[AlertDetail]:
    """Clear falls in a task and new costly frictions, newest first, with the suspected commits."""
    rows = get_target(user, target).alerts.all()
    rows = rows.filter(status=status) if status else rows
    return Paged[AlertDetail](**page_of(rows, _described, limit, offset))


def _described(alert: Alert) -> AlertDetail:
    found = alert.finding
    before, after, *_ = (PeopleCounted(count=n, people=people) for n, people in alert.counts)
    return AlertDetail(
        id=alert.public_id,
        kind=Kind(alert.kind),
        status=Status(alert.status),
        title=str(alert),
        task=alert.task,
        app_version=alert.app_version,
        suspects=found.suspects,
        before=before,
        after=after,
        step=found.step or None,
        route=found.route or None,
        friction_id=alert.friction_key or None,
        friction=found.friction.sentence if found.friction else None,
        commits=[AlertCommit(sha=one.sha, subject=one.subject) for one in found.commits],
        began_at=alert.began_at,
        raised_at=alert.created_at,
        acknowledged_at=alert.acknowledged_at,
        ended_at=alert.ended_at,
        url=dashboard_url(alert.get_absolute_url()),
    )
