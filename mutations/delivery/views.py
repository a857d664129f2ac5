from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from darwin_site.access.http import SignedInRequest, role_required
from darwin_site.access.refusals import refusals_on
from darwin_site.access.roles import Role
from darwin_site.errors import Refusal
from mutations.delivery import executions, hooks, release
from mutations.delivery.forms import PatchForm, RejectForm
from mutations.delivery.models import Execution, Implementer
from mutations.delivery.review import Review
from mutations.delivery.states import State
from mutations.portfolio.approval import newer_base
from mutations.portfolio.models import Manifest
from mutations.targets.views import get_target


def _get_execution(slug: str, execution_id: str) -> Execution:
    rows = Execution.objects.select_related("target", "manifest")
    return get_object_or_404(rows, target__slug=slug, public_id=execution_id)


def execution_list(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(slug)
    rows = target.executions.select_related("manifest", "started_by").defer("manifest__canonical")
    page = Paginator(rows, 50).get_page(request.GET.get("page"))
    return render(request, "delivery/list.html", {"target": target, "page": page})


@role_required(Role.OPERATOR)
def start(request: SignedInRequest, slug: str, manifest_id: str) -> HttpResponse:
    manifest = get_object_or_404(Manifest, target__slug=slug, public_id=manifest_id)
    earlier = manifest.executions.live().filter(reverts=None).first()
    if request.method != "POST" and earlier and earlier.state != State.FAILED:
        return redirect(earlier)
    if "agent" in request.POST:
        return redirect(executions.start_execution(request.user, manifest, patch=None))

    suggested = "".join(suggest(manifest) for suggest in hooks.suggested_patch)
    tried = earlier.rounds.filter(implementer=Implementer.PATCH).first() if earlier else None
    initial = {"patch": tried.instruction if tried and "afresh" not in request.GET else suggested}
    form = PatchForm(request.POST or None, request.FILES or None, initial=initial)
    if form.is_valid():
        with refusals_on(form, request):
            return redirect(executions.start_execution(request.user, manifest, **form.cleaned_data))
    context = {
        "target": manifest.target,
        "manifest": manifest,
        "earlier": earlier,
        "form": form,
        "suggested": suggested,
        "newer_base": newer_base(manifest),
    }
    return render(request, "delivery/start.html", context)


@never_cache
def detail(
    request: SignedInRequest, slug: str, execution_id: str, number: int | None = None
) -> HttpResponse:
    execution = _get_execution(slug, execution_id)
    shown = get_object_or_404(execution.rounds, number=number or execution.round_number)
    review = Review(execution, shown)
    context = {"target": execution.target, "execution": execution, "review": review}
    if request.htmx:
        if request.GET.get("seen") != review.moment:
            return HttpResponseClientRefresh()
        return render(request, "delivery/_progress.html", context)
    context |= {
        "round": shown,
        "manifest": execution.manifest,
        "blocker": release.release_blocker(request.user, execution),
        "reject_form": RejectForm(),
    }
    return render(request, "delivery/detail.html", context)


def patch(request: SignedInRequest, slug: str, execution_id: str, number: int) -> HttpResponse:
    shown = get_object_or_404(_get_execution(slug, execution_id).rounds, number=number)
    response = HttpResponse(shown.patch, content_type="text/plain; charset=utf-8")
    name = f"{execution_id}-{number}.patch"
    response["Content-Disposition"] = content_disposition_header(True, name) or ""
    return response


@require_POST
def approve(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution = _get_execution(slug, execution_id)
    release.release(request.user, execution, head=request.POST.get("head", ""))
    return redirect(execution)


@require_POST
def resume(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution = _get_execution(slug, execution_id)
    release.resume(request.user, execution)
    return redirect(execution)


@require_POST
def accept_deployment(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution = _get_execution(slug, execution_id)
    release.accept_later_deployment(request.user, execution, commit=request.POST.get("commit", ""))
    return redirect(execution)


@require_POST
def reject(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution, form = _get_execution(slug, execution_id), RejectForm(request.POST)
    if not form.is_valid():
        raise Refusal("no_reason", "Say why it is rejected, in up to 2,000 characters.")
    executions.reject(request.user, execution, form.cleaned_data["reason"])
    return redirect(execution)


@require_POST
def cancel(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution = _get_execution(slug, execution_id)
    executions.cancel(request.user, execution)
    return redirect(execution)


@require_POST
def restart_preview(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution = _get_execution(slug, execution_id)
    executions.restart_preview(request.user, execution)
    return redirect(execution)


@require_POST
def roll_back(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    return redirect(executions.prepare_rollback(request.user, _get_execution(slug, execution_id)))
