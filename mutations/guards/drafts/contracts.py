"""A walk as a contract with gaps, which only a person can fill. Pure rules."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urljoin

from harness.contract.parts import MAX_STEPS, Budget
from mutations.guards.drafts.controls import Control
from mutations.guards.drafts.walks import Click, Walk
from mutations.observations.labels.naming import can_be_opened
from mutations.observations.routes import route_matches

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
    arrival = [{"kind": "url_matches", "value": arrival_pattern(walk)}]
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


def arrival_pattern(walk: Walk) -> str:
    """Matches the walk's last page on any host, and no page before it.

    Without that, /orders/:id would be met by a form at /orders/new that was never sent.
    """
    passed = {walk.start, *(click.route for click in walk.clicks)} - {walk.end}
    alike = sorted(route for route in passed if route_matches(walk.end, route))
    others = "".join(f"(?!{_address(route)})" for route in alike if can_be_opened(route))
    return f"^https?://[^/]+{others}{_address(walk.end)}"


def _address(route: str) -> str:
    parts = ("[^/?#]+" if part.startswith(":") else re.escape(part) for part in route.split("/"))
    return "/".join(parts).rstrip("/") + "/?([?#].*)?$"


def _input_name(wording: str, taken: Mapping[str, Any]) -> str:
    stem = "_".join(re.findall(r"[a-z][a-z0-9]*", wording.lower()))[:40] or "value"
    names = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)
