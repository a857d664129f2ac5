import re
from urllib.parse import urlencode

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from darwin_site.access.http import SignedInRequest
from darwin_site.lib.addresses import remote_preview_url
from mutations.delivery.models import Execution
from mutations.delivery.remote_previews import passes
from mutations.delivery.remote_previews.middleware import ENTER
from mutations.delivery.remote_previews.rules import own_path
from mutations.targets.access import restrict


@require_GET
@never_cache
def admit(request: SignedInRequest, execution_id: str) -> HttpResponse:
    """A preview's host sends here whoever has no pass."""
    executions = restrict(Execution.objects.all(), request.user)
    execution = get_object_or_404(executions, public_id=execution_id)
    state = request.GET.get("state", "")
    if not (settings.DARWIN_PREVIEW_URL and re.fullmatch(r"[\w-]{20,80}", state, re.ASCII)):
        return redirect(execution)
    key = request.session.session_key or ""
    query = {
        "ticket": passes.ticket_for(execution_id, key, state, now=timezone.now()),
        "next": own_path(request.GET.get("next", "")),
    }
    url = f"{remote_preview_url(execution_id)}{ENTER}?{urlencode(query)}"
    # A page, since the content security policy lets no redirect lead from the sign-in form there.
    response = render(request, "delivery/opening_preview.html", {"url": url})
    response["Refresh"] = f"0; url={url}"
    return response
