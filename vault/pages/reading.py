from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from darwin_site.access.http import SignedInRequest
from vault import access, documents


def document(request: SignedInRequest, document_id: str) -> HttpResponse:
    found = get_object_or_404(access.documents(request.user), public_id=document_id)
    version = documents.read_on_page(request.user, found)
    return render(request, "vault/document.html", {"document": found, "version": version})
