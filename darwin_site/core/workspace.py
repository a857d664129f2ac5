"""The tabs of the Admin workspace. An app adds its own in `AppConfig.ready`.

Its page extends `admin/workspace.html`.
"""

from dataclasses import dataclass

from django.urls import reverse

from darwin_site.registry import Link


@dataclass(frozen=True)
class Tab:
    """It owns every address that starts with its own, unless a longer one does."""

    label: str
    url_name: str
    order: int


tabs: list[Tab] = []


def links(path: str) -> list[Link]:
    urls = {tab: reverse(tab.url_name) for tab in sorted(tabs, key=lambda tab: tab.order)}
    here = max(filter(path.startswith, urls.values()), key=len, default=None)
    return [Link(tab.label, url, "", current=url == here) for tab, url in urls.items()]
