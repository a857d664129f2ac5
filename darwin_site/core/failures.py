"""The answer to a request that ended in an exception. It cannot count on the database."""

import sys

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from darwin_site.core.middleware import TOKEN_ROUTES
from darwin_site.outages import explain

RETRY_AFTER_SECONDS = 10


def server_error(request: HttpRequest) -> HttpResponse:
    outage = explain(sys.exception())
    status = outage.status if outage else 500
    error = {"code": "internal_error", "message": "Darwin met an unexpected error. See its log."}
    if outage:
        error = {"code": outage.code, "message": outage.message}
    view = request.resolver_match.func if request.resolver_match else None
    is_for_visitors = getattr(view, "is_open_to_visitors", False)
    response: HttpResponse
    if is_for_visitors or request.path.startswith(TOKEN_ROUTES):
        response = JsonResponse({"error": error}, status=status)
    else:
        page = render_to_string("refused.html" if outage else "500.html", error)
        response = HttpResponse(page, status=status)
    if outage:
        response["Retry-After"] = RETRY_AFTER_SECONDS
    return response
