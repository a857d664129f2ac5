"""The pages that later apps add to each target, in the order of the loop."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workspace:
    """`url_name` takes the target's `slug`. Every page in its namespace belongs to it."""

    label: str
    url_name: str
    icon: str


registered: list[Workspace] = []
