"""An exposure: the event which says that somebody was given one variant of a flag.

Natively it has the `eventType` `EXPOSED`, and `properties` with its `flag` and `variant`.
"""

from typing import Any

from darwin_site.lib.hashing import sha256
from mutations.observations.rules.privacy import MAX_NAME, to_name
from mutations.observations.rules.visits import as_fact

EXPOSED = "exposed"
CONTROL, CHANGE = "false", "true"
"""The variants of a flag that is off or on, as Darwin's own are."""


def properties_of(flag: str, is_on: bool) -> dict[str, str]:
    return {"flag": flag, "variant": CHANGE if is_on else CONTROL}


def label(given: Any) -> str:
    """Another tool's name or id for a flag or a variant, as it is stored."""
    text = as_fact(given).strip().removesuffix(".0")
    if text.lower() in ("", CONTROL, CHANGE):  # A spreadsheet writes TRUE.
        return text.lower()
    name = to_name(text)
    # Tools number their variants, and two long numbers must not become one placeholder.
    is_masked = name.count(":") > text.count(":") or text.isdecimal() > name.isdecimal()
    return f"{name[: MAX_NAME - 5]}-{sha256(text)[:4]}" if is_masked else name
