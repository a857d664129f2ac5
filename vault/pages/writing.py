from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from darwin_site.access.http import SignedInRequest, role_required
from darwin_site.access.refusals import refusals_on
from darwin_site.access.roles import Role
from darwin_site.errors import Refusal
from vault import access, documents
from vault.pages import differences
from vault.pages.forms import EditForm, NewDocumentForm, RevertForm
from vault.pages.reading import load


@role_required(Role.OPERATOR)
def write(request: SignedInRequest) -> HttpResponse:
    initial = {name: request.GET.get(name) for name in ("domain", "supersedes")}
    granted = access.writable_domains(request.user)
    form = NewDocumentForm(request.POST or None, initial=initial, domains=granted)
    if form.is_valid():
        with refusals_on(form, request):
            document = documents.add_document(request.user, **form.cleaned_data)
            messages.success(request, f"Added {document}.")
            return redirect("vault:documents" if document.confidential else document)
    return render(request, "vault/write.html", {"form": form, "domains": granted})


@role_required(Role.OPERATOR)
@never_cache
def edit(request: SignedInRequest, document_id: str) -> HttpResponse:
    document = load(request, document_id)
    version, older = documents.read_on_page(request.user, document), document.supersedes
    initial = {
        "topic": document.topic,
        "text": version.text,
        "supersedes": older.doc_id if older and not older.deleted_at else "",
        "confidential": document.confidential,
        "base_version": version.number,
    }
    form, changes = EditForm(request.POST or None, initial=initial), None
    if form.is_valid():
        with refusals_on(form, request):
            saved = documents.update_document(
                request.user, document.doc_id, domain=document.domain.slug, **form.cleaned_data
            )
            messages.success(request, f"Saved {saved}.")
            return redirect("vault:documents" if saved.confidential else saved)
        if form.cleaned_data["base_version"] != version.number:
            # Having seen what saving would undo, the writer may save again.
            changes = differences.changes(version.text, form.cleaned_data["text"].replace("\r", ""))
            typed = request.POST.copy()
            typed["base_version"] = str(version.number)
            if document.confidential:
                typed["confidential"] = "on"
            form = EditForm(typed)
    context = {"form": form, "document": document, "version": version, "changes": changes}
    return render(request, "vault/edit.html", context)


@require_POST
def revert(request: SignedInRequest, document_id: str) -> HttpResponse:
    document, form = load(request, document_id), RevertForm(request.POST)
    if not form.is_valid():
        raise Refusal("unknown_version", "Choose a version to go back to.")
    number = form.cleaned_data["version"]
    documents.revert_document(request.user, document.doc_id, number, domain=document.domain.slug)
    messages.success(request, f"{document} has the text of version {number} again.")
    return redirect(document)


@require_POST
def delete(request: SignedInRequest, document_id: str) -> HttpResponse:
    document = load(request, document_id)
    documents.delete_document(request.user, document.doc_id, domain=document.domain.slug)
    messages.success(request, f"Deleted {document}. It can be restored from the deleted documents.")
    return redirect("vault:documents")


@require_POST
def erase(request: SignedInRequest, document_id: str) -> HttpResponse:
    document = load(request, document_id)
    documents.erase_document(request.user, document.doc_id, domain=document.domain.slug)
    messages.success(request, f"Erased {document} and all its versions.")
    return redirect("vault:documents")
