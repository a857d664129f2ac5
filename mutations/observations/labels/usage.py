"""What the overlay draws on one page, in figures and words.

The application's own scripts can read it, so it names no control by the source.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from django.urls import reverse

from darwin_site.lib.addresses import dashboard_url
from darwin_site.lib.wording import count
from mutations.observations.labels.rules import route_of_control
from mutations.observations.labels.services import Labels
from mutations.observations.queries.scope import Scope
from mutations.observations.queries.usage import MAX_SESSIONS, usage_of
from mutations.observations.rules import catalogue
from mutations.observations.rules.evidence import Signal
from mutations.observations.views.frame import summarised

MAX_CONTROLS = 200
MAX_SPOTS = 30
MAX_FRICTIONS = 20
SHARES = (0.9, 0.75, 0.5, 0.25, 0.1)
"""Of sessions. A line is drawn as far down as each of these saw."""
THE_END = 0.98
LINES_APART = 0.03


def drawn(scope: Scope | None, route: str) -> dict[str, Any]:
    if scope is None:
        return {"problem": "Darwin has no events of this target yet."}
    context = summarised(scope)
    if not (rows := context["rows"]):
        return {"problem": "Darwin is still reading the events.", "isWaiting": True}
    target, page = context["target"], rows.definitions.folding()(route)
    usage, labels = usage_of(target, rows, page), Labels(target)
    busiest = sorted(usage.clicks.items(), key=lambda one: -one[1].total())
    clicks = sum(spots.total() for _, spots in busiest)
    signals = [one for one in context["evidence"].signals if one.route == page and not one.symptom]
    sessions = "the latest " * (usage.sessions == MAX_SESSIONS) + count(usage.sessions, "session")
    return {
        "summary": f"{count(clicks, 'click')} in {sessions} on {page}",
        "filters": _filters(scope),
        "clicks": [
            {
                "control": control,
                "count": spots.total(),
                "spots": [[*spot, times] for spot, times in spots.most_common(MAX_SPOTS) if spot],
            }
            for control, spots in busiest[:MAX_CONTROLS]
        ],
        "frictions": [_friction(signal, labels, scope) for signal in signals[:MAX_FRICTIONS]],
        "depths": depth_lines(usage.depths),
        "scrolling": _scrolling(usage.depths),
    }


def _filters(scope: Scope) -> str:
    chosen = scope.parameters
    named = (f"{name.removeprefix('p.')} {chosen[name]}" for name in chosen if name != "class")
    recent = ["recent days"] * scope.selection.recent
    return " · ".join([chosen["class"].capitalize(), *recent, *named])


def _friction(signal: Signal, labels: Labels, scope: Scope) -> dict[str, Any]:
    page, control = signal.route, signal.target or ""
    name = labels.given(page, control) or labels.names.name(page, control, from_source=False)
    clicked = signal.control if route_of_control(signal) else None
    path = reverse("frictions:detail", args=[labels.target.slug, signal.id])
    return {
        "title": catalogue.RULES[signal.rule].title,
        "sentence": catalogue.behaviour(signal, name),
        "cost": catalogue.cost(signal),
        "controls": labels.names.rows(page, clicked) if clicked else [],
        "url": dashboard_url(path + scope.query),
    }


def depth_lines(depths: Sequence[float]) -> list[dict[str, Any]]:
    """`depths` are sorted. Each line gives the true share, which ties may put above its own."""
    lines: list[dict[str, Any]] = []
    for share in SHARES if depths else ():
        depth = depths[int(len(depths) * round(1 - share, 2))]
        if depth < THE_END and not (lines and depth - lines[-1]["depth"] < LINES_APART):
            lines.append({"depth": depth, "words": f"{_saw(depths, depth):.0%} saw this far"})
    return lines


def _scrolling(depths: Sequence[float]) -> str:
    if not depths:
        return "No session says how far it scrolled."
    return f"{_saw(depths, THE_END):.0%} of {count(len(depths), 'session')} saw the page's end."


def _saw(depths: Sequence[float], depth: float) -> float:
    return 1 - bisect_left(depths, depth) / len(depths)
