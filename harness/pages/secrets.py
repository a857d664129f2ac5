from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from darwin_site.access.http import SignedInRequest, role_required
from darwin_site.access.refusals import refusals_on
from darwin_site.access.roles import Role
from darwin_site.responses import page_of
from harness.models import Secret
from harness.pages.contracts import get_contract
from harness.pages.forms import SecretForm
from harness.services import credentials


@sensitive_post_parameters("value")
@role_required(Role.OPERATOR)
def secret_list(request: SignedInRequest) -> HttpResponse:
    form = SecretForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form, request):
            _store(request, **form.cleaned_data)
            return redirect("harness:secrets")
    page = page_of(request, Secret.objects.select_related("set_by"))
    return render(request, "harness/secrets.html", {"page": page, "form": form})


@require_POST
@sensitive_post_parameters("value")
@role_required(Role.OPERATOR)
def store_for_contract(request: SignedInRequest, contract_id: str) -> HttpResponse:
    contract = get_contract(contract_id)
    _store(request, request.POST.get("name", ""), request.POST.get("value", ""))
    return redirect(contract)


@require_POST
@role_required(Role.OPERATOR)
def delete(request: SignedInRequest, secret_id: str) -> HttpResponse:
    secret = get_object_or_404(Secret, public_id=secret_id)
    credentials.delete_secret(request.user, secret)
    messages.success(request, f"{secret} is deleted.")
    return redirect("harness:secrets")


def _store(request: SignedInRequest, name: str, value: str) -> None:
    secret = credentials.set_secret(request.user, name, value)
    messages.success(request, f"{secret} is stored.")
