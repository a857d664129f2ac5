from django.http import HttpRequest
from django.urls import reverse

from darwin_site import registry
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.registry import Link, Section


def sidebar_of(request: HttpRequest) -> list[Section]:
    """Every app's sections for whoever is signed in, from the top."""
    found = [section for provide in registry.navigation for section in provide(request)]
    return sorted(found, key=lambda section: section.order)


def system_links(request: HttpRequest) -> list[Link]:
    """These stand at the sidebar's foot, where a long list of workspaces cannot hide them."""
    pages = [
        (Role.VIEWER, "Jobs", "jobs:list", "clock", "/jobs/"),
        (Role.ADMIN, "Admin", "people:list", "shield", "/admin/"),
    ]
    return [
        Link(label, reverse(name), icon, current=request.path.startswith(area))
        for role, label, name, icon, area in pages
        if isinstance(request.user, User) and request.user.has_role(role)
    ]
