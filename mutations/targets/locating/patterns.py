"""Route patterns, in one form for every router's way of writing them."""

import re
from collections.abc import Iterable, Sequence

ONE, OPTIONAL, REST = "<one>", "<optional>", "<rest>"

_KINDS = [
    (REST, re.compile(r"\[\[?\.\.\..*|\*.*|\$|<path:.*|\{\*.*|:.*[*+]")),
    (OPTIONAL, re.compile(r"\[\[.*|\(\$.*|:.*\?|\{.*\?\}")),
    (ONE, re.compile(r"[:$].+|.*[\[<{(].*")),
]
MAX_SEGMENTS = 20
NAMED = 4
"""The score of a segment that a pattern spells out. A parameter earns half, for an id."""

Pattern = tuple[str, ...]


def read_pattern(names: Iterable[str]) -> Pattern:
    return tuple(
        next((kind for kind, shape in _KINDS if shape.fullmatch(name)), name)
        for name in names
        if name
    )[:MAX_SEGMENTS]


def fit(pattern: Pattern, segments: Sequence[str]) -> int | None:
    """How closely the pattern matches the whole route: /tasks/new beats /tasks/:id for itself."""
    scores = {0: 0}  # by the number of segments consumed
    for part in pattern:
        reached: dict[int, int] = {}
        for at, score in scores.items():
            for end, gain in _steps(part, segments, at):
                reached[end] = max(score + gain, reached.get(end, score + gain))
        scores = reached
    return scores.get(len(segments))


def _steps(part: str, segments: Sequence[str], at: int) -> list[tuple[int, int]]:
    if part == REST:
        return [(end, -1) for end in range(at, len(segments) + 1)]
    steps = [(at, 0)] if part == OPTIONAL else []
    if at < len(segments) and part in (ONE, OPTIONAL):
        steps.append((at + 1, NAMED // 2 if segments[at].startswith(":") else 0))
    elif at < len(segments) and part == segments[at]:
        steps.append((at + 1, NAMED))
    return steps
