"""What apps add to the site. Each registers its parts in `AppConfig.ready`.

Parts are named by dotted path, so that a process imports only those that it uses.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from django.utils.module_loading import import_string


class Hook:
    """Functions that higher apps pass down to a lower one. Iterating imports them."""

    def __init__(self) -> None:
        self.paths: list[str] = []

    def add(self, path: str) -> None:
        self.paths.append(path)

    def __iter__(self) -> Iterator[Callable[..., Any]]:
        return map(import_string, self.paths)


routes: list[str] = []
"""URL modules, included at the root."""

api_routers: list[str] = []
"""django-ninja routers, mounted under /api/."""

mcp_tools = Hook()
"""Functions that list `darwin_site.mcp.tools.Tool`s."""

navigation = Hook()
"""Functions from a request to the sidebar's `Section`s."""

health_checks = Hook()
"""Functions that yield `Finding`s for `darwin doctor`."""

home_items = Hook()
"""Functions from a viewer, or anybody above, to the `Item`s of their home page."""

HOME_ROWS = 8
"""How many items one part of the home page shows, so no query for it needs more rows."""

HOME_RECENT = timedelta(days=30)
"""How long the home page offers something that nobody is bound to take up."""

jobs_with_own_items: list[str] = []
"""Prefixes of the jobs whose app shows their work on the home page itself."""


@dataclass(frozen=True)
class Link:
    label: str
    url: str
    icon: str
    current: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    links: list[Link]
    order: int = 0


@dataclass(frozen=True)
class Finding:
    """`missing` limits what Darwin can do; `broken` stops it from working."""

    part: str
    status: Literal["ok", "missing", "broken"]
    detail: str
    fix: str = ""


@dataclass(frozen=True)
class Item:
    """One line of the home page.

    It is `waiting` only for somebody whose role can act on it. A `start` is a first step that an
    installation has yet to take. `place` names the target or workspace, and `tone` is the badge's.
    """

    part: Literal["start", "waiting", "running", "regressed", "achieved"]
    title: str
    url: str
    place: str = ""
    detail: str = ""
    at: datetime | None = None
    badge: str = ""
    tone: str = "neutral"
