"""Which signals are one problem, and when a problem that was closed has come back.

A signal's own fields say which problem it is about, so an id depends on no version, period or
filter. A problem that another explains is then folded into that one, which keeps its id.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from darwin_site.lib.hashing import digest
from mutations.observations.rules.catalogue import (
    OF_ONE_TASK,
    SEGMENT_GAP,
    UNANSWERED_CLICKS,
    is_costly,
    kin,
)
from mutations.observations.rules.evidence import Signal
from mutations.observations.rules.faults import cases
from mutations.observations.rules.prevalence import Prevalence

_FAILURES = frozenset({"failed_request", "script_error", "error_click"})
_IMPATIENCE = frozenset({"rage_click", "repeated_target"})
_PROVOCATIONS = _FAILURES | {"slow_response", "disabled_click", "form_rejected"}
"""What makes people click again. Only a failure also explains a click that does nothing."""

MIN_PEOPLE = 5
STANDARD_ERRORS = 3.3
"""One look would need 1.96. The rest pays for looking again and again."""
RETURNS_AT = 0.5
GROWS_BY = 1.5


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
        task = signal.task if signal.rule in OF_ONE_TASK else None
        key = [kin(signal)[0], task, signal.route, signal.target]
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


def answered_by(cited: Collection[str], signals: Sequence[Signal]) -> list[Problem]:
    """What a change sets out to fix. A symptom that it cites beside a cause is only its reason."""
    named = [one for one in group(signals) if any(signal.id in cited for signal in one.signals)]
    return [one for one in named if not one.lead.symptom] or named


def _cause(signals: list[Signal], neighbours: dict[str, list[Signal]]) -> str | None:
    """The problem on the same route that accounts for most of this one."""
    share: Callable[[list[Signal], list[Signal]], float]
    if signals[0].rule == SEGMENT_GAP:
        share = _share_of_gap
    elif kin(signals[0]) == UNANSWERED_CLICKS:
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


def has_returned(before: Prevalence, after: Prevalence) -> bool:
    """A fixed one is clearly more than half as common as it was."""
    return _is_clearly_above(after, RETURNS_AT * before.excess)


def has_grown(before: Prevalence, after: Prevalence) -> bool:
    """A dismissed one is clearly half as common again as it can have been."""
    return _is_clearly_above(after, GROWS_BY * before.interval(STANDARD_ERRORS)[1])


def _is_clearly_above(seen: Prevalence, share: float) -> bool:
    return seen.affected >= MIN_PEOPLE and seen.interval(STANDARD_ERRORS)[0] > max(0, share)
