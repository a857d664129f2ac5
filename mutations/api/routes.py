"""Each call as a route. What its path does not give is in the query string, or a POST's body."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, get_origin

from ninja import Query, Router
from pydantic import BaseModel, ConfigDict, create_model

from darwin_site.access.http import SignedInRequest
from mutations.api import agents, alerts, experiments, queries

Call = Callable[..., BaseModel]

ROUTES: dict[str, Call] = {
    "/targets": queries.list_targets,
    "/targets/{target}/frictions": queries.list_frictions,
    "/targets/{target}/alerts": alerts.list_alerts,
    "/targets/{target}/experiments": experiments.list_experiments,
    "/targets/{target}/frictions/{friction_id}": agents.get_friction,
    "/targets/{target}/journeys/{journey_id}": agents.get_journey,
    "/targets/{target}/briefs": agents.list_briefs,
    "/targets/{target}/briefs/{brief_id}": agents.get_brief,
    "/targets/{target}/funnel": queries.get_funnel,
    "/targets/{target}/packs": queries.list_packs,
    "/targets/{target}/packs/{pack_id}": queries.get_pack,
    "/targets/{target}/portfolios": queries.list_portfolios,
    "/targets/{target}/portfolios/{portfolio_id}": queries.get_portfolio,
    "/targets/{target}/executions": queries.list_executions,
    "/targets/{target}/executions/{execution_id}": queries.get_execution,
    "/targets/{target}/outcomes": queries.list_outcomes,
}
WRITES: dict[str, Call] = {
    "/targets/{target}/packs": agents.build_pack,
    "/targets/{target}/packs/{pack_id}/proposals": agents.propose_mutation,
    "/targets/{target}/briefs/{brief_id}/patches": agents.submit_patch,
}


class Problem(BaseModel):
    code: str
    message: str


class Refused(BaseModel):
    error: Problem


def _view(reader: Call) -> Callable[..., BaseModel]:
    @wraps(reader)
    def view(request: SignedInRequest, **arguments: Any) -> BaseModel:
        return reader(request.user, **arguments)

    signature = inspect.signature(reader)
    user, *public = signature.parameters.values()
    parameters = [user.replace(name="request", annotation=SignedInRequest), *map(_in_url, public)]
    view.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return view


def _writing_view(path: str, writer: Call) -> Callable[..., BaseModel]:
    @wraps(writer)
    def view(request: SignedInRequest, body: BaseModel, **arguments: Any) -> BaseModel:
        return writer(request.user, **arguments, **dict(body))

    signature = inspect.signature(writer)
    user, *public = signature.parameters.values()
    in_path = [each for each in public if f"{{{each.name}}}" in path]
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in public
        if each not in in_path
    }
    name = writer.__name__.title().replace("_", "")
    body = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
    parameters = [
        user.replace(name="request", annotation=SignedInRequest),
        *in_path,
        user.replace(name="body", annotation=body),
    ]
    view.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return view


def _in_url(parameter: inspect.Parameter) -> inspect.Parameter:
    """A list is a repeated part of the query string. Left to itself, Ninja would want a body."""
    is_list = get_origin(parameter.annotation) is list
    return parameter.replace(default=Query([])) if is_list else parameter  # type: ignore[type-arg]


def _described(call: Call, *refusals: int) -> dict[str, Any]:
    replies = {200: inspect.signature(call).return_annotation, **dict.fromkeys(refusals, Refused)}
    return {"response": replies, "operation_id": call.__name__}


def _router() -> Router:
    routes = Router(tags=["loop"])
    for path, reader in ROUTES.items():
        routes.get(path, **_described(reader, 403, 404))(_view(reader))
    for path, writer in WRITES.items():
        routes.post(path, **_described(writer, 400, 403, 404, 409))(_writing_view(path, writer))
    return routes


router = _router()
