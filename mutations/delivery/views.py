from typing import Any

from django.contrib import messages
from django.db.models import F
from django.forms import Form
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from darwin_site.access.http import SignedInRequest, refusals_on, role_required
from darwin_site.access.roles import Role
from darwin_site.core.concurrency import editing, require_as_shown
from darwin_site.lib.responses import download, page_of
from mutations import lifecycle
from mutations.delivery import queries
from mutations.delivery.forms import (
    AgentForm,
    BranchForm,
    BypassForm,
    ChangesForm,
    PatchForm,
    RejectForm,
)
from mutations.delivery.models import Execution, Implementer, PreviewBypass
from mutations.delivery.queries import Review
from mutations.delivery.services import executions, previews, releases, verification
from mutations.delivery.states import State
from mutations.portfolio.services import newer_base
from mutations.targets.access import get_target

MAX_WAITING = 20


def get_execution(request: SignedInRequest, slug: str, execution_id: str) -> Execution:
    rows = get_target(request, slug).executions.select_related("manifest")
    return get_object_or_404(rows, public_id=execution_id)


def execution_list(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(request, slug)
    rows = target.executions.select_related("manifest", "started_by").defer("manifest__canonical")
    page = page_of(request, rows.annotate(origin=F("manifest__analysis__origin")))
    approved = target.manifests.unstarted().defer("canonical")[:MAX_WAITING]
    context = {"target": target, "page": page, "approved": approved}
    return render(request, "delivery/list.html", context)


@role_required(Role.OPERATOR)
def start(request: SignedInRequest, slug: str, manifest_id: str) -> HttpResponse:
    manifest = get_object_or_404(get_target(request, slug).manifests, public_id=manifest_id)
    earlier = executions.change_of(manifest)
    if request.htmx:  # the page waits for somebody else's patch
        is_over = manifest.withdrawn_at or (earlier and earlier.state != State.FAILED)
        return HttpResponseClientRefresh() if is_over else HttpResponse(status=204)
    if request.method != "POST" and manifest.withdrawn_at:
        return redirect(manifest)
    if request.method != "POST" and earlier and earlier.state != State.FAILED:
        return redirect(earlier)

    suggested = lifecycle.suggested_patch(manifest)
    tried = earlier.rounds.filter(implementer=Implementer.PATCH).first() if earlier else None
    initial = {"patch": tried.instruction if tried and "afresh" not in request.GET else suggested}
    forms = {"agent": AgentForm(), "branch": BranchForm(), "patch": PatchForm(initial=initial)}
    if request.method == "POST":
        way = next((way for way in forms if way in request.POST), "patch")
        forms[way] = form = type(forms[way])(request.POST, request.FILES)
        if form.is_valid():
            with refusals_on(form, request):
                if not earlier:  # it may have been cancelled, which starting afresh would undo
                    require_as_shown(request, "This manifest's review", False)
                started = executions.start_execution(request.user, manifest, **form.cleaned_data)
                return redirect(started)
    if earlier:
        manifest, tip = earlier.manifest, executions.base_of_retry(earlier)
    else:
        tip = newer_base(manifest)
    context = {
        "target": manifest.target,
        "manifest": manifest,
        "earlier": earlier,
        "can_withdraw": not executions.withdrawal_blocker(manifest),
        "is_retry": earlier is not None,
        "base": (tip or earlier.working_base) if earlier else manifest.base_sha,
        "agent": executions.agent_of(manifest.target),
        "forms": forms,
        "suggested": suggested,
        "newer_base": tip,
        "movement": tip and queries.base_movement(manifest, tip),
    }
    return render(request, "delivery/start.html", context)


@require_POST
def withdraw(request: SignedInRequest, slug: str, manifest_id: str) -> HttpResponse:
    manifest = get_object_or_404(get_target(request, slug).manifests, public_id=manifest_id)
    executions.withdraw(request.user, manifest, now=timezone.now())
    return redirect(manifest)


@never_cache
def detail(
    request: SignedInRequest, slug: str, execution_id: str, number: int | None = None
) -> HttpResponse:
    review = _read_review(request, slug, execution_id, number)
    if not review.is_busy:
        # Its job may have ended just after the rows were read, and no reload would follow.
        review = _read_review(request, slug, execution_id, number)
    if not request.htmx:
        return _review_page(request, review)
    if request.GET.get("seen") == review.moment:
        return render(request, "delivery/_progress.html", _about(review))
    if "reading" in request.GET:  # the patch must not change under a reviewer's eyes
        return render(request, "delivery/_stale.html", _about(review))
    return HttpResponseClientRefresh()


def _read_review(
    request: SignedInRequest, slug: str, execution_id: str, number: int | None
) -> Review:
    execution = get_execution(request, slug, execution_id)
    shown = get_object_or_404(execution.rounds, number=number or execution.round_number)
    return Review(execution, shown)


def _about(review: Review) -> dict[str, Any]:
    execution = review.execution
    return {
        "target": execution.target,
        "execution": execution,
        "manifest": execution.manifest,
        "review": review,
        "round": review.round,
    }


def _review_page(request: SignedInRequest, review: Review, **forms: Form) -> HttpResponse:
    context = {
        **_about(review),
        "blocker": releases.release_blocker(request.user, review.execution),
        "changes_form": ChangesForm(initial={"head": review.round.head_sha}),
        "reject_form": RejectForm(None, review.execution),
    }
    return render(request, "delivery/detail.html", context | forms)


def patch(request: SignedInRequest, slug: str, execution_id: str, number: int) -> HttpResponse:
    shown = get_object_or_404(get_execution(request, slug, execution_id).rounds, number=number)
    return download(shown.patch, f"{execution_id}-{number}.patch", "text/plain; charset=utf-8")


@require_POST
def approve(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution = get_execution(request, slug, execution_id)
    releases.release(request.user, execution, head=request.POST.get("head", ""))
    return redirect(execution)


@require_POST
def request_changes(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution, form = get_execution(request, slug, execution_id), ChangesForm(request.POST)
    if form.is_valid():
        with refusals_on(form, request):
            executions.request_changes(request.user, execution, **form.cleaned_data)
            return redirect(execution)
    review = Review(execution, execution.current_round)
    form.data = {**request.POST.dict(), "head": review.round.head_sha}
    return _review_page(request, review, changes_form=form)


@require_POST
def check_again(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution = get_execution(request, slug, execution_id)
    executions.check_again(request.user, execution)
    return redirect(execution)


@require_POST
def stop(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    with editing(request, get_execution(request, slug, execution_id)) as execution:
        require_as_shown(request, "The review", execution.decisions)
        releases.stop(request.user, execution)
    return redirect(execution)


@require_POST
def resume(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution = get_execution(request, slug, execution_id)
    releases.resume(request.user, execution)
    return redirect(execution)


@require_POST
def accept_deployment(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution = get_execution(request, slug, execution_id)
    commit = request.POST.get("commit", "")
    verification.accept_later_deployment(request.user, execution, commit=commit)
    return redirect(execution)


@require_POST
def reject(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    with editing(request, get_execution(request, slug, execution_id)) as execution:
        form = RejectForm(request.POST, execution)
        if form.is_valid():
            with refusals_on(form, request):
                executions.reject(request.user, execution, form.cleaned_data["reason"])
                return redirect(execution)
    return _review_page(request, Review(execution, execution.current_round), reject_form=form)


@require_POST
def cancel(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    with editing(request, get_execution(request, slug, execution_id)) as execution:
        require_as_shown(request, "The review", execution.decisions)
        executions.cancel(request.user, execution)
    return redirect(execution)


@require_POST
def restart_preview(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    execution = get_execution(request, slug, execution_id)
    executions.restart_preview(request.user, execution)
    return redirect(execution)


@require_POST
def roll_back(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    return redirect(
        executions.prepare_rollback(request.user, get_execution(request, slug, execution_id))
    )


@role_required(Role.REVIEWER)
def resolve(request: SignedInRequest, slug: str, execution_id: str) -> HttpResponse:
    rollback = get_execution(request, slug, execution_id)
    if request.method == "POST":
        form = PatchForm(request.POST, request.FILES)
    elif rollback.reverts_id and rollback.state == State.FAILED:
        tried = rollback.rounds.filter(implementer=Implementer.PATCH).first()
        form = PatchForm(initial={"patch": tried and tried.instruction})
    else:
        return redirect(rollback)
    if form.is_valid():
        with refusals_on(form, request):
            executions.resolve_rollback(request.user, rollback, **form.cleaned_data)
            return redirect(rollback)
    context = {"target": rollback.target, "rollback": rollback, "form": form}
    return render(request, "delivery/resolve.html", context)


@role_required(Role.ADMIN)
def bypass(request: SignedInRequest, slug: str) -> HttpResponse:
    with editing(request, get_target(request, slug)) as target:
        form = BypassForm(request.POST or None, PreviewBypass.objects.filter(target=target).first())
        if form.is_valid():
            previews.set_bypass(request.user, target, **form.cleaned_data)
            messages.success(request, "The bypass header is saved.")
            return redirect("targets:detail", slug)
    return render(request, "delivery/bypass.html", {"target": target, "form": form})


@require_POST
def remove_bypass(request: SignedInRequest, slug: str) -> HttpResponse:
    with editing(request, get_target(request, slug)) as target:
        for stored in PreviewBypass.objects.filter(target=target):
            require_as_shown(request, "The header", stored.encrypted_value)
        previews.remove_bypass(request.user, target)
    return redirect("targets:detail", slug)
