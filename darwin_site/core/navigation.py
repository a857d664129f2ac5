from collections.abc import Iterator

from django.http import HttpRequest
from django.urls import reverse

from darwin_site import registry
from darwin_site.access.http import SignedInRequest
from darwin_site.access.roles import Role
from darwin_site.registry import Link, Section


def sidebar_of(request: HttpRequest) -> list[Section]:
    """Every app's sections for whoever is signed in, from the top."""
    found = [section for provide in registry.navigation for section in provide(request)]
    return sorted(found, key=lambda section: section.order)


def sections(request: SignedInRequest) -> Iterator[Section]:
    pages = [
        (Role.VIEWER, "Jobs", "jobs:list", "clock", "/jobs/"),
        (Role.ADMIN, "Admin", "people:list", "shield", "/admin/"),
    ]
    links = [
        Link(label, reverse(name), icon, current=request.path.startswith(area))
        for role, label, name, icon, area in pages
        if request.user.has_role(role)
    ]
    if links:
        yield Section("System", links, order=100)
