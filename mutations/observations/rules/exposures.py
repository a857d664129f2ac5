"""An exposure: the event which says that somebody was given one variant of a flag.

Natively it has the `eventType` `EXPOSED`, and `properties` with its `flag` and `variant`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from darwin_site.lib.hashing import sha256
from mutations.observations.rules.privacy import MAX_NAME, to_name
from mutations.observations.rules.properties import key_of
from mutations.observations.rules.visits import as_fact

if TYPE_CHECKING:  # NumPy is slow to load, and every event passes through here.
    import numpy as np
    from numpy.typing import NDArray

    from mutations.observations.rules.columns import Coded, Ints, Mask

EXPOSED = "exposed"
CONTROL, CHANGE = "false", "true"
"""The variants of a flag that is off or on, as Darwin's own are."""


def properties_of(flag: str, is_on: bool) -> dict[str, str]:
    return {"flag": flag, "variant": CHANGE if is_on else CONTROL}


def label(given: Any) -> str:
    """Another tool's name or id for a flag or a variant, as it is stored."""
    text = re.sub(r"^(\d+)\.0$", r"\1", as_fact(given).strip())
    if text.lower() in ("", CONTROL, CHANGE):  # A spreadsheet writes TRUE.
        return text.lower()
    name = to_name(text)
    # Tools number their variants, and two long numbers must not become one placeholder.
    is_masked = key_of(name) != key_of(text)
    return f"{name[: MAX_NAME - 5]}-{sha256(text)[:4]}" if is_masked else name


@dataclass(frozen=True)
class Exposed:
    """The people who were given just one of some variants, in the order of their first exposure."""

    variant: "Ints"
    """Its place among them."""
    exposed_ms: "Ints"
    reached_ms: "Ints"
    """When they were first at the task since then, or -1."""
    is_settled: "Mask"
    """They reached it, and their window has passed."""
    completed: "Mask"
    value: "NDArray[np.float64]"
    history: "NDArray[np.float64]"
    """For each, a row of what was known before their exposure."""
    has_had_time: "Mask"
    met_error: "Mask"
    tasks: Mapping[str, tuple["Mask", "Mask"]]
    """For each task, who reached it half an hour ago or more, and who of them has completed it."""
    properties: Mapping[str, "Coded[str]"]
    in_both_arms: int = 0
    """How many others were given several."""

    @property
    def has_reached(self) -> "Mask":
        return self.reached_ms >= 0

    def first(self, size: int) -> "Exposed":
        columns = {name: one[:size] for name, one in vars(self).items() if hasattr(one, "shape")}
        tasks = {name: (one[:size], other[:size]) for name, (one, other) in self.tasks.items()}
        properties = {name: one[:size] for name, one in self.properties.items()}
        return replace(self, **columns, tasks=tasks, properties=properties)
