from collections.abc import Iterator

from django.urls import reverse

from darwin_site.access.http import SignedInRequest
from darwin_site.access.roles import Role
from darwin_site.registry import Link, Section

PAGES = (
    ("Contracts", "harness:contracts", "page"),
    ("Approvals", "harness:approvals", "shield"),
    ("Runs", "harness:runs", "arrow"),
    ("Skills", "harness:skills", "check"),
)


def sections(request: SignedInRequest) -> Iterator[Section]:
    if request.user.has_role(Role.VIEWER):
        links = [
            Link(label, url := reverse(name), icon, current=request.path.startswith(url))
            for label, name, icon in PAGES
        ]
        yield Section("Harness", links, order=50)
