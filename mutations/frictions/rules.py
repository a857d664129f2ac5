"""Which signals are one problem.

A signal's own fields say which problem it is about, so an id depends on no version, period or
filter. A problem that another explains is then folded into that one, which keeps its id.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from darwin_site.lib.hashing import digest
from mutations.observations.rules.catalogue import SEGMENT_GAP, is_costly
from mutations.observations.rules.evidence import Signal
from mutations.observations.rules.faults import cases

_UNANSWERED = "unanswered_click"
_KIND_AT_A_CONTROL = {
    **dict.fromkeys(
        ("dead_click", "rage_click", "repeated_target", "false_affordance"), _UNANSWERED
    ),
    **dict.fromkeys(("hover_hesitation", "cursor_indecision"), "hesitation"),
}
_KIND_OF_A_ROUTE = dict.fromkeys(("navigation_loop", "browser_back_dependency"), "wrong_turn")
_OF_ONE_TASK = frozenset({"task_abandonment", "excess_path_length", "search_dependency"})
"""Any other problem is the same whatever the person was trying to do."""

_FAILURES = frozenset({"failed_request", "script_error", "error_click"})
_IMPATIENCE = frozenset({"rage_click", "repeated_target"})
_PROVOCATIONS = _FAILURES | {"slow_response", "disabled_click", "form_rejected"}
"""What makes people click again. Only a failure also explains a click that does nothing."""


@dataclass(frozen=True)
class Problem:
    """The signals of one friction. They overlap, so their figures are never added up."""

    id: str
    own: tuple[Signal, ...]
    """Those that give it its id, in rank order."""
    explained: tuple[Signal, ...] = ()
    """Those that follow from it."""

    @property
    def lead(self) -> Signal:
        """The costliest, whose sentence and cost are the friction's."""
        return self.own[0]

    @property
    def signals(self) -> tuple[Signal, ...]:
        return self.own + self.explained

    def answers_to(self, name: str) -> bool:
        """Its id, a signal's, or that of a friction which it has come to explain."""
        return any(name in (signal.id, friction_id(signal)) for signal in self.signals)


def friction_id(signal: Signal) -> str:
    """Of the friction that the signal is, unless another explains it."""
    if signal.rule == SEGMENT_GAP:
        key: list[str | None] = [signal.id]
    else:
        task = signal.task if signal.rule in _OF_ONE_TASK else None
        key = [_kind(signal), task, signal.route, signal.target]
    return f"FR-{digest(key)[:12]}"


def group(signals: Sequence[Signal]) -> list[Problem]:
    """Each signal goes into exactly one. Both are in rank order."""
    by_id = {signal.id: signal for signal in signals}
    own: dict[str, list[Signal]] = defaultdict(list)
    for signal in signals:
        if signal.cause not in by_id:
            own[friction_id(signal)].append(signal)
    on_route: dict[str, dict[str, list[Signal]]] = defaultdict(dict)
    for name, some in own.items():
        on_route[some[0].route][name] = some
    causes = {name: _cause(some, on_route[some[0].route]) for name, some in own.items()}

    def home(signal: Signal) -> str:
        while signal.cause in by_id:
            signal = by_id[signal.cause]
        name = friction_id(signal)
        while cause := causes[name]:
            name = cause
        return name

    members: dict[str, list[Signal]] = defaultdict(list)
    for signal in signals:
        members[home(signal)].append(signal)
    return [
        Problem(name, tuple(some), tuple(one for one in members[name] if one not in some))
        for name, some in own.items()
        if not causes[name]
    ]


def fewest_people(signals: Iterable[Signal]) -> int:
    """How many met any of them, at the least."""
    return max(signal.participants for signal in signals)


def _kind(signal: Signal) -> str:
    # Clicks on what has no name may be anywhere on the page.
    kinds = _KIND_AT_A_CONTROL if signal.target else _KIND_OF_A_ROUTE
    return kinds.get(signal.rule, signal.rule)


def _cause(signals: list[Signal], neighbours: dict[str, list[Signal]]) -> str | None:
    """The problem on the same route that accounts for most of this one."""
    if signals[0].rule == SEGMENT_GAP:
        share = _share_of_gap
    elif _kind(signals[0]) == _UNANSWERED:
        share = _share_of_clicks
    else:
        return None
    most, name = max((share(signals, others), name) for name, others in neighbours.items())
    return name if most > 0.5 else None


def _share_of_clicks(clicks: list[Signal], others: list[Signal]) -> float:
    is_impatience = all(click.rule in _IMPATIENCE for click in clicks)
    if others[0].rule not in (_PROVOCATIONS if is_impatience else _FAILURES):
        return 0
    led_there = max(_sessions_after(clicks[0].target, other) for other in others)
    return led_there / max(click.sessions for click in clicks)


def _sessions_after(control: str | None, signal: Signal) -> float:
    """About how many of its sessions met it by clicking the control."""
    if signal.target == control:
        return signal.sessions
    times = sum(case.get("times", 0) for case in cases(signal) if case.get("control") == control)
    return signal.sessions * times / signal.events


def _share_of_gap(gaps: list[Signal], others: list[Signal]) -> float:
    """A costly friction that strikes the same segment in the same place is why it falls behind."""
    gap = gaps[0]
    lost = (
        other.lost_completions or 0
        for other in others
        if is_costly(other) and other.task == gap.task
        if other.hits_most and other.hits_most.segment == gap.segment
    )
    return max(lost, default=0) / max(gap.lost_completions or 0, 1)
