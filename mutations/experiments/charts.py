"""An experiment's effect and its interval, from look to look."""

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
    reach = max(
        2 * max(map(abs, looks[-1].interval)), *(1.1 * abs(look.effect) for look in looks[1:])
    )
    reach = float(f"{reach * 1.25:.1g}") or 1
    across, up = Scale(0, len(looks), _LEFT, _RIGHT), Scale(-reach, reach, _BOTTOM, _TOP)
    columns: list[Column] = []
    for number, look in enumerate(looks):
        effect, *ends = (max(-reach, min(reach, one)) for one in (look.effect, *look.interval))
        is_dated = number % -(-len(looks) // _DATES) == 0
        before = columns[-1] if columns else None
        place = across(number + 0.5), up(effect), across.column(number, 1), up.bar(*ends)
        columns.append(Column(look, *place, is_dated, before))
    return EffectChart(columns, up.ticks(4), up(0))
