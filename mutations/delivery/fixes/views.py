"""The short path: Fix this, then Approve and implement. The review has the third press."""

from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from darwin_site.access.actors import require
from darwin_site.access.http import SignedInRequest, record_refusal, refusals_on
from darwin_site.access.roles import Role
from darwin_site.core.concurrency import require_as_shown
from darwin_site.errors import Refusal
from darwin_site.gateway.models import ModelProfile
from darwin_site.gateway.rules import Rejection
from darwin_site.jobs.models import Job
from mutations import lifecycle
from mutations.delivery.fixes import queries
from mutations.delivery.fixes.forms import OWN, ChoiceForm, WorkForm
from mutations.delivery.services import executions
from mutations.frictions.models import State
from mutations.frictions.queries import Found, find, get_friction
from mutations.observations.models import EvidencePack
from mutations.observations.rules.catalogue import behaviour, cost
from mutations.portfolio import services, tasks
from mutations.portfolio.forms import ApprovalForm, SentenceForm
from mutations.portfolio.models import Manifest, Origin
from mutations.portfolio.queries import gather, references, usable_target
from mutations.portfolio.rules.drafts import FilledIn
from mutations.targets.access import get_target


def fix_this(request: SignedInRequest, friction: Found) -> str:
    target, evidence_class = friction.row.target, friction.row.evidence_class
    profile = ModelProfile.objects.default()
    try:
        usable_target(target, evidence_class)
        blocked = "" if friction.is_seen else "These events no longer show it."
    except Refusal as refusal:
        blocked = refusal.message
    waiting = queries.awaiting_patch(target, evidence_class, friction.problem.own)
    proposed = queries.awaiting_approval(target, evidence_class, friction.signals)
    is_next = friction.state == State.OPEN and not (waiting or proposed)
    has_one = waiting or proposed or queries.was_answered(friction.row)
    context = {
        "target": target,
        "friction": friction,
        "proposed": proposed,
        # The friction is looked up again, in the events that its page shows.
        "url": reverse(
            "fixes:begin",
            args=[target.slug, friction.id],
            query={**request.GET.dict(), "class": evidence_class},
        ),
        "profile": profile,
        "destination": _destination(profile),
        "blocked": blocked,
        "waiting": waiting,
        "label": "Propose another fix" if has_one and not is_next else "Fix this",
        "is_next": is_next,
    }
    return render_to_string("fixes/_fix_this.html", context, request)


@require_POST
def begin(request: SignedInRequest, slug: str, friction_id: str) -> HttpResponse:
    target, now = get_target(request, slug), timezone.now()
    require(request.user, Role.OPERATOR, "fix a friction", on=target)
    require_as_shown(request, "The model", _destination(ModelProfile.objects.default()))
    friction = get_friction(target, friction_id, now=now, query=request.GET)
    started = tasks.start_fix(request.user, friction, now=now)
    if isinstance(started, Job):
        return redirect("fixes:preparing", slug, friction.id, started.public_id)
    return redirect("fixes:proposals", slug, friction.id, started.public_id)


@never_cache
def preparing(request: SignedInRequest, slug: str, friction_id: str, job_id: str) -> HttpResponse:
    target = get_target(request, slug)
    own = Job.objects.filter(target=target, name=tasks.prepare_fix.name)
    job = get_object_or_404(own, public_id=job_id, arguments__friction=friction_id)
    if job.result_url:
        return redirect(job.result_url)
    query = {"class": job.arguments["evidence_class"]}
    back = reverse("frictions:detail", args=[slug, friction_id], query=query)
    return render(request, "fixes/preparing.html", {"target": target, "job": job, "back": back})


@never_cache
def proposals(request: SignedInRequest, slug: str, friction_id: str, pack_id: str) -> HttpResponse:
    target, now = get_target(request, slug), timezone.now()
    pack = get_object_or_404(target.packs.defer("canonical"), public_id=pack_id)
    friction = find(target, pack.outline, friction_id)
    if not (friction and friction.is_seen):
        raise Http404
    # Before the proposals are read, or an answer that comes in between would never be shown.
    job = Job.objects.newest(tasks.job_key(pack, friction_id))
    material = gather(pack, now=now, focus=[signal.id for signal in friction.signals])
    offers = queries.offers(
        request.user, target, pack.evidence_class, friction.problem.own, now=now
    )
    agent, data = executions.agent_of(target), request.POST or None

    choice = ChoiceForm(data, offers)
    is_own = choice["proposal"].value() == OWN
    own = SentenceForm(data if is_own or choice.errors else None, FilledIn(material))
    own.fields["change"].widget.attrs["autofocus"] = is_own and data is None
    approval = ApprovalForm(data, target)
    work = WorkForm(data, request.FILES or None, has_agent=agent is not None)
    if request.method == "POST":
        require(request.user, Role.OPERATOR, "approve a change", on=target)
    if all(form.is_valid() for form in (choice, approval, work, *([own] if is_own else []))):
        with refusals_on(choice, request):
            # First, or a mistyped name would leave an approval behind.
            executions.require_branch(target, work.cleaned_data["branch"])
            if manifest := _approve(request, pack, choice, own, approval):
                return _implement(request, manifest, work)

    context = {
        "target": target,
        "pack": pack,
        "friction": friction,
        "behaviour": behaviour(friction.lead, material.labels.get(friction.lead.id)),
        "cost": cost(friction.lead),
        "material": material,
        "job": job,
        "offers": [
            (one, references(request.user, one.analysis.contents.documents)) for one in offers
        ],
        "agent": agent,
        "choice": choice,
        "is_own": is_own,
        "own": own,
        "approval": approval,
        "work": work,
    }
    return render(request, "fixes/proposals.html", context)


def _approve(
    request: SignedInRequest,
    pack: EvidencePack,
    choice: ChoiceForm,
    own: SentenceForm,
    approval: ApprovalForm,
) -> Manifest | None:
    if offer := choice.offer:
        return approval.approve(request.user, offer.analysis, [offer.mutation.id])
    try:
        analysis = services.write_mutation(request.user, pack, own.draft())
    except Rejection as rejection:
        record_refusal(request, rejection)
        own.show(rejection)
        return None
    return approval.approve(request.user, analysis, [analysis.contents.mutations[0].id])


def _implement(request: SignedInRequest, manifest: Manifest, work: WorkForm) -> HttpResponse:
    patch, branch, waits = (work.cleaned_data[name] for name in ("patch", "branch", "waits"))
    if not (patch or branch or waits):
        waits = manifest.analysis.origin == Origin.AGENT
        patch = lifecycle.suggested_patch(manifest) or None
    if waits or not (patch or branch or executions.agent_of(manifest.target)):
        return redirect("delivery:start", manifest.target.slug, manifest.public_id)
    return redirect(executions.start_execution(request.user, manifest, patch=patch, branch=branch))


def _destination(profile: ModelProfile | None) -> str:
    return f"{profile.model} at {profile.address}" if profile else ""
