"""The catalogue of signal rules, and how each one reads in plain words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import floor

from darwin_site.lib.hashing import digest
from darwin_site.lib.wording import count
from mutations.observations.rules.evidence import OF_NO_CONTROL, HitMost, Signal
from mutations.observations.rules.faults import summary_of


@dataclass(frozen=True)
class Rule:
    title: str
    behaviour: str
    """Completes "People ..."."""
    fires_on: str
    symptom: bool = False
    version: int = 1


SEGMENT_GAP = "segment_gap"

RULES = {
    "failed_request": Rule(
        "Failed request",
        "meet a failed request on {route}",
        "A request that gets no answer, times out, or answers 4xx or 5xx, unless that is routine, "
        "as in a check for a login.",
    ),
    "error_page": Rule(
        "Error page",
        "meet an error page at {route}",
        "A page that answers 4xx or 5xx, or a submit after which the person is next seen coming "
        "Back.",
    ),
    "form_rejected": Rule(
        "Rejected form",
        "submit a form on {route}, and it comes back with errors",
        "A submitted form that comes back with errors.",
    ),
    "slow_response": Rule(
        "Slow response",
        "are kept waiting on {route}",
        "A click, a submit or a page load that takes 2.5 seconds or more.",
    ),
    "script_error": Rule(
        "Script error",
        "meet a script error on {route}",
        "An uncaught error or rejection in the application's own code.",
    ),
    "empty_search": Rule(
        "Empty search", "search on {route}, and find nothing", "A search with no results."
    ),
    "rage_click": Rule(
        "Rage click",
        "click {target} again and again on {route}, and nothing responds",
        "Three clicks on one control within a second, with no response from the page.",
    ),
    "dead_click": Rule(
        "Dead click",
        "click {target} on {route}, and nothing happens",
        "A click on a control that does nothing.",
    ),
    "disabled_click": Rule(
        "Disabled control",
        "click {target} on {route} while it is disabled",
        "A click on a disabled control, unless their click a moment before disabled it.",
    ),
    "error_click": Rule(
        "Error click",
        "click {target} on {route}, and an error follows",
        "A click followed by a script error or a failed request.",
    ),
    "false_affordance": Rule(
        "False affordance",
        "click {target} on {route}, expecting more than it does",
        "A click on something that is not a control, or a needless double click.",
    ),
    "repeated_target": Rule(
        "Repeated clicks",
        "click {target} several times in a row on {route}",
        "Three clicks on one control in two seconds, with no sign of an answer between them, "
        "where no rage click covers them.",
        version=2,
    ),
    "validation_friction": Rule(
        "Validation friction",
        "run into repeated validation errors at {target} on {route}",
        "Two or more validation errors in one attempt or, outside any, on one route.",
        version=2,
    ),
    "navigation_loop": Rule(
        "Navigation loop",
        "open {route} and go straight back to where they were",
        "Going from one route to another and straight back, with nothing done there.",
        version=2,
    ),
    "browser_back_dependency": Rule(
        "Back button",
        "leave {route} by the browser's Back button",
        "Leaving a route by the browser's Back button, with nothing done there.",
        version=2,
    ),
    "search_dependency": Rule(
        "Search dependency",
        "need to search on {route} to get through",
        "More than half of a task's successes needed search.",
        version=2,
    ),
    "hover_hesitation": Rule(
        "Hesitation",
        "hover over {target} on {route} without clicking",
        "700 ms or more over a control without a click.",
    ),
    "cursor_indecision": Rule(
        "Indecision",
        "dart between controls around {target} on {route}",
        "The pointer darting between controls.",
    ),
    "drag_expectation": Rule(
        "Drag expectation",
        "try to drag {target} on {route}, which does not move",
        "Dragging something that does not drag.",
    ),
    "touch_conflict": Rule(
        "Touch conflict",
        "touch {target} on {route}, and the touch is cancelled",
        "A cancelled touch.",
    ),
    "zoom_readability": Rule("Zooming in", "zoom in to read {route}", "Zooming in."),
    SEGMENT_GAP: Rule(
        "Segment gap",
        "of one segment finish far less often, and stop on {route}",
        "People who share a property get through far less often than the others, by more than "
        "chance explains among all the segments searched.",
    ),
    "form_abandoned": Rule(
        "Abandoned form",
        "begin a form on {route}, and leave it",
        "A form that was edited, and never sent in that session.",
        symptom=True,
    ),
    "task_abandonment": Rule(
        "Abandonment",
        "give up on {route}",
        "The route on which an attempt stopped without success.",
        symptom=True,
    ),
    "excess_path_length": Rule(
        "Long path",
        "take many more steps than needed, starting from {route}",
        "An attempt with 1.5 times the optimal interactions or more.",
        symptom=True,
    ),
}
SYMPTOMS = tuple(name for name, rule in RULES.items() if rule.symptom)
OF_FINISHED_ATTEMPTS = ("task_abandonment", "excess_path_length")
OF_ONE_TASK = (*OF_FINISHED_ATTEMPTS, "search_dependency", SEGMENT_GAP)
"""Any other rule finds the same problem, whatever the person was trying to do."""

UNANSWERED_CLICKS = ("dead_click", "rage_click", "repeated_target", "false_affordance")
_KIN_AT_A_CONTROL = (UNANSWERED_CLICKS, ("hover_hesitation", "cursor_indecision"))
_KIN_ON_A_ROUTE = (("navigation_loop", "browser_back_dependency"),)

_WHO = {
    "browser": "on {}",
    "os": "on {}",
    "device": "on {} devices",
    "viewport": "with a {} viewport",
    "country": "in {}",
    "referrer": "who come from {}",
    "visitor": "who are {} visitors",
}


def signal_id(rule: str, task: str | None, route: str, target: str | None) -> str:
    return f"EV-{digest([rule, task or None, route, target or None])[:12]}"


def gap_id(task: str, segment: Mapping[str, str]) -> str:
    return f"EV-{digest([SEGMENT_GAP, task, dict(segment)])[:12]}"


def kin(signal: Signal) -> tuple[str, ...]:
    """The rules that find the same problem in its place. A friction's id rests on the first."""
    # Clicks on what has no name may be anywhere on the page.
    sets = _KIN_AT_A_CONTROL if signal.target else _KIN_ON_A_ROUTE
    return next((rules for rules in sets if signal.rule in rules), (signal.rule,))


def sentence(signal: Signal, label: str | None = None) -> str:
    """What people do, where, and what it seems to cost."""
    return f"{behaviour(signal, label)} {cost(signal)}"


def behaviour(signal: Signal, label: str | None = None) -> str:
    name = label or signal.target
    if signal.segment:
        return f"People {who(signal.segment)} finish {_place(signal, name)}."
    return describe(signal.rule, signal.route, name, summary_of(signal.rule, signal.details))


def describe(rule: str, route: str, target: str | None, fault: str = "") -> str:
    name = f"“{target}”" if target else "the page"
    does = RULES[rule].behaviour.format(target=name, route=route)
    if rule == "slow_response" and target:
        does += f" after clicking {name}"
    fault = fault or (target or "" if rule in OF_NO_CONTROL else "")
    return f"People {does}: {fault}." if fault else f"People {does}."


def who(segment: Mapping[str, str]) -> str:
    """Completes "People ...". A value of more than one word is quoted, as anybody can send one."""

    def phrase(name: str, value: str) -> str:
        if name not in _WHO:
            return f"with {name} “{value}”"
        return _WHO[name].format(value if value.replace(".", "").isalnum() else f"“{value}”")

    return " and ".join(phrase(*each) for each in sorted(segment.items()))


def _place(gap: Signal, control: str | None) -> str:
    if gap.passing is None:
        return f"this task far less often, and most often stop on {gap.route}"
    if gap.step is None:
        step = f"getting past {gap.route}"
    elif control:
        step = f"clicking “{control}”"
    else:
        step = f"reaching “{gap.step.event}”" if gap.step.event else f"reaching {gap.step.route}"
    return f"this step far less often: {step}"


def cost(signal: Signal) -> str:
    """How often it was seen, what that seems to cost, and whom."""
    seen = _seen(signal)
    return f"{seen} {_whom(signal.hits_most)}" if signal.hits_most else seen


def _seen(signal: Signal) -> str:
    if signal.task is None:
        return f"Seen in {count(signal.sessions, 'session')}, outside any task."
    seen = f"Seen in {count(signal.attempts, 'attempt')} at {signal.task}"
    if signal.segment and (rates := signal.passing or signal.comparison):
        seen += f", of which {_percent(rates.rate)} got through"
        seen += f" against {_percent(rates.others_rate)} of the others"
    if signal.symptom:
        return f"{seen}; a symptom, whose cause lies elsewhere."
    if signal.lost_completions is None or signal.interval is None:
        return f"{seen}, with nothing to compare it with yet."
    low, high = signal.interval
    if not is_costly(signal):
        return f"{seen}, with no clear loss of completions."
    lost = count(whole(signal.lost_completions), "lost completion")
    worth = f", worth about {estimate(signal.lost_value)}" if signal.lost_value else ""
    return f"{seen}, and linked to about {lost} ({whole(low):,} to {whole(high):,}){worth}."


def _whom(hit: HitMost) -> str:
    shares = f"{_percent(hit.share)} of them meet it, against {_percent(hit.others_share)}"
    return f"It most affects people {who(hit.segment)}: {shares} of the others."


def _percent(share: float) -> str:
    return f"{share:.{1 if 0 < share < 0.01 else 0}%}"


def estimate(value: float) -> str:
    """A worth, with no more decimals than an estimate deserves. Events name no currency."""
    return f"{value:,.{0 if abs(value) >= 10 else 2}f}"


def whole(completions: float) -> int:
    """The one rounding of lost completions, so that no page shows two figures for one."""
    return floor(completions + 0.5)


def is_costly(signal: Signal) -> bool:
    """A cause whose cautious end still rounds to a whole lost completion."""
    return not signal.symptom and signal.interval is not None and signal.interval[0] > 0.5


def leading(signals: Sequence[Signal], limit: int = 5) -> list[Signal]:
    """What a page opens on: the costly signals, else the most widespread, else the symptoms."""
    costly = [signal for signal in signals if is_costly(signal)]
    widespread = sorted((s for s in signals if not s.symptom), key=lambda s: -s.participants)
    return (costly or [*widespread, *(s for s in signals if s.symptom)])[:limit]
