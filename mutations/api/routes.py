"""Each of `queries` as a GET route, whose path and query string give its arguments."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, get_origin

from ninja import Query, Router
from pydantic import BaseModel

from darwin_site.access.http import SignedInRequest
from mutations.api import alerts, queries

Reader = Callable[..., BaseModel]

ROUTES: dict[str, Reader] = {
    "/targets": queries.list_targets,
    "/targets/{target}/frictions": queries.list_frictions,
    "/targets/{target}/alerts": alerts.list_alerts,
    "/targets/{target}/funnel": queries.get_funnel,
    "/targets/{target}/packs": queries.list_packs,
    "/targets/{target}/packs/{pack_id}": queries.get_pack,
    "/targets/{target}/portfolios": queries.list_portfolios,
    "/targets/{target}/portfolios/{portfolio_id}": queries.get_portfolio,
    "/targets/{target}/executions": queries.list_executions,
    "/targets/{target}/executions/{execution_id}": queries.get_execution,
    "/targets/{target}/outcomes": queries.list_outcomes,
}


class Problem(BaseModel):
    code: str
    message: str


class Refused(BaseModel):
    error: Problem


def _view(reader: Reader) -> Callable[..., BaseModel]:
    @wraps(reader)
    def view(request: SignedInRequest, **arguments: Any) -> BaseModel:
        return reader(request.user, **arguments)

    signature = inspect.signature(reader)
    user, *public = signature.parameters.values()
    parameters = [user.replace(name="request", annotation=SignedInRequest), *map(_in_url, public)]
    view.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return view


def _in_url(parameter: inspect.Parameter) -> inspect.Parameter:
    """A list is a repeated part of the query string. Left to itself, Ninja would want a body."""
    is_list = get_origin(parameter.annotation) is list
    return parameter.replace(default=Query([])) if is_list else parameter  # type: ignore[type-arg]


def _router() -> Router:
    routes = Router(tags=["loop"])
    for path, reader in ROUTES.items():
        replies = {200: inspect.signature(reader).return_annotation, 403: Refused, 404: Refused}
        routes.get(path, response=replies, operation_id=reader.__name__)(_view(reader))
    return routes


router = _router()
