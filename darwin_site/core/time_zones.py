"""Pages show times in the reader's zone, which site.js names in a cookie."""

from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from darwin_site.core.middleware import TOKEN_ROUTES, Handler

COOKIE = "darwin_zone"


def in_the_readers_zone(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        name = request.COOKIES.get(COOKIE)
        if not name or request.path.startswith(TOKEN_ROUTES):
            return get_response(request)
        with timezone.override(_zone_named(name)):
            return get_response(request)

    return middleware


def _zone_named(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None
