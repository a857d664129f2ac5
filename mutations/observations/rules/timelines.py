"""A journey in plain words: as a line in a list, and as a short story."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from darwin_site.lib.wording import count
from mutations.observations.rules.attempts import Matcher
from mutations.observations.rules.catalogue import RULES
from mutations.observations.rules.detectors import findings
from mutations.observations.rules.events import IDENTIFIED, TASK_EVENTS, Event, from_ms
from mutations.observations.rules.exposures import EXPOSED
from mutations.observations.rules.faults import fault
from mutations.observations.rules.findings import VITALS, Finding, known
from mutations.observations.rules.routes import Folding
from mutations.observations.rules.troubles import SLOW_MS, error_facts, request_facts
from mutations.targets.rules.study import StudyTask

PAUSE_MS = 60_000
"""A longer silence is told."""

_TONES = {
    "success": "good",
    "failed": "bad",
    "abandoned": "warn",
    "open": "info",
    "finished later": "info",
    "unknown": "neutral",
}
_WORDS = {
    "session_started": "Arrived",
    "session_ended": "Left",
    "page_view": "Opened",
    IDENTIFIED: "Was identified",
    EXPOSED: "Was given a variant",
    "route_changed": "Went to",
    "browser_navigation": "Used the browser's history",
    "element_clicked": "Clicked",
    "interaction_signal": "Struggled with",
    "hover_ended": "Hovered over",
    "drag_attempted": "Dragged",
    "touch_cancelled": "Lost a touch on",
    "viewport_zoom_changed": "Zoomed",
    "data_submitted": "Submitted or saved",
    "form_edited": "Filled in",
    "form_rejected": "Got errors back from the form",
    "submit_reversed": "Came back after submitting",
    "request_failed": "A request failed",
    "script_error": "A script failed",
    "wait_ended": "Waited",
    VITALS: "The page was measured",
    "validation_error": "Met a validation error at",
    "search_performed": "Searched",
    "custom": "Triggered",
    "task_started": "Began",
    "task_completed": "Completed",
    "task_failed": "Did not finish",
}
_TASK_TONES = {"task_started": "info", "task_completed": "good", "task_failed": "bad"}
_ARRIVALS = ("page_view", "route_changed")
_FAILURES = ("request_failed", "script_error", "form_rejected", "submit_reversed")
_ASIDES = ("hover_ended", VITALS, IDENTIFIED, EXPOSED, "session_started", "session_ended")
"""Told only if they show a friction."""
_AT_A_FIELD = ("form_edited", "validation_error")
_PRESSES = ("element_clicked", "data_submitted")
_BEGUN_BY_A_CLICK = ("form_edited", "data_submitted")
_OF_A_CLICK = (
    "rage_click",
    "dead_click",
    "error_click",
    "false_affordance",
    "unexpected_double_click",
)
_ONLY_CANDIDATES = ("validation_friction", "search_dependency")
"""One validation error or search is not yet a friction, and its words already say it."""


@dataclass(slots=True)
class TimelineStep:
    kind: str
    words: str
    subject: str
    control: str
    """Set when the subject is a control, which may have a label."""
    route: str
    detail: str
    frictions: list[str]
    tone: str
    at_ms: int = field(compare=False)
    """Since the session began."""
    times: int = field(default=1, compare=False)
    pause: str = field(default="", compare=False)
    """How long nothing happened before it, if that was long."""
    fields: frozenset[str] = field(default=frozenset(), compare=False)
    """Those of a run that was filled in."""

    @property
    def clock(self) -> str:
        return _clock(self.at_ms)

    @property
    def is_a_plain_click(self) -> bool:
        return self.kind == "element_clicked" and self.times == 1 and not self.frictions

    @property
    def stands_out(self) -> bool:
        return self.tone == "bad" or (self.kind == "wait_ended" and self.tone == "warn")


@dataclass(frozen=True)
class JourneyStory:
    steps: list[TimelineStep]
    last: TimelineStep | None
    """The last thing that the person did or met, if they have left."""
    failures: int
    waited_ms: int

    @property
    def waited(self) -> str:
        return _duration(self.waited_ms) if self.waited_ms else ""


@dataclass(frozen=True)
class JourneyLine:
    """A line in a list of journeys."""

    id: str
    participant: str
    viewport: str
    started_at: datetime
    duration_ms: int
    events: int
    is_open: bool
    standings: list[tuple[str, str]]
    """Each attempt's task, and how it stands."""

    @property
    def outcomes(self) -> list[tuple[str, str, str]]:
        return [(task, standing, _TONES[standing]) for task, standing in self.standings]

    @property
    def length(self) -> str:
        return _clock(self.duration_ms)


def uncounted(journey: str, events: list[Event]) -> JourneyLine:
    """A session that no summary has yet, so that its attempts are still unknown."""
    first, last = events[0], events[-1]
    facts = first.viewport, from_ms(first.at), last.at - first.at, len(events)
    return JourneyLine(journey, last.participant, *facts, is_open=False, standings=[])


def story(
    events: list[Event],
    tasks: Sequence[StudyTask],
    fold: Folding,
    *,
    has_left: bool,
    whole: bool = False,
) -> JourneyStory:
    """`events` are one session's, in order. Told `whole`, each of them is a step."""
    found = findings(events, Matcher(tasks).is_goal)
    steps: list[TimelineStep] = []
    last, failures, busy_until = None, 0, events[0].at
    for position, event in enumerate(events):
        shown = [
            one
            for one in found.get(position, [])
            if has_left or "pending" not in json.loads(one.facts or "{}")
        ]
        step = _step(event, events[0].at, shown, fold)
        is_aside = event.type in _ASIDES or (event.type == "request_failed" and not event.control)
        waited = event.details["durationMs"] if event.type == "wait_ended" else 0
        silence, busy_until = event.at - waited - busy_until, max(busy_until, event.at)
        if is_aside and not (whole or step.frictions):
            # A silence that ends in a hover is told with the next step.
            busy_until -= silence if silence >= PAUSE_MS else 0
            continue
        step.pause = _duration(silence) if silence >= PAUSE_MS else ""
        failures += step.tone == "bad" and event.type not in TASK_EVENTS
        if whole:
            steps.append(step)
        elif event.details.get("signal") in _OF_A_CLICK and _mark_the_click(steps, step):
            continue
        else:
            step = _tell(steps, step)
        if event.type not in (*_ASIDES, "task_failed"):
            last = step
    waits = (event.details["durationMs"] for event in events if event.type == "wait_ended")
    return JourneyStory(steps, last if has_left else None, failures, sum(waits))


def _tell(steps: list[TimelineStep], step: TimelineStep) -> TimelineStep:
    """Add the step, or fold it into those before. Gives the one that now tells it."""
    before = steps[-1] if steps and not step.pause and steps[-1].route == step.route else None
    if before and step.control and before.control == step.control:
        if before.is_a_plain_click and step.kind in _BEGUN_BY_A_CLICK:
            steps.pop()
            return _tell(steps, replace(step, at_ms=before.at_ms, pause=before.pause))
        if before.kind == "form_edited" and step.is_a_plain_click:
            return before
    if before and before.kind == step.kind == "form_edited" and not before.frictions:
        fields = before.fields | step.fields
        words = f"Filled in {len(fields)} fields, the last" if len(fields) > 1 else step.words
        steps[-1] = replace(
            step, words=words, fields=fields, at_ms=before.at_ms, pause=before.pause
        )
    elif before and before == step:
        before.times += 1
    else:
        steps.append(step)
    return steps[-1]


def _mark_the_click(steps: Sequence[TimelineStep], verdict: TimelineStep) -> bool:
    """The tracker judges a click a moment after it. False if that click is not the last one."""
    click = next((one for one in reversed(steps) if one.kind in _PRESSES), None)
    if not click or (click.route, click.control) != (verdict.route, verdict.control):
        return False
    click.frictions = list(dict.fromkeys([*click.frictions, *verdict.frictions]))
    click.tone = verdict.tone if verdict.frictions else click.tone
    click.detail = click.detail or (verdict.detail if click is steps[-1] else "")
    return True


def _step(event: Event, start: int, found: Sequence[Finding], fold: Folding) -> TimelineStep:
    kind, details, route = event.type, event.details, fold(event.route)
    titles = (RULES[one.rule].title for one in found if one.rule not in _ONLY_CANDIDATES)
    frictions, words, control = list(dict.fromkeys(titles)), _WORDS[kind], _control(event)
    if kind == "wait_ended":
        words += f" {_duration(details['durationMs'])}"
    elif kind == "browser_navigation" and details["direction"] in ("back", "forward"):
        words = f"Pressed {details['direction'].title()}"
    if control and kind in ("request_failed", "script_error", "wait_ended"):
        words += " after"
    elif kind == "data_submitted" and control not in ("", details.get("formId")):
        words += " with"
    subject = event.task if kind in TASK_EVENTS else details.get("name", "")
    # Many a request is meant to fail, so the rules decide. A page's own error speaks for itself.
    failed = (kind in _FAILURES and frictions) or (kind == "page_view" and details.get("status"))
    is_slow = kind == "wait_ended" and details["durationMs"] >= SLOW_MS
    is_hitch = found or is_slow or kind in ("form_rejected", "script_error")
    return TimelineStep(
        kind=kind,
        words=words,
        subject=route if kind in _ARRIVALS else subject,
        control=control,
        route=route,
        detail=_detail(event, fold),
        frictions=frictions,
        tone=_TASK_TONES.get(kind, "bad" if failed else "warn" if is_hitch else "neutral"),
        at_ms=event.at - start,
        fields=frozenset([control] if kind == "form_edited" else []),
    )


def _control(event: Event) -> str:
    details = event.details
    if event.type in (*_ARRIVALS, *TASK_EVENTS, "custom"):
        return ""
    if event.type in _AT_A_FIELD:
        return str(details.get("fieldId") or event.control or details.get("formId", ""))
    if event.type == "data_submitted" and event.control:
        return event.control
    return str(details.get("formId") or event.control)


def _detail(event: Event, fold: Folding) -> str:
    """What was asked for, or what went wrong, in the words that a friction has for it."""
    details = fold.details(event.details, event.route)
    if "resultCount" in details:
        return count(details["resultCount"], "result")
    facts = {**request_facts(details), **error_facts(details)}
    facts |= {"fields": details.get("fieldIds"), "validation": details.get("errorCode")}
    if event.type == "wait_ended":
        awaited = "load" if details["awaited"] == "page" else ""
        return "for " + fault("slow_response", json.loads(known(**facts, awaited=awaited) or "{}"))
    rule = "" if event.type == "page_view" else "failed_request"
    return fault(rule, json.loads(known(**facts) or "{}"))


def _duration(milliseconds: int) -> str:
    if milliseconds < 60_000:
        return f"{milliseconds / 1_000:.1f} s"
    return count(round(milliseconds / 60_000), "minute")


def _clock(milliseconds: int) -> str:
    minutes, seconds = divmod(max(0, milliseconds) // 1_000, 60)
    return f"{minutes}:{seconds:02}"
