from collections.abc import Iterator
from contextlib import contextmanager

from django.forms import BaseForm
from django.http import HttpRequest

from darwin_site.access.models import User
from darwin_site.audit import log as audit
from darwin_site.errors import Forbidden, Refusal


def record_refusal(request: HttpRequest, refusal: Refusal) -> None:
    """Call this after the refused transaction has rolled back, or the row would go with it."""
    if isinstance(request.user, User) and (match := request.resolver_match):
        # Only ids and slugs: other arguments, such as a sign-in token, must not be kept.
        ids = {k: str(v)[:80] for k, v in match.kwargs.items() if k.endswith(("slug", "_id"))}
        with audit.atomic():
            audit.record(
                request.user,
                "request.refused",
                None,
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
