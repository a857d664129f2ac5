from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.request import split_domain_port

from darwin_site.addresses import dashboard_url, preview_host

Handler = Callable[[HttpRequest], HttpResponse]

POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)


def content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return middleware


def keep_off_the_preview_host(get_response: Handler) -> Handler:
    """Darwin sets no cookie on the host name that previews use, so they can receive none.

    Pages move to Darwin's own address. Routes that need no cookie answer under either name.
    """

    def middleware(request: HttpRequest) -> HttpResponse:
        host, _ = split_domain_port(request.get_host())
        if host != preview_host():
            return get_response(request)
        if not request.path.startswith(("/api/", "/healthz", "/tracker.js")):
            return HttpResponseRedirect(dashboard_url(request.get_full_path()))
        response = get_response(request)
        response.cookies.clear()
        return response

    return middleware
