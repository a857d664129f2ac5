"""The pages that later apps add to each target, in the order of the loop."""

from dataclasses import dataclass

from darwin_site.registry import Hook


@dataclass(frozen=True)
class Workspace:
    """`url_name` takes the target's `slug`. It owns the pages of that namespace, and `also`'s."""

    label: str
    url_name: str
    icon: str
    also: tuple[str, ...] = ()

    def owns(self, namespace: str) -> bool:
        return namespace in (self.url_name.partition(":")[0], *self.also)


registered: list[Workspace] = []

banners = Hook()
"""Functions from a request and its target (None for all) to what stands above the page."""
