"""What the apps above this one pass down, from their `AppConfig.ready`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mutations.targets.models import Target

deletion_blockers: list[Callable[["Target"], str]] = []
"""Asked why a target cannot be deleted now. An empty answer means that it can."""
