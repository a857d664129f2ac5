"""All that a mutation can take from one friction's evidence. A person adds what to change."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from darwin_site.lib.wording import count, one_line
from mutations.observations.rules.catalogue import SEGMENT_GAP, is_costly, sentence, who
from mutations.observations.rules.evidence import Evidence, Signal
from mutations.portfolio.rules.prompt import Material
from mutations.portfolio.rules.proposals import MAX_CITATIONS, MAX_SCOPE, WIDESPREAD
from mutations.targets.rules.locator import SourceLocation

FULL_WEIGHT = WIDESPREAD
MAX_CRITERIA = 4
MAX_PLACES = 3
TITLE_LETTERS = 100
POINT_LETTERS = 400
PROSE_LETTERS = 1_500

_ANSWERS = "A click on {target} on {route} does what it suggests, and shows that at once."
_PURPOSE = "It is plain what {target} on {route} does, before anybody clicks it."
_RIGHT_PLACE = "People can tell what {route} holds before they open it, and go on from there."
_NO_ERROR = "Using {route} raises no script error."

DONE_WHEN = {
    "failed_request": "The request {target} on {route} succeeds, or the page says what to do.",
    "error_page": "{route} opens, with no error page.",
    "form_rejected": "The form on {route} says what it needs before it is sent.",
    "slow_response": "{route} answers within 2.5 seconds.",
    "script_error": _NO_ERROR,
    "empty_search": "A search on {route} finds what people look for, or says where to go on.",
    "rage_click": _ANSWERS,
    "dead_click": _ANSWERS,
    "repeated_target": _ANSWERS,
    "disabled_click": "While {target} on {route} is disabled, the page says how to enable it.",
    "error_click": "A click on {target} on {route} works, and no error follows.",
    "false_affordance": "On {route}, {target} does what it seems to, or no longer seems to.",
    "validation_friction": "On {route}, {target} accepts what people enter, or says what it needs.",
    "navigation_loop": _RIGHT_PLACE,
    "browser_back_dependency": _RIGHT_PLACE,
    "search_dependency": "What people search for on {route} can be reached without a search.",
    "hover_hesitation": _PURPOSE,
    "cursor_indecision": _PURPOSE,
    "drag_expectation": "On {route}, {target} can be dragged, or no longer looks as if it could.",
    "touch_conflict": "On {route}, {target} responds to a touch.",
    "zoom_readability": "{route} can be read on a phone without zooming in.",
    SEGMENT_GAP: "People {who} can get past {route} as the others do.",
    "form_abandoned": "The form on {route} is easier to finish.",
    "task_abandonment": "It is plain on {route} how to go on.",
    "excess_path_length": "The task takes fewer steps from {route}.",
}


def weight(signals: Sequence[Signal]) -> int:
    """How well some evidence shows a friction, from 0. More than `FULL_WEIGHT` adds nothing."""
    if any(map(is_costly, signals)):
        return FULL_WEIGHT
    return min(FULL_WEIGHT, max((signal.participants for signal in signals), default=0))


@dataclass(frozen=True)
class FilledIn:
    """`material` is focused on the friction, so its first signal leads."""

    material: Material

    @property
    def signals(self) -> Sequence[Signal]:
        return self.material.evidence.signals[:MAX_CITATIONS]

    @property
    def task(self) -> str | None:
        return next((signal.task for signal in self.signals if signal.task), None)

    @property
    def places(self) -> list[SourceLocation]:
        """Each signal's likeliest. The others are mostly routers and helpers."""
        found = (places[0] for places in self.material.snapshot.places if places)
        return list(dict.fromkeys(found))[:MAX_PLACES]

    @property
    def areas(self) -> list[str]:
        """Those that it seems to be in. With no sign of which, it may be in any."""
        mutable = self.material.contract.application.mutable_areas
        return (self._named_among(mutable) or mutable)[:MAX_SCOPE]

    @property
    def protected_area(self) -> str | None:
        """One that its route names. A change there would be turned down."""
        protected = self.material.contract.application.protected_areas
        return next(iter(areas_named(protected, [self.signals[0].route])), None)

    def fields(self) -> dict[str, Any]:
        """By the names of a `Draft`'s, with a list of points as lines."""
        lead = self.signals[0]
        hope = f"complete {self.task}" if self.task else "get on with what they came for"
        finding = one_line(sentence(lead, self.material.labels.get(lead.id)), PROSE_LETTERS - 200)
        return {
            "evidence_ids": [signal.id for signal in self.signals],
            "hypothesis": f"{finding} Without it, more of them should {hope}.",
            "areas": self.areas,
            "task": self.task,
            "tradeoffs": "None were weighed beforehand. The review and the outcome must show them.",
            "acceptance_criteria": _lines(self._criteria()),
            "validation_plan": _lines(_measures(lead, self.task, self.material.evidence)),
        }

    def _named_among(self, areas: Sequence[str]) -> list[str]:
        lead = self.signals[0]
        clues = [*(place.path for place in self.places[:1]), lead.route, lead.control or ""]
        return next(filter(None, (areas_named(areas, [clue]) for clue in clues)), [])

    def _criteria(self) -> list[str]:
        causes = [signal for signal in self.signals if not signal.symptom] or self.signals
        points = [done_when(one, self.material.labels.get(one.id)) for one in causes]
        intact = [f"{self.task} can still be completed."] if self.task else []
        return [*list(dict.fromkeys(points))[:MAX_CRITERIA], *intact]


def done_when(signal: Signal, label: str | None) -> str:
    name = label or signal.target
    return DONE_WHEN[signal.rule].format(
        target=f"“{name}”" if name else "the page",
        route=signal.route,
        who=who(signal.segment or {}),
    )


def areas_named(areas: Sequence[str], clues: Iterable[str]) -> list[str]:
    """Those with the most words, of all whose every word is in the clues."""
    words = {word for clue in clues for word in _words(clue)}
    named = {area: len(own) for area in areas if (own := _words(area)) and own <= words}
    return [area for area, size in named.items() if size == max(named.values())]


def title_of(change: str) -> str:
    """Its first sentence, as a commit's subject."""
    first = re.split(r"(?<=[.!?])\s+(?=[A-Z])|\n", change.strip())[0]
    return one_line(first.rstrip(". \r") or change, TITLE_LETTERS)


def _measures(lead: Signal, task: str | None, evidence: Evidence) -> list[str]:
    met = count(lead.participants, "person", "people")
    points = [f"Fewer should meet it: {met} of {evidence.participants:,} did."]
    summary = next((each for each in evidence.tasks if each.id == task), None)
    if summary and summary.completion is not None:
        points.insert(0, f"Completion of {task} should rise from {summary.completion:.0%}.")
    return points


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced)}


def _lines(points: Iterable[str]) -> str:
    return "\n".join(one_line(point, POINT_LETTERS) for point in points)
