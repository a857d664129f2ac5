from collections.abc import Iterator

from django.urls import reverse

from darwin_site.access.http import SignedInRequest
from darwin_site.access.roles import Role
from darwin_site.registry import Link, Section

PAGES = (
    ("Tasks", "tasks", "spark", ("new_task", "task", "edit_task", "requests", "request")),
    ("Journeys", "journeys", "branch", ("new_journey", "journey", "edit_journey", "story")),
    ("Disagreements", "disagreements", "chat", ()),
)


def sections(request: SignedInRequest) -> Iterator[Section]:
    if request.user.has_role(Role.VIEWER):
        match = request.resolver_match
        here = match.url_name if match and match.app_name == "learning" else ""
        links = [
            Link(label, reverse(f"learning:{name}"), icon, current=here in {name, *beneath})
            for label, name, icon, beneath in PAGES
        ]
        yield Section("Learning", links, order=55)
