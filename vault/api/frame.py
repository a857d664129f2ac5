"""What every /v1 route shares: who is calling, what a body may hold, and how errors look."""

import json
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import RequestDataTooBig
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern, URLResolver, re_path
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.parser import Parser
from ninja.utils import check_csrf

from darwin_site.access.models import User
from darwin_site.access.refusals import record_refusal
from darwin_site.api import TokenAuth
from darwin_site.errors import Forbidden, Refusal
from vault import hooks


class TokenOrLogin(TokenAuth):
    def __call__(self, request: HttpRequest) -> Any:
        if "Authorization" in request.headers:
            return super().__call__(request)
        if not isinstance(request.user, User):
            return None
        if check_csrf(request):
            raise Forbidden("csrf_failed", "Send a bearer token, or the page's CSRF token.")
        return request.user


class StorableJson(Parser):
    """JSON can spell a NUL or half a character, which a database cannot store."""

    def parse_body(self, request: HttpRequest) -> Any:
        try:
            body = json.loads(request.body)
            spelled = json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError):
            raise Refusal("invalid_json", "The body is not valid JSON in UTF-8.") from None
        if not isinstance(body, dict):
            raise Refusal("invalid_json", "The body must be a JSON object.")
        if rb"\u0000" in spelled.replace(rb"\\", b""):
            raise Refusal("invalid_json", "The body holds a NUL character. Send text only.")
        return body


api = NinjaAPI(
    title="Darwin's vault",
    version="1",
    auth=TokenOrLogin(),
    parser=StorableJson(),
    docs_url=None,
    urls_namespace="v1",
)


def _error(request: HttpRequest, status: int, code: str, message: str) -> HttpResponse:
    return api.create_response(
        request, {"error": {"code": code, "message": message}}, status=status
    )


def _refused(request: HttpRequest, refusal: Any) -> HttpResponse:
    record_refusal(request, refusal)
    return _error(request, refusal.status, refusal.code, refusal.message)


def _unknown_caller(request: HttpRequest, error: Any) -> HttpResponse:
    message = "Send `Authorization: Bearer TOKEN`. Make a token on your account page."
    response = _error(request, 401, "unauthenticated", message)
    response["WWW-Authenticate"] = "Bearer"
    return response


def _invalid(request: HttpRequest, error: Any) -> HttpResponse:
    problem = error.errors[0]
    place, *path = problem["loc"]
    field = ".".join(map(str, path[1:] if place == "body" else path))[:200] or place
    message = f"{field}: {problem['msg'].removeprefix('Value error, ')}"
    return _refused(request, Refusal("invalid_request", message))


def _unreadable(request: HttpRequest, error: Any) -> HttpResponse:
    if isinstance(error.__cause__, Refusal):  # django-ninja wraps whatever the parser raises
        return _refused(request, error.__cause__)
    return _error(request, error.status_code, "invalid_request", str(error))


def _too_large(request: HttpRequest, error: Any) -> HttpResponse:
    message = f"The body is over the limit of {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes."
    return _error(request, 413, "body_too_large", message)


def _missing(request: HttpRequest, error: Any = None) -> HttpResponse:
    message = "There is nothing at this address. /v1/openapi.json lists the routes."
    return _error(request, 404, "not_found", message)


def _naming_its_methods(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """django-ninja refuses a method in plain text."""

    @wraps(view)
    def checked(request: HttpRequest, **path: str) -> HttpResponse:
        response = view(request, **path)
        if response.status_code == 405:
            allowed = ", ".join(sorted(response["Allow"].split(", ")))
            response = _error(request, 405, "method_not_allowed", f"This address takes {allowed}.")
            response["Allow"] = allowed
        return response

    return checked


def api_urls() -> tuple[list[URLResolver | URLPattern], str, str]:
    api.add_exception_handler(Refusal, _refused)
    api.add_exception_handler(AuthenticationError, _unknown_caller)
    api.add_exception_handler(ValidationError, _invalid)
    api.add_exception_handler(HttpError, _unreadable)
    api.add_exception_handler(RequestDataTooBig, _too_large)
    api.add_exception_handler(Http404, _missing)
    for router in hooks.api_routers:
        api.add_router("", router)
    patterns, app_name, namespace = api.urls
    nothing = csrf_exempt(_missing)
    # The first takes the place of django-ninja's home, which is a page of HTML.
    patterns = [re_path("^$", nothing), *patterns, re_path("", nothing)]
    for pattern in patterns:
        if isinstance(pattern, URLPattern):
            # `TokenOrLogin` answers for them.
            pattern.callback = login_not_required(_naming_its_methods(pattern.callback))
    return patterns, app_name, namespace
