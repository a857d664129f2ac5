import json

from django.contrib import messages
from django.db.models import OuterRef, Subquery
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from darwin_site.access.http import SignedInRequest, refusals_on, role_required
from darwin_site.access.roles import Role
from darwin_site.core.concurrency import editing, require_as_shown
from mutations import checklist
from mutations.targets import services
from mutations.targets.access import get_target
from mutations.targets.forms import NewTargetForm, TargetForm, TasksForm, VariableForm
from mutations.targets.models import Connection, Deployment, Target
from mutations.targets.rules.study import parse_tasks


def target_list(request: SignedInRequest) -> HttpResponse:
    newest = Deployment.objects.filter(target=OuterRef("pk")).values("verified_at")[:1]
    targets = Target.objects.visible_to(request.user).annotate(deployed_at=Subquery(newest))
    return render(request, "targets/list.html", {"targets": targets})


def open_target(request: SignedInRequest, slug: str) -> HttpResponse:
    return redirect("observations:overview", get_target(request, slug).slug)


def detail(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(request, slug)
    context = {
        "target": target,
        "findings": checklist.check(target),
        "connection": Connection.objects.filter(target=target).first(),
        "check": services.latest_connection_check(target),
        "sections": list(checklist.sections(target)),
        "tasks": target.study.tasks,
        "deployments": target.deployments.all()[:20],
    }
    return render(request, "targets/detail.html", context)


@role_required(Role.ADMIN)
@sensitive_post_parameters("repository", "token")
def add(request: SignedInRequest) -> HttpResponse:
    form = NewTargetForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form, request):
            target = services.add_target(request.user, **form.cleaned_data)
            return redirect("targets:detail", target.slug) if target.is_hosted else redirect(target)
    return render(request, "targets/add.html", {"form": form})


@role_required(Role.ADMIN)
@sensitive_post_parameters("repository", "token")
def edit(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(request, slug)
    posted = (request.POST.get(name, "").strip() for name in ("repository", "forge"))
    recognised = services.recognise_forge(*posted, before=target)  # it may ask the network
    with editing(request, target) as target:
        had_token = bool(target.encrypted_token)
        form = TargetForm(request.POST or None, instance=target)
        if form.is_valid():
            with refusals_on(form, request):
                changes = {name: form.cleaned_data[name] for name in form.changed_data}
                services.change_target(request.user, target, recognised=recognised, **changes)
                messages.success(request, "The settings are saved.")
                if had_token and not target.encrypted_token:
                    messages.warning(request, "The token was for another host, so it is removed.")
                return redirect("targets:detail", slug)
    return render(request, "targets/edit.html", {"target": target, "form": form})


@role_required(Role.OPERATOR)
def edit_tasks(request: SignedInRequest, slug: str) -> HttpResponse:
    target = get_target(request, slug)
    with editing(request, target.study) as study:
        present = json.dumps(study.definitions, indent=2, ensure_ascii=False)
        form = TasksForm(request.POST or None, initial={"tasks": present})
        if form.is_valid():
            with refusals_on(form, request):
                services.set_tasks(request.user, target, parse_tasks(form.cleaned_data["tasks"]))
                messages.success(request, "The tasks are saved.")
                return redirect("targets:detail", slug)
    return render(request, "targets/tasks.html", {"target": target, "form": form})


@require_POST
def check_connection(request: SignedInRequest, slug: str) -> HttpResponse:
    services.request_connection_check(request.user, get_target(request, slug))
    return redirect("targets:detail", slug)


@require_POST
def check_production(request: SignedInRequest, slug: str) -> HttpResponse:
    deployment = services.check_production(
        request.user, get_target(request, slug), now=timezone.now()
    )
    messages.success(request, f"Production reports version {deployment}.")
    return redirect("targets:detail", slug)


@role_required(Role.ADMIN)
@sensitive_post_parameters("value")
def edit_variables(request: SignedInRequest, slug: str) -> HttpResponse:
    with editing(request, get_target(request, slug)) as target:
        form = VariableForm(request.POST or None, target)
        if form.is_valid():
            with refusals_on(form, request):
                services.set_variable(request.user, target, **form.cleaned_data)
                return redirect("targets:variables", slug)
    context = {"target": target, "form": form, "variables": target.variables.all()}
    return render(request, "targets/variables.html", context)


@require_POST
def remove_variable(request: SignedInRequest, slug: str, variable_id: str) -> HttpResponse:
    variable = get_object_or_404(get_target(request, slug).variables, public_id=variable_id)
    with editing(request, variable) as variable:
        require_as_shown(request, f"The value of {variable}", variable.encrypted_value)
        services.remove_variable(request.user, variable)
    return redirect("targets:variables", slug)
