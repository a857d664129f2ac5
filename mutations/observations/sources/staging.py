"""Sorting more hits than fit in memory, in a temporary database that vanishes with its process."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from pydantic_core import from_json, to_json

from darwin_site.errors import Refusal
from mutations.observations.events import Event
from mutations.observations.imports import Place
from mutations.observations.sources.strays import Spell
from mutations.observations.sources.translation import Hit

# Before someone signs in, their rows may name the session alone.
_ADOPT = """
    UPDATE hit SET visitor = owner.visitor
    FROM (SELECT session, MIN(visitor) AS visitor FROM hit WHERE visitor != '' AND session != ''
          GROUP BY session HAVING MIN(visitor) = MAX(visitor)) AS owner
    WHERE hit.visitor = '' AND hit.session = owner.session
"""
_IN_ORDER = """
    SELECT file, line, visitor, session, source, version, inferred, event FROM hit WHERE stray = ?
    ORDER BY visitor, session, source, version, at, id, event
"""


class Stage:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.size = 0
        database.execute(
            "CREATE TABLE hit "
            "(file, line, visitor, session, source, version, inferred, stray, at, id, event)"
        )
        database.execute(f"CREATE TABLE spell ({', '.join(Spell._fields)})")
        database.execute("CREATE INDEX by_person ON spell (participant)")

    def add(self, hits: Iterable[tuple[Place, Hit]]) -> None:
        rows = (
            (*place, *hit[:-1], hit.event.at, hit.event.id, to_json(hit.event))
            for place, hit in hits
        )
        insert = "INSERT INTO hit VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self.size += self._database.executemany(insert, rows).rowcount

    def in_order(self, *, strays: bool) -> Iterator[tuple[Place, Hit]]:
        if not strays:
            self._database.execute(_ADOPT)
        for file, line, *thread, inferred, text in self._database.execute(_IN_ORDER, [strays]):
            event = Event._make(from_json(text))
            yield (file, line), Hit._make((*thread, bool(inferred), strays, event))

    def period_of_strays(self) -> tuple[int, int] | None:
        query = "SELECT MIN(at), MAX(at) FROM hit WHERE stray"
        first, last = self._database.execute(query).fetchone()
        return None if first is None else (first, last)

    def versions(self) -> list[str]:
        return [version for [version] in self._database.execute("SELECT DISTINCT version FROM hit")]

    def add_spells(self, spells: Iterable[Spell]) -> None:
        self._database.executemany("INSERT INTO spell VALUES (?, ?, ?, ?, ?, ?, ?, ?)", spells)

    def spells_of(self, participant: str) -> list[Spell]:
        rows = self._database.execute("SELECT * FROM spell WHERE participant = ?", [participant])
        return list(map(Spell._make, rows))


@contextmanager
def staging() -> Iterator[Stage]:
    try:
        with closing(sqlite3.connect("")) as database:
            yield Stage(database)
    except sqlite3.OperationalError as error:
        raise Refusal(
            "no_room_to_sort", f"Sorting the rows failed: {error}. Point TMPDIR at a larger disk."
        ) from error
