"""Django limits a request's fields, but writes its files to disk whatever their size."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from darwin_site.access.http import View
from darwin_site.access.models import User
from darwin_site.access.roles import Role


def takes_files(max_bytes: int) -> Callable[[View], View]:
    """Let whoever may open a page send it `max_bytes` of files, beyond the limit on fields."""

    def mark(view: View) -> View:
        view.max_file_bytes = max_bytes  # type: ignore[attr-defined]
        return view

    return mark


class LimitUploads(MiddlewareMixin):
    """It stands before the CSRF check, which reads the body before anybody's role is asked for."""

    def process_view(
        self, request: HttpRequest, view: Callable[..., Any], args: Any, kwargs: Any
    ) -> HttpResponse | None:
        if request.content_type != "multipart/form-data":
            return None
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        role = getattr(view, "required_role", Role.VIEWER)
        if isinstance(request.user, User) and request.user.has_role(role):
            limit += getattr(view, "max_file_bytes", 0)
        if _length(request) <= limit:
            return None
        message = f"You may send this page up to {limit // 2**20:,} MB, so nothing was stored."
        context = {"message": message, "code": "upload_too_large"}
        return render(request, "refused.html", context, status=413)


def _length(request: HttpRequest) -> int:
    try:
        return int(request.META.get("CONTENT_LENGTH", ""))
    except ValueError:
        return 0  # as Django takes it, so nothing is read
