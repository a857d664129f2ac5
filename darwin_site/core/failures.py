"""The answer to a request that ended in an exception. It cannot count on the database."""

import sys

from django.db import DataError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from darwin_site.core.middleware import TOKEN_ROUTES
from darwin_site.errors import Refusal
from darwin_site.outages import explain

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
        return JsonResponse({"error": {"code": "internal_error", "message": message}}, status=500)
    return HttpResponse(render_to_string("500.html"), status=500)


def _answer(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    error = {"code": refusal.code, "message": refusal.message}
    if _is_for_a_program(request):
        return JsonResponse({"error": error}, status=refusal.status)
    return HttpResponse(render_to_string("refused.html", error), status=refusal.status)


def _is_for_a_program(request: HttpRequest) -> bool:
    view = request.resolver_match.func if request.resolver_match else None
    return getattr(view, "is_open_to_visitors", False) or request.path.startswith(TOKEN_ROUTES)
