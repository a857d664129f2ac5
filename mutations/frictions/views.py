from django.http import HttpResponseBase
from django.utils import timezone

from darwin_site.access.http import SignedInRequest
from mutations.frictions import queries
from mutations.observations.views.frame import back_to
from mutations.targets.access import get_target


def friction_detail(request: SignedInRequest, slug: str, friction_id: str) -> HttpResponseBase:
    target = get_target(request, slug)
    found = queries.get_friction(target, friction_id, now=timezone.now(), query=request.GET)
    return back_to("signal", request, slug, found.lead.id)
