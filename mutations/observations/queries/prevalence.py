"""How many people meet a problem, by whichever of its signals."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from mutations.observations.queries.segments import at_place, in_segment, place_of
from mutations.observations.queries.selection import SelectedRows
from mutations.observations.queries.trends import shows_like
from mutations.observations.rules.catalogue import OF_ONE_TASK
from mutations.observations.rules.evidence import Signal
from mutations.observations.rules.prevalence import Prevalence


class Reach(NamedTuple):
    people: int
    sessions: int


def reach(rows: SelectedRows, leads: Sequence[Signal]) -> list[Reach]:
    def count(lead: Signal) -> Reach:
        counts = "count(DISTINCT person_key), count(DISTINCT session_key)"
        return Reach(
            *rows.rated.one(f"SELECT {counts} FROM selected WHERE {shows_like(rows, lead)}")
        )

    return list(map(count, leads))


def last_met_ms(rows: SelectedRows, lead: Signal, *, before_ms: int) -> int | None:
    """When the last visit that met it began."""
    _, met, member = _conditions(rows, lead)
    last: int | None = rows.rated.one(
        f"SELECT max(started_ms) FROM selected WHERE started_ms < ? AND {met} AND {member}",
        before_ms,
    )[0]
    return last


def between(
    rows: SelectedRows, lead: Signal, since_ms: int, until_ms: int, without: Collection[str] = ()
) -> Prevalence:
    """In the visits that began in that time, on any version but those `without`."""
    came, met, member = _conditions(rows, lead)
    counts = rows.rated.one(
        f"""
        SELECT count(*) FILTER (member), count(*) FILTER (member AND share > 0),
            coalesce(sum(share) FILTER (member), 0),
            count(*) FILTER (NOT member), coalesce(sum(share) FILTER (NOT member), 0)
        FROM (
            SELECT member, avg(met::INTEGER) AS share FROM (
                SELECT person_key, session_key, {member} AS member, bool_or({met}) AS met
                FROM selected
                WHERE started_ms BETWEEN ? AND ? AND NOT list_contains(?::VARCHAR[], version)
                    AND {came}
                GROUP BY ALL
            ) GROUP BY person_key, member
        )
        """,
        *(since_ms, until_ms, list(without)),
    )
    return Prevalence(*counts)


def _conditions(rows: SelectedRows, lead: Signal) -> tuple[str, str, str]:
    """That a row came to the place, that it met the problem, and that it is of those who can."""
    bind = rows.rated.bind
    of_task = f"rated AND task = {bind(lead.task or '')}"
    if lead.segment:
        reached, passed = at_place(rows, place_of(lead))
        came = f"({of_task} AND {reached})"
        return came, f"({came} AND NOT {passed})", in_segment(rows, lead.segment)
    met, on_route = shows_like(rows, lead), f"list_contains(routes, {bind(lead.route)})"
    if lead.rule in OF_ONE_TASK:
        return f"({of_task} AND {on_route})", met, "true"
    # Once a broken link is mended, hardly anybody comes to its page, and they all still meet it.
    return "true" if lead.rule == "error_page" else f"({on_route} OR {met})", met, "true"
