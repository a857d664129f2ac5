"""The answer to a request that failed. After an exception it cannot count on the database."""

import sys
from http import HTTPStatus

from django.conf import settings
from django.db import DataError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers
from django.utils.deprecation import MiddlewareMixin

from darwin_site.core.idempotency import STAMP
from darwin_site.core.middleware import TOKEN_ROUTES
from darwin_site.errors import Refusal
from darwin_site.lib.outages import explain
from darwin_site.lib.responses import previous_page

RETRY_AFTER_SECONDS = 10


class RefuseUnstorableText(MiddlewareMixin):
    """PostgreSQL refuses a NUL even in a lookup, where SQLite just finds nothing."""

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if isinstance(exception, DataError) and "NUL (0x00)" in str(exception):
            message = "The request holds a NUL character. Send text only."
            return _answer(request, Refusal("invalid_text", message))
        return None


def server_error(request: HttpRequest) -> HttpResponse:
    if outage := explain(sys.exception()):
        response = _answer(request, outage)
        response["Retry-After"] = RETRY_AFTER_SECONDS
        return response
    if _is_for_a_program(request):
        message = "Darwin met an unexpected error. Its log has the details."
        return JsonResponse(Refusal("internal_error", message).as_json(), status=500)
    return HttpResponse(render_to_string("500.html"), status=500)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    if is_from_our_page(request):  # signing in again has changed the token
        return hand_back(request)
    message = "That form is out of date, so nothing was changed. Reload the page and try again."
    return render(request, "refused.html", {"message": message}, status=403)


def own_origins(request: HttpRequest) -> list[str]:
    return [f"{request.scheme}://{request.get_host()}", *settings.CSRF_TRUSTED_ORIGINS]


def is_from_our_page(request: HttpRequest) -> bool:
    """A browser sets `Origin`, so no other site can have its own form offered for sending."""
    view = request.resolver_match.func if request.resolver_match else None
    return (
        request.method == "POST"
        and request.headers.get("Origin") in own_origins(request)
        and "CSRF_COOKIE" in request.META  # without it the body is never read
        and getattr(view, "login_required", True)
        and not getattr(view, "csrf_exempt", False)
    )


def hand_back(request: HttpRequest) -> HttpResponse:
    """Return a form that outlived its sign-in, in hidden fields, to be sent again. None is stored.

    htmx leaves the page as it is, so it gets only the notice, which unsaved.js shows.
    """
    context = {
        "fields": [
            (name, value)
            for name, values in request.POST.lists()
            for value in values
            if name not in ("csrfmiddlewaretoken", STAMP)
        ],
        "files": [file.name for _, files in request.FILES.lists() for file in files],
        "back": previous_page(request),
    }
    template = "_held.html" if request.headers.get("HX-Request") else "held.html"
    response = render(request, template, context, status=HTTPStatus.FORBIDDEN)
    add_never_cache_headers(response)
    return response


def _answer(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    if _is_for_a_program(request):
        return JsonResponse(refusal.as_json(), status=refusal.status)
    context = {"code": refusal.code, "message": refusal.message}
    return HttpResponse(render_to_string("refused.html", context), status=refusal.status)


def _is_for_a_program(request: HttpRequest) -> bool:
    view = request.resolver_match.func if request.resolver_match else None
    return getattr(view, "is_open_to_visitors", False) or request.path.startswith(TOKEN_ROUTES)
