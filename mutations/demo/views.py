from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from darwin_site.access.http import SignedInRequest
from mutations.demo import example
from mutations.targets.views import get_target


@require_POST
def use_example(request: SignedInRequest, slug: str, pack_id: str) -> HttpResponse:
    pack = get_object_or_404(get_target(slug).packs, public_id=pack_id)
    return redirect(example.propose(request.user, pack))
