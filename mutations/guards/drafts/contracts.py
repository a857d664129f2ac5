"""A walk as a contract with gaps, which only a person can fill. Pure rules."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urljoin

from harness.contract.parts import MAX_STEPS, Budget
from mutations.guards.drafts.controls import Control
from mutations.guards.drafts.walks import Click, Walk
from mutations.observations.labels.naming import can_be_opened

SPARE_STEPS = 4


def draft(
    walk: Walk, controls: Mapping[Click, Control], *, target: str, task: str, site: str
) -> dict[str, Any]:
    """What people typed was never recorded, so every input is left blank."""
    inputs: dict[str, Any] = {}
    steps = []
    for click in walk.clicks[:MAX_STEPS]:
        control = controls[click]
        step = {"action_kind": control.kind, "name": control.name or click.control}
        if control.kind in ("fill", "select"):
            step["test_data_symbolic_ref"] = name = _input_name(control.name, inputs)
            inputs[name] = {"secret": name.upper()} if control.is_secret else ""
        steps.append(step)
    start = urljoin(site, "/" + walk.start.lstrip("/")) if can_be_opened(walk.start) else site
    arrival = [{"kind": "url_matches", "value": address_pattern(walk.end)}]
    return {
        "id": re.sub(r"[^A-Za-z0-9_.-]+", "-", f"{target}-{task}")[:80],
        "goal": re.sub(r"[\W_]+", " ", task).strip().capitalize() + ".",
        "metadata": {"target": target, "task": task, "drafted_from": "journeys"},
        "preconditions": [{"kind": "start_url", "value": start}] if site else [],
        "inputs": inputs,
        "steps": steps,
        "postconditions": arrival if walk.end != walk.start else [],
        "budget": {"max_steps": min(max(Budget().max_steps, len(steps) + SPARE_STEPS), MAX_STEPS)},
    }


def address_pattern(route: str) -> str:
    """Matches the addresses that the tracker reports as `route`, on any host."""
    parts = ("[^/?#]+" if part.startswith(":") else re.escape(part) for part in route.split("/"))
    return "^https?://[^/]+" + "/".join(parts).rstrip("/") + "/?([?#].*)?$"


def _input_name(wording: str, taken: Mapping[str, Any]) -> str:
    stem = "_".join(re.findall(r"[a-z][a-z0-9]*", wording.lower()))[:40] or "value"
    names = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)
