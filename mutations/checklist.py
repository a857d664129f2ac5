"""All that a target's Setup page checks and shows, from every app of the loop."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from darwin_site.access.actors import System
from darwin_site.core.reports import Diagnosis
from darwin_site.errors import Refusal
from darwin_site.lib.addresses import is_reachable_by_visitors
from mutations.delivery import status as delivery
from mutations.delivery.actions import checks as actions
from mutations.observations import status as observations
from mutations.rehearsals import services as rehearsing
from mutations.rehearsals import status as rehearsals
from mutations.targets import status as targets
from mutations.targets.models import RunsOn, Target

FORGE_CHECKS: list[Callable[[Target], Iterable[Diagnosis]]] = [
    delivery.check_forge_access,
    actions.check_with_github,
]


def check(target: Target) -> list[Diagnosis]:
    """These run whenever the page is opened, so none may use the network."""
    return [
        *check_repository(target),
        targets.check_deployment(target),
        targets.check_tasks(target),
        *observations.check_telemetry(target),
        *delivery.check_sandbox(target),
        *delivery.check_previews(target),
        *delivery.check_coding_agent(target),
        *actions.check_setup(target),
    ]


def check_repository(target: Target) -> list[Diagnosis]:
    """A contract that can be read is not yet ready. It must also have passed a test."""
    return targets.check_repository(target, judge=rehearsals.check_contract)


def test_setup(target: Target, tell: Callable[[str], None]) -> dict[str, Any]:
    """For the command line: start a test, `tell` its progress, and give its report."""
    return rehearsing.start_and_follow(System.COMMAND_LINE, target, tell).as_json()


def check_forge(target: Target) -> Iterator[Diagnosis]:
    """These ask a hosted target's forge, so a job runs them and stores what they find."""
    for ask in FORGE_CHECKS:
        try:
            yield from ask(target)
        except Refusal as refusal:
            yield Diagnosis("Forge", "broken", refusal.message)


def sections(target: Target) -> Iterator[str]:
    """The templates that end the page."""
    if target.measures_by_period:
        yield "observations/_cycles.html"
    if target.is_hosted:
        yield "delivery/_bypass.html"
    if target.runs_on == RunsOn.ACTIONS:
        yield "actions/_setup.html" if is_reachable_by_visitors() else "actions/_unreachable.html"
    yield "observations/_replay_tool.html"
    yield "notices/_setup.html"
    yield "memory/_setup.html"
