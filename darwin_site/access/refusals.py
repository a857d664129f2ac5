import re
from collections.abc import Iterator
from contextlib import contextmanager

from django.forms import BaseForm
from django.http import HttpRequest

from darwin_site.access.models import User
from darwin_site.audit import log as audit
from darwin_site.errors import Forbidden, Refusal
from darwin_site.records import is_public_id


def record_refusal(request: HttpRequest, refusal: Refusal) -> None:
    """Call this after the refused transaction has rolled back, or the row would go with it."""
    if isinstance(request.user, User) and (match := request.resolver_match):
        ids = {name: value for name, value in match.kwargs.items() if _is_an_id(name, str(value))}
        with audit.atomic():
            audit.record(
                request.user,
                "request.refused",
                refusal.subject,
                code=refusal.code,
                page=match.view_name,
                **ids,
            )


@contextmanager
def refusals_on(form: BaseForm, request: HttpRequest) -> Iterator[None]:
    """Show a service's refusal on `form`, so that what the person typed is still there."""
    try:
        yield
    except Forbidden:
        raise
    except Refusal as refusal:
        record_refusal(request, refusal)
        form.add_error(None, refusal.message)


def _is_an_id(name: str, value: str) -> bool:
    """Any other part of an address, such as a sign-in token or a file's name, must not be kept."""
    if name.endswith("slug"):
        return bool(re.fullmatch(r"[a-z0-9_-]{1,80}", value))
    return name.endswith("_id") and is_public_id(value)
