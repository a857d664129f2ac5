"""What apps add to the site. Each registers its parts in `AppConfig.ready`.

Parts are named by dotted path, so that a process imports only those that it uses.
"""

from dataclasses import dataclass
from typing import Literal

routes: list[str] = []
"""URL modules, included at the root."""

api_routers: list[str] = []
"""django-ninja routers, mounted under /api/."""

navigation: list[str] = []
"""Functions from a request to the sidebar's `Section`s."""

health_checks: list[str] = []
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
