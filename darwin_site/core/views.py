"""The home page: every app's items, sorted into its parts."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.http import HttpResponse
from django.shortcuts import redirect, render

from darwin_site import status
from darwin_site.access.http import SignedInRequest, role_required
from darwin_site.access.roles import Role
from darwin_site.core.reports import HOME_ROWS, HomeItem
from darwin_site.navigation import Menu


@dataclass(frozen=True)
class HomePart:
    """Newest first. Each app gives only its newest, so `older` is no full count."""

    items: list[HomeItem]
    older: list[HomeItem]

    @classmethod
    def of(cls, items: Iterable[HomeItem]) -> "HomePart":
        ordered = sorted(items, key=lambda item: -item.at.timestamp() if item.at else 0)
        return cls(ordered[:HOME_ROWS], ordered[HOME_ROWS:])


@role_required(Role.GUEST)
def home(request: SignedInRequest) -> HttpResponse:
    if not request.user.has_role(Role.VIEWER):  # a guest starts at the top of their own sidebar
        return redirect(next((link.url for link in Menu(request).systems()), "access:account"))
    items = status.home_items(request.user)
    parts = {
        name: HomePart.of(item for item in items if item.part == name)
        for name in ("start", "regressed", "waiting", "running", "achieved")
    }
    is_new = bool(items) and all(item.part == "start" for item in items)
    return render(request, "home/home.html", {**parts, "is_new": is_new})
