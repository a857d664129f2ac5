"""An experiment's effect and its interval, from look to look."""

from math import ceil, floor, log10
from typing import NamedTuple

from darwin_site.lib.charts import Bar, Scale
from mutations.experiments.rules.results import Look, Result

_LEFT, _RIGHT, _TOP, _BOTTOM = 10, 99, 6, 86
_DATES = 4


class Column(NamedTuple):
    look: Look
    x: str
    y: str
    slot: Bar
    span: Bar
    is_dated: bool
    before: "Column | None"


class EffectChart(NamedTuple):
    columns: list[Column]
    ticks: list[tuple[str, float]]
    zero: str


def chart_of(result: Result) -> EffectChart | None:
    """The first intervals are cut off, or they would flatten the later ones."""
    if len(looks := result.looks) < 2:
        return None
    reach = _reach(looks, result.measure)
    across, up = Scale(0, len(looks), _LEFT, _RIGHT), Scale(-reach, reach, _BOTTOM, _TOP)
    columns: list[Column] = []
    for number, look in enumerate(looks):
        effect, *ends = (max(-reach, min(reach, one)) for one in (look.effect, *look.interval))
        is_dated = number % -(-len(looks) // _DATES) == 0
        before = columns[-1] if columns else None
        place = across(number + 0.5), up(effect), across.column(number, 1), up.bar(*ends)
        columns.append(Column(look, *place, is_dated, before))
    return EffectChart(columns, up.ticks(4), up(0))


def _reach(looks: list[Look], measure: str) -> float:
    """A round distance from zero that holds every effect. Two rates differ by 1 at most."""
    needed = max(1.5 * max(map(abs, looks[-1].interval)), *(abs(look.effect) for look in looks))
    unit = 10.0 ** floor(log10(needed or 1))
    reach = unit * max(1, ceil(needed / unit))
    return min(reach, 1) if measure == "completion" else reach
