"""The pages and buttons that change an experiment, and its panel on a change's pages."""

from collections.abc import Callable
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.utils import timezone
from django.views.decorators.http import require_POST

from darwin_site.access.actors import require
from darwin_site.access.http import SignedInRequest, refusals_on, role_required
from darwin_site.access.roles import Role
from darwin_site.core.concurrency import editing, require_as_shown
from darwin_site.errors import Refusal
from mutations.delivery.models import Execution
from mutations.experiments import services, tasks
from mutations.experiments.forms import ShareForm, StartForm
from mutations.experiments.models import SHARES, Experiment
from mutations.observations.tasks import summary_now
from mutations.portfolio.forms import FlagForm
from mutations.portfolio.models import Manifest
from mutations.portfolio.rules.flags import COOKIE, FlagTerms
from mutations.targets.access import get_target

MAX_PLANS = 5


def get_experiment(request: SignedInRequest, slug: str, experiment_id: str) -> Experiment:
    return get_object_or_404(get_target(request, slug).experiments, public_id=experiment_id)


@role_required(Role.REVIEWER)
def new(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(request, slug)
    form = StartForm(request.POST or None, target)
    if form.is_valid():
        with refusals_on(form, request):
            fields = form.cleaned_data
            return redirect(services.start(request.user, target, **fields, now=timezone.now()))
    return render(request, "experiments/new.html", {"target": target, "form": form})


def plans(request: SignedInRequest, slug: str) -> HttpResponse:
    """What a form's terms would need, as they are typed. With no task yet, what each would."""
    target, now = get_target(request, slug), timezone.now()
    form = StartForm(request.GET, target)
    form.full_clean()  # Whatever is not filled in yet takes its default.
    given, found = form.cleaned_data, []
    opening = {name: given[name] for name in ("share", "widens") if "share" in given}
    summary, job = summary_now(target.study, "real_user", now=now)
    for task in (
        [given["task"]] if given.get("task") else [id_ for id_, _ in form.tasks][:MAX_PLANS]
    ):
        terms = FlagTerms(
            key="draft",
            task=task,
            measure=given.get("measure") or "completion",
            smallest_effect=given.get("smallest_effect"),
        )
        draft = services.draft(target, terms, **opening)
        found.append((draft, services.plan_for(draft, now) if summary else None))
    context = {"plans": found, "is_counting": not summary and job and job.is_active}
    return render(request, "experiments/_plans.html", context)


def _button(service: Callable[..., None], done: str) -> Callable[..., HttpResponse]:
    @require_POST
    @role_required(Role.REVIEWER)
    def view(request: SignedInRequest, slug: str, experiment_id: str) -> HttpResponse:
        with editing(request, get_experiment(request, slug, experiment_id)) as experiment:
            require_as_shown(request, "The experiment", experiment.shares)
            service(request.user, experiment, now=timezone.now())
        messages.success(request, done)
        return redirect(experiment)

    return view


stop = _button(services.stop, "The flag is off for everybody.")
resume = _button(services.resume, "The flag is on again, with everybody in their own arm.")
keep = _button(services.keep_change, "The flag is on for everybody.")


@require_POST
@role_required(Role.REVIEWER)
def widen(request: SignedInRequest, slug: str, experiment_id: str) -> HttpResponse:
    experiment, form = get_experiment(request, slug, experiment_id), ShareForm(request.POST)
    if not form.is_valid():
        raise Refusal("invalid_share", "The share is a percentage from 1 to 100.")
    services.widen(request.user, experiment, form.cleaned_data["share"], now=timezone.now())
    return redirect(experiment)


@require_POST
def look(request: SignedInRequest, slug: str, experiment_id: str) -> HttpResponse:
    experiment = get_experiment(request, slug, experiment_id)
    require(request.user, Role.OPERATOR, "look at an experiment now", on=experiment.target)
    tasks.enqueue_review(request.user, experiment)
    return redirect(experiment)


@require_POST
@role_required(Role.REVIEWER)
def clean_up(request: SignedInRequest, slug: str, experiment_id: str) -> HttpResponse:
    experiment = get_experiment(request, slug, experiment_id)
    tasks.enqueue_clean_up(request.user, experiment)
    return redirect(experiment)


def panel(request: SignedInRequest, manifest: Manifest, change: Execution | None) -> str:
    """What approving or releasing this means for its experiment, and how that stands."""
    if (terms := manifest.contents.flag) is None:
        return ""
    experiment = manifest.target.experiments.filter(key=terms.key).first()
    own = change and (change.reverts_id or change.pk)
    if experiment and not terms.is_clean_up and not (own and experiment.execution_id == own):
        experiment = None  # Another has its key.
    context = {
        "target": manifest.target,
        "terms": terms,
        "change": change,
        "experiment": experiment,
        "shares": SHARES,
        "plan_query": urlencode(FlagForm.query_for(terms)),
        "cookie": COOKIE + terms.key,
    }
    return render_to_string("experiments/_panel.html", context, request)
