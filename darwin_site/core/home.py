"""The home page: every app's items, sorted into its parts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from darwin_site import registry
from darwin_site.access.http import SignedInRequest, role_required
from darwin_site.access.roles import Role
from darwin_site.core.navigation import sidebar_of
from darwin_site.registry import HOME_ROWS, Item, Link, Section


@dataclass(frozen=True)
class Part:
    """Newest first. Each app gives only its newest, so `older` is no full count."""

    items: list[Item]
    older: list[Item]

    @classmethod
    def of(cls, items: Iterable[Item]) -> "Part":
        ordered = sorted(items, key=lambda item: -item.at.timestamp() if item.at else 0)
        return cls(ordered[:HOME_ROWS], ordered[HOME_ROWS:])


@role_required(Role.GUEST)
def home(request: SignedInRequest) -> HttpResponse:
    if not request.user.has_role(Role.VIEWER):  # a guest starts at the top of their own sidebar
        pages = (link.url for section in sidebar_of(request) for link in section.links)
        return redirect(next(pages, "access:account"))
    items = [item for provide in registry.home_items for item in provide(request.user)]
    parts = {
        name: Part.of(item for item in items if item.part == name)
        for name in ("start", "regressed", "waiting", "running", "achieved")
    }
    is_new = bool(items) and all(item.part == "start" for item in items)
    return render(request, "home/home.html", {**parts, "is_new": is_new})


def sections(request: SignedInRequest) -> Iterator[Section]:
    if request.user.has_role(Role.VIEWER):
        yield Section("", [Link("Home", "/", "home", current=request.path == "/")], order=-1)


urlpatterns = [path("", home, name="home")]
