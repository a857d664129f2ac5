from collections.abc import Iterator

from django.urls import reverse

from darwin_site.access.http import SignedInRequest
from darwin_site.access.roles import Role
from darwin_site.registry import Link, Section


def sections(request: SignedInRequest) -> Iterator[Section]:
    if request.user.has_role(Role.VIEWER):
        url = reverse("intake:list")
        link = Link("Interviews", url, "chat", current=request.path.startswith(url))
        yield Section("Intake", [link], order=40)
