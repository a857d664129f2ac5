"""What apps add to the site. Each registers its parts in `AppConfig.ready`.

Parts are named by dotted path, so that a process imports only those that it uses.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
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
