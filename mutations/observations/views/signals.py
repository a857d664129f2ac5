from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render

from darwin_site.access.http import SignedInRequest
from mutations.observations.labels.services import Labels
from mutations.observations.queries import reports
from mutations.observations.queries.scope import Scope
from mutations.observations.views import exports
from mutations.observations.views.frame import back_to, download, scoped, summarised
from mutations.targets.access import get_target


def signal_detail(request: SignedInRequest, slug: str, signal_id: str) -> HttpResponseBase:
    """Its friction's page shows it."""
    return back_to("frictions:detail", request, get_target(request, slug).slug, signal_id)


@scoped
def vitals(request: SignedInRequest, scope: Scope) -> HttpResponse:
    context = summarised(scope)
    if context["evidence"]:
        context["evidence"] = reports.with_vitals(context["rows"], context["evidence"])
    return render(request, "observations/vitals.html", context)


@scoped
def signal_export(request: SignedInRequest, scope: Scope) -> HttpResponseBase:
    target = scope.cohort.study.target
    if evidence := summarised(scope)["evidence"]:
        return download(scope, "signals", exports.signal_rows(evidence, Labels(target)))
    return back_to("frictions:list", request, target.slug)
