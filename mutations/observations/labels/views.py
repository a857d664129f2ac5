from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from darwin_site.access.http import SignedInRequest
from mutations.targets.models import Target


def control_list(request: SignedInRequest, slug: str) -> HttpResponse:
    return render(request, "labels/list.html", {"target": get_object_or_404(Target, slug=slug)})
