import json
from typing import Any

from django.db.models import Count, F
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from darwin_site.access.http import SignedInRequest, record_refusal, refusals_on, role_required
from darwin_site.access.roles import Role
from darwin_site.errors import Refusal
from darwin_site.gateway.calls import default_profile
from darwin_site.gateway.models import ModelProfile
from darwin_site.gateway.rules import Rejection
from darwin_site.gateway.services import available_models
from darwin_site.jobs.models import Job
from darwin_site.lib.responses import page_of
from mutations import lifecycle
from mutations.observations.models import EvidencePack
from mutations.observations.rules.catalogue import behaviour
from mutations.portfolio import queries, services, tasks
from mutations.portfolio.forms import ApprovalForm, DeclineForm, MutationForm
from mutations.portfolio.models import Analysis, Origin
from mutations.portfolio.queries import recalled, repeats_in, signal_labels, usable_base
from mutations.portfolio.rules.checks import Facts
from mutations.portfolio.rules.manifest import choose
from mutations.portfolio.rules.proposals import Candidate
from mutations.targets.access import get_target

PACKS_OFFERED = 30
ASKED_FOR_FIRST = F("requested_at").desc(nulls_last=True)
JUST_STARTED = "portfolio.just_started"


def overview(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(request, slug)
    # A quick analysis can end before this page is there to watch it.
    started = Job.objects.filter(public_id=request.session.pop(JUST_STARTED, "")).first()
    if started and started.result_url:
        return redirect(started.result_url)
    packs = list(target.packs.light().order_by(ASKED_FOR_FIRST, "-pk")[:PACKS_OFFERED])
    chosen = request.GET.get("pack", "").replace("\0", "")
    pack = _get_pack(request, slug, chosen) if chosen else next(iter(packs), None)
    written = target.analyses.select_related("pack", "call", "created_by").defer(
        "canonical", "pack__canonical", "pack__outline_data"
    )
    written = written.annotate(approved=Count("manifests__bundle", distinct=True)).order_by("-pk")
    context = {
        "target": target,
        "packs": packs if pack is None or pack in packs else [*packs, pack],
        "pack": pack,
        "page": page_of(request, written, 20),
        "manifests": queries.approvals(target.manifests.all()),
        **(_prospects(request, pack) if pack else {}),
    }
    return render(request, "portfolio/overview.html", context)


def show_request(request: SignedInRequest, slug: str, pack_id: str) -> HttpResponse:
    pack = _get_pack(request, slug, pack_id)
    plan = services.plan(pack, default_profile(), now=timezone.now(), actor=request.user)
    question, material = plan.request.question, plan.material
    context = {
        "target": pack.target,
        "pack": pack,
        "plan": plan,
        "references": queries.references(request.user, plan.sources),
        "schema": json.dumps(question.grammar or question.schema, ensure_ascii=False),
        "located": [
            (behaviour(signal, material.labels.get(signal.id)), places)
            for signal, places in zip(pack.outline.signals, material.snapshot.places, strict=False)
        ],
    }
    return render(request, "portfolio/request.html", context)


@require_POST
def analyse(request: SignedInRequest, slug: str, pack_id: str) -> HttpResponse:
    pack, shown = _get_pack(request, slug, pack_id), request.GET.get("shown", "")
    started = tasks.start_analysis(request.user, pack, now=timezone.now(), shown=shown)
    if isinstance(started, Analysis):
        return redirect(started)
    request.session[JUST_STARTED] = started.public_id
    return redirect(reverse("portfolio:overview", args=[slug], query={"pack": pack_id}))


@role_required(Role.OPERATOR)
def write(request: SignedInRequest, slug: str, pack_id: str) -> HttpResponse:
    pack = _get_pack(request, slug, pack_id)
    _, contract = usable_base(pack)
    facts = Facts.of(pack.outline, contract.application)
    adopted, notes = _adopted(request, pack), recalled(request.user, pack)
    form = MutationForm(request.POST or None, facts, signal_labels(pack), notes, adopted)
    if form.is_valid():
        with refusals_on(form, request):
            try:
                return redirect(services.write_mutation(request.user, pack, form.draft()))
            except Rejection as rejection:
                record_refusal(request, rejection)
                form.show(rejection)
    context = {"target": pack.target, "pack": pack, "form": form, "adopted": adopted}
    return render(request, "portfolio/write.html", context)


def analysis_detail(request: SignedInRequest, slug: str, analysis_id: str) -> HttpResponse:
    analysis = _get_analysis(request, slug, analysis_id)
    return _analysis_page(request, analysis, ApprovalForm(None, analysis.target))


def _analysis_page(
    request: SignedInRequest,
    analysis: Analysis,
    approval: ApprovalForm,
    decline: DeclineForm | None = None,
) -> HttpResponse:
    queries.require_open(request.user, analysis)
    repeats = repeats_in(analysis)
    context = {
        "approval": approval,
        "decline": decline or DeclineForm(),
        "ticked": request.POST.getlist("mutation") if approval.is_bound else [],
        "candidates": [(each, repeats[each.id]) for each in analysis.contents.mutations],
        "references": queries.references(request.user, analysis.contents.documents),
        "target": analysis.target,
        "analysis": analysis,
        "document": analysis.contents,
        "pack": analysis.pack,
        "manifests": queries.approvals(analysis.manifests.all()),
    }
    return render(request, "portfolio/analysis.html", context)


@require_POST
def create_manifest(request: SignedInRequest, slug: str, analysis_id: str) -> HttpResponse:
    analysis, ticked = _get_analysis(request, slug, analysis_id), request.POST.getlist("mutation")
    approval = ApprovalForm(request.POST, analysis.target)
    if approval.is_valid():
        manifest = approval.approve(request.user, analysis, ticked)
        if analysis.origin == Origin.AGENT:  # the page that waits for its patch
            return redirect("delivery:start", slug, manifest.public_id)
        return redirect(manifest)
    return _analysis_page(request, analysis, approval)


@role_required(Role.OPERATOR)
@require_POST
def decline(request: SignedInRequest, slug: str, analysis_id: str) -> HttpResponse:
    analysis, form = _get_analysis(request, slug, analysis_id), DeclineForm(request.POST)
    if form.is_valid():
        services.decline(request.user, analysis, form.cleaned_data["reason"], now=timezone.now())
        return redirect(analysis)
    return _analysis_page(request, analysis, ApprovalForm(None, analysis.target), form)


@require_POST
def renew(request: SignedInRequest, slug: str, manifest_id: str) -> HttpResponse:
    manifest = get_object_or_404(get_target(request, slug).manifests, public_id=manifest_id)
    renewed = services.renew(request.user, manifest, now=timezone.now())
    return redirect("delivery:start", slug, renewed.public_id)


def manifest_detail(request: SignedInRequest, slug: str, manifest_id: str) -> HttpResponse:
    manifest = get_object_or_404(get_target(request, slug).manifests, public_id=manifest_id)
    [change] = lifecycle.changes_of([manifest])
    repeats = repeats_in(manifest.analysis, change.public_id if change else "")
    is_spent = bool(manifest.withdrawn_at or (change and not change.is_dropped))
    context = {
        "change": change,
        "is_spent": is_spent,
        "candidates": [(each, repeats[each.id]) for each in manifest.contents.mutations],
        "target": manifest.target,
        "manifest": manifest,
        "document": manifest.contents,
        "pack": manifest.pack,
        "newer_base": None if is_spent else services.newer_base(manifest),
    }
    return render(request, "portfolio/manifest.html", context)


def _get_pack(request: SignedInRequest, slug: str, pack_id: str) -> EvidencePack:
    return get_object_or_404(get_target(request, slug).packs.defer("canonical"), public_id=pack_id)


def _get_analysis(request: SignedInRequest, slug: str, analysis_id: str) -> Analysis:
    found = get_target(request, slug).analyses.select_related("pack").defer("pack__canonical")
    return get_object_or_404(found, public_id=analysis_id)


def _adopted(request: SignedInRequest, pack: EvidencePack) -> Candidate | None:
    """The model's mutation that a person is putting into their own words."""
    analysis_id, _, mutation_id = request.GET.get("adopt", "").replace("\0", "").partition(".")
    if not analysis_id:
        return None
    analysis = get_object_or_404(pack.analyses, public_id=analysis_id)
    queries.require_open(request.user, analysis)
    return choose(analysis.contents, [mutation_id])[0]


def _prospects(request: SignedInRequest, pack: EvidencePack) -> dict[str, Any]:
    """What Analyse would do with this pack, or what stands in its way."""
    context: dict[str, Any] = {"job": Job.objects.newest(tasks.job_key(pack))}
    try:
        usable_base(pack)
        context["is_usable"] = True
        if profile := ModelProfile.objects.default():
            context["plan"] = services.plan(pack, profile, now=timezone.now(), actor=request.user)
        elif request.user.has_role(Role.ADMIN):
            context["offers"] = available_models()
    except Refusal as refusal:
        context["obstacle"] = refusal
    return context
