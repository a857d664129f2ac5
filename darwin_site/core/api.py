"""Under /api and /v1, whatever goes wrong is `{"error": {"code", "message"}}`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import RequestDataTooBig
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.urls import URLPattern, URLResolver, re_path
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI, Router
from ninja.errors import AuthenticationError, HttpError, ValidationError

from darwin_site.access.http import record_refusal
from darwin_site.errors import Refusal

Urls = tuple[list[URLResolver | URLPattern], str, str]


def urls_of(api: NinjaAPI, routers: list[Router]) -> Urls:
    """The routes and every other address beneath them. Its own `auth` stands in for the login."""
    for router in routers:
        api.add_router("", router)
    api.add_exception_handler(Refusal, _refused)
    api.add_exception_handler(AuthenticationError, unknown_caller)
    api.add_exception_handler(ValidationError, _invalid)
    api.add_exception_handler(HttpError, _unreadable)
    api.add_exception_handler(RequestDataTooBig, too_large)
    api.add_exception_handler(Http404, _missing)
    patterns, app_name, namespace = api.urls
    nothing = csrf_exempt(_missing)
    # The first takes the place of django-ninja's home, which is a page of HTML.
    patterns = [re_path("^$", nothing), *patterns, re_path("", nothing)]
    for pattern in patterns:
        if isinstance(pattern, URLPattern):
            pattern.callback = login_not_required(_naming_its_methods(pattern.callback))
    return patterns, app_name, namespace


def error(status: int, code: str, message: str) -> HttpResponse:
    return JsonResponse(Refusal(code, message).as_json(), status=status)


def _refused(request: HttpRequest, refusal: Any) -> HttpResponse:
    record_refusal(request, refusal)
    return error(refusal.status, refusal.code, refusal.message)


def unknown_caller(request: HttpRequest, cause: Any = None) -> HttpResponse:
    if request.headers.get("Authorization", "").lower().startswith("bearer "):
        problem = "This token has expired, was revoked or is not Darwin's."
    else:
        problem = "Send `Authorization: Bearer TOKEN`."
    response = error(401, "unauthenticated", f"{problem} Make a token on your account page.")
    response["WWW-Authenticate"] = "Bearer"
    return response


def _invalid(request: HttpRequest, cause: Any) -> HttpResponse:
    problem = cause.errors[0]
    place, *path = problem["loc"]
    field = ".".join(map(str, path[1:] if place == "body" else path))[:200] or place
    message = f"{field}: {problem['msg'].removeprefix('Value error, ')}"
    return _refused(request, Refusal("invalid_request", message))


def _unreadable(request: HttpRequest, cause: Any) -> HttpResponse:
    if isinstance(cause.__cause__, Refusal):  # django-ninja wraps whatever the parser raises
        return _refused(request, cause.__cause__)
    return error(cause.status_code, "invalid_request", str(cause))


def too_large(request: HttpRequest, cause: Any = None) -> HttpResponse:
    message = f"The body is over the limit of {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes."
    return error(413, "body_too_large", message)


def wrong_method(allowed: str) -> HttpResponse:
    response = error(405, "method_not_allowed", f"This address takes {allowed}.")
    response["Allow"] = allowed
    return response


def _missing(request: HttpRequest, cause: Any = None) -> HttpResponse:
    top = request.path.split("/")[1]
    message = f"There is nothing at this address. /{top}/openapi.json lists the routes."
    return error(404, "not_found", message)


def _naming_its_methods(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """django-ninja refuses a method in plain text."""

    @wraps(view)
    def checked(request: HttpRequest, **path: str) -> HttpResponse:
        response = view(request, **path)
        if response.status_code == 405:
            return wrong_method(", ".join(sorted(response["Allow"].split(", "))))
        return response

    return checked
