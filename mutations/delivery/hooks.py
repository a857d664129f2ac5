"""What the apps above this one pass down, from their `AppConfig.ready`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mutations.delivery.models import Execution
    from mutations.portfolio.models import Manifest

on_released: list[Callable[["Execution"], None]] = []
"""Called in the transaction in which a change or a rollback becomes `released`."""

suggested_patch: list[Callable[["Manifest"], str]] = []
"""Asked for a patch to fill the form with. An empty answer means none."""
