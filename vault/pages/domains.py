from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from darwin_site.access.http import SignedInRequest, role_required
from darwin_site.access.models import User
from darwin_site.access.refusals import refusals_on
from darwin_site.access.roles import Role
from vault import catalogue, domains
from vault.pages.forms import DomainForm, NewDomainForm


@role_required(Role.ADMIN)
def domain_list(request: SignedInRequest) -> HttpResponse:
    form = NewDomainForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form, request):
            domain = domains.add_domain(request.user, **form.cleaned_data)
            messages.success(request, f"Added {domain}. Choose who is granted it.")
            return redirect("vault:domain", domain.slug)
    listed = catalogue.domains(request.user).prefetch_related("grants__user")
    return render(request, "vault/domains.html", {"domains": listed, "form": form})


@role_required(Role.ADMIN)
def domain(request: SignedInRequest, domain_slug: str) -> HttpResponse:
    shown = get_object_or_404(catalogue.domains(request.user), slug=domain_slug)
    members = User.objects.filter(vault_grants__domain=shown)
    initial = {"description": shown.description, "members": list(members)}
    form = DomainForm(request.POST or None, initial=initial)
    if form.is_valid():
        with refusals_on(form, request):
            domains.change_domain(request.user, shown.slug, **form.cleaned_data)
            messages.success(request, f"Saved {shown}.")
            return redirect("vault:domains")
    return render(request, "vault/domain.html", {"domain": shown, "form": form})


@role_required(Role.ADMIN)
@require_POST
def delete_domain(request: SignedInRequest, domain_slug: str) -> HttpResponse:
    domains.delete_domain(request.user, domain_slug)
    messages.success(request, f"Deleted {domain_slug}.")
    return redirect("vault:domains")
