"""The vault's part of the Admin workspace: who has which domains."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.views.decorators.http import require_POST

from darwin_site.access.http import SignedInRequest, role_required
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.errors import Refusal
from darwin_site.responses import page_of
from vault import domains
from vault.models import Domain


class GrantsForm(forms.Form):
    domains = forms.ModelMultipleChoiceField(
        Domain.objects.all(),
        label="Granted domains",
        to_field_name="slug",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Admins have every domain without a grant.",
    )


@role_required(Role.ADMIN)
def grant_list(request: SignedInRequest) -> HttpResponse:
    people = User.objects.filter(is_active=True).prefetch_related("groups", "vault_grants__domain")
    context = {
        "page": page_of(request, people),
        "has_domains": Domain.objects.exists(),
    }
    return render(request, "vault/grants.html", context)


@role_required(Role.ADMIN)
@require_POST
def set_grants(request: SignedInRequest, user_id: str) -> HttpResponse:
    person, form = get_object_or_404(User, public_id=user_id), GrantsForm(request.POST)
    if not form.is_valid():
        raise Refusal("unknown_domain", "One of those domains is gone. Choose again.")
    domains.set_grants(request.user, person, form.cleaned_data["domains"])
    messages.success(request, f"Saved the domains of {person}.")
    return redirect(person)


def panel(request: SignedInRequest, person: User) -> str:
    form = GrantsForm(initial={"domains": list(Domain.objects.filter(grants__user=person))})
    context = {"person": person, "form": form, "has_domains": Domain.objects.exists()}
    return render_to_string("vault/_grants.html", context, request)
