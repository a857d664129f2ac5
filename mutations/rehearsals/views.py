from contextlib import suppress

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST
from django.views.decorators.vary import vary_on_headers

from darwin_site.access.http import SignedInRequest
from darwin_site.errors import Refusal
from darwin_site.jobs.models import Job
from mutations.rehearsals import services
from mutations.rehearsals.models import Rehearsal
from mutations.rehearsals.status import fingerprint
from mutations.targets.access import get_target
from mutations.targets.repository import current_base


@vary_on_headers("HX-Request")
def detail(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(request, slug)
    named = target.rehearsals.filter(public_id=request.GET.get("id", "")).first()
    rehearsal = named or target.rehearsals.first()  # old ones are deleted
    context: dict[str, object] = {"target": target, "rehearsal": rehearsal}
    if request.htmx:
        is_shown = rehearsal and request.GET.get("shown") == str(len(rehearsal.results))
        if is_shown:  # so that an output which somebody has unfolded stays so
            return HttpResponse(status=204)
        return render(request, "rehearsals/_steps.html", context)
    if rehearsal and rehearsal.is_running:
        context["job"] = Job.objects.newest(rehearsal.job_key)
    elif rehearsal:
        context["is_stale"] = _is_stale(rehearsal)
    return render(request, "rehearsals/detail.html", context)


@require_POST
def start(request: SignedInRequest, slug: str) -> HttpResponse:
    return redirect(services.start(request.user, get_target(request, slug)))


def _is_stale(rehearsal: Rehearsal) -> bool:
    with suppress(Refusal):
        _, contract = current_base(rehearsal.target.open_repository())
        return rehearsal.fingerprint != fingerprint(rehearsal.target, contract)
    return bool(rehearsal.fingerprint)
