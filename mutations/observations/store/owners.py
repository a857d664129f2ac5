"""Whose each session is, and which people's events have changed since an earlier summary."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mutations.observations.rules.identities import IdLink, accounts_by_id
from mutations.observations.store.engine import Engine

_TALLY = """
    session, participant, count(*) AS events, min(occurred_ms) AS began,
    max(sequence::HUGEINT << 48 | occurred_ms)::DECIMAL(38) AS last,
    bit_xor(hash(sequence, occurred_ms, received_ms, version, route)) AS checksum
"""
_ALL_TALLIES = f"SELECT {_TALLY} FROM source_events GROUP BY ALL"
_MERGED = "merged.parquet"


def tallies_by_file(engine: Engine, source: str, folder: Path, previous: Path | None) -> str:
    """SQL for `assign_owners`. An event file never changes, so only new ones are read."""
    path, counted = folder / "tallies.parquet", f"source = {engine.bind(source)}"
    tallies = f"SELECT parse_filename(filename) AS file, {_TALLY} FROM sealed WHERE {counted}"
    if previous:
        before = engine.files([previous / path.name])
        live = engine.mapping("SELECT DISTINCT parse_filename(filename), filename FROM sealed")
        known = live.keys() & engine.column(f"SELECT DISTINCT file FROM {before}")
        new = engine.bind(["", *(live[name] for name in live.keys() - known)])
        tallies += f" AND filename IN {new} GROUP BY ALL UNION ALL "
        tallies += f"FROM {before} WHERE file IN {engine.bind(['', *known])}"
    engine.write(tallies if previous else f"{tallies} GROUP BY ALL", path)
    return f"""
        SELECT session, participant, sum(events)::BIGINT AS events, min(began) AS began,
            max(last) AS last, bit_xor(checksum) AS checksum
        FROM (
            FROM {engine.files([path])}
            UNION ALL SELECT '', {_TALLY} FROM inbox WHERE {counted} GROUP BY ALL
        ) GROUP BY ALL
    """


def assign_owners(
    engine: Engine,
    links: Iterable[IdLink],
    gaps: Iterable[tuple[str, Any]],
    tallies: str = _ALL_TALLIES,
) -> None:
    """From the view `source_events`, make the table `owners`: whose each id in each session is.

    An account's events are its own. The others go to the session's first account, else to the id
    that it ended with. A browser that several accounts have used is taken to be the one's who is
    next seen, so the accounts themselves never merge.
    """
    claims = (
        (known, account, len(accounts) > 1)
        for known, accounts in accounts_by_id(links).items()
        for account in accounts
    )
    engine.load(
        "claims", {"participant": "VARCHAR", "account": "VARCHAR", "shared": "BOOL"}, claims
    )
    engine.load("gaps", {"session": "VARCHAR", "awaited": "UUID"}, gaps)
    engine.run("DELETE FROM gaps WHERE awaited IN (SELECT id FROM source_events)")
    engine.run(
        f"CREATE TEMP TABLE pieces AS FROM ({tallies}) LEFT JOIN "
        "(SELECT participant, account FROM claims WHERE NOT shared) USING (participant)"
    )
    engine.run(
        """
        CREATE TEMP TABLE owners AS
        WITH seen AS (SELECT account, began FROM pieces WHERE account IS NOT NULL),
        next_seen AS (
            SELECT session, participant,
                arg_min(claims.account, (seen.began, claims.account)) AS heir
            FROM pieces JOIN (FROM claims WHERE shared) AS claims USING (participant)
            ASOF JOIN seen ON seen.account = claims.account AND seen.began >= pieces.began
            GROUP BY ALL
        ),
        mixed AS (
            SELECT session, coalesce(
                arg_min(account, (last, account)),
                arg_max(coalesce(heir, participant), (last, participant))
            ) AS owner
            FROM pieces LEFT JOIN next_seen USING (session, participant)
            SEMI JOIN (SELECT session FROM pieces GROUP BY ALL HAVING count(*) > 1) USING (session)
            GROUP BY ALL
        )
        SELECT session, participant, events, began, checksum,
            gaps.session IS NOT NULL AS incomplete,
            coalesce(account, owner, heir, participant) AS person
        FROM pieces LEFT JOIN next_seen USING (session, participant)
        LEFT JOIN mixed USING (session) LEFT JOIN gaps USING (session)
        """
    )
    engine.run("DROP TABLE pieces")


def keep_merged(engine: Engine, folder: Path) -> None:
    """Keep the `owners` that are not their id's own, for `events_by_person`."""
    merged = "SELECT session, participant, person FROM owners WHERE person <> participant"
    engine.write(merged, folder / _MERGED)


def events_by_person(engine: Engine, folder: Path) -> str:
    """SQL for the view `events`, each with its `person` and `person_key` as in a summary."""
    return f"""(
        SELECT *, md5_number_lower(person) AS person_key FROM (
            SELECT events.*, coalesce(person, participant) AS person
            FROM events LEFT JOIN {engine.files([folder / _MERGED])} USING (session, participant)
        )
    )"""


def events_of(engine: Engine, owners: str = "owners") -> str:
    """SQL for the events of all or some `owners`, each with its `person`, and if `incomplete`."""
    # Most events are their participant's own. A join with only the others needs far less memory.
    events = f"""
        SELECT source_events.*, coalesce(owner, participant) AS person,
            coalesce(has_gap, false) AS incomplete
        FROM source_events LEFT JOIN (
            SELECT session, participant, person AS owner, incomplete AS has_gap FROM {owners}
            WHERE person <> participant OR incomplete
        ) USING (session, participant)
    """
    if owners != "owners":
        [since] = engine.one(f"SELECT coalesce(min(began), {2**62}) FROM {owners}")
        events += f"SEMI JOIN {owners} USING (session, participant) WHERE occurred_ms >= {since:d}"
    return f"({events})"


class Changes:
    """How the people in `owners` differ from those of the `previous` summary, if there is one."""

    def __init__(self, engine: Engine, folder: Path, previous: Path | None) -> None:
        self.folder, self.previous = folder, previous
        self.owners = "changed_owners" if previous else "owners"
        """The table of those who must be read."""
        engine.write(
            "SELECT md5_number_lower(person) AS person_key, "
            "bit_xor(hash(session, participant, events, checksum, incomplete)) AS checksum "
            "FROM owners GROUP BY person",
            path := folder / "people.parquet",
        )
        if previous:
            engine.run(
                "CREATE TEMP TABLE changed AS SELECT DISTINCT person_key "
                f"FROM {engine.files([path, previous / path.name])} "
                "GROUP BY person_key, checksum HAVING count(*) = 1"
            )
            engine.run(
                "CREATE TEMP TABLE changed_owners AS FROM owners "
                "WHERE md5_number_lower(person) IN (FROM changed)"
            )

    def unchanged(self, engine: Engine, paths: Iterable[Path]) -> str:
        """SQL for the rows that still hold, in files of the previous summary."""
        return f"FROM {engine.files(paths)} ANTI JOIN changed USING (person_key)"
