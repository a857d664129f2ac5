from collections.abc import Iterator

from django.urls import reverse

from darwin_site.access.http import SignedInRequest
from darwin_site.access.roles import Role
from darwin_site.registry import Link, Section
from mutations.targets import workspaces
from mutations.targets.models import Target


def sections(request: SignedInRequest) -> Iterator[Section]:
    if not request.user.has_role(Role.VIEWER):
        return
    match = request.resolver_match
    slug = match.kwargs.get("slug") if match else None
    namespace = match.namespace if match else ""
    everything = Link(
        "All targets", reverse("targets:list"), "grid", namespace == "targets" and not slug
    )
    yield Section("", [everything], order=0)

    candidates = list((Target.objects.filter(slug=slug) if slug else Target.objects.all())[:2])
    if len(candidates) == 1:
        target = candidates[0]
        pages = [*workspaces.registered, workspaces.Workspace("Setup", "targets:detail", "sliders")]
        links = [
            Link(
                page.label,
                reverse(page.url_name, args=[target.slug]),
                page.icon,
                current=bool(slug) and page.owns(namespace),
            )
            for page in pages
        ]
        yield Section(target.name, links, order=10)
