"""Django's PostgreSQL backend, made to keep nothing on the server between transactions.

A pooler such as PgBouncer may give each transaction another connection. For an `iterator()`
outside a transaction, Django keeps a cursor WITH HOLD, which is then lost. Its own remedy reads
every result into memory, and a backup would not fit.
"""

import pickle
import tempfile
from collections.abc import Generator
from typing import Any

from django.db import transaction
from django.db.backends.postgresql import base

IN_MEMORY_BYTES = 4 * 2**20

Rows = list[tuple[Any, ...]]


class DatabaseWrapper(base.DatabaseWrapper):
    def chunked_cursor(self) -> Any:
        return super().chunked_cursor() if self.in_atomic_block else _SpooledCursor(self)


class _SpooledCursor:
    """Copies the result aside in one short transaction, as WITH HOLD does on the server."""

    def __init__(self, database: DatabaseWrapper) -> None:
        self._database = database
        self._chunks: Generator[Rows] | None = None

    def execute(self, sql: str, params: Any) -> None:
        self._query = sql, params

    def fetchmany(self, size: int) -> Rows:
        self._chunks = self._chunks or self._spool(size)
        return next(self._chunks, [])

    def close(self) -> None:
        if self._chunks:
            self._chunks.close()

    def _spool(self, size: int) -> Generator[Rows]:
        with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as spool:
            with (
                transaction.atomic(self._database.alias),
                self._database.chunked_cursor() as cursor,
            ):
                cursor.execute(*self._query)
                while rows := cursor.fetchmany(size):
                    pickle.dump(rows, spool)
            end = spool.tell()
            spool.seek(0)
            while spool.tell() < end:
                yield pickle.load(spool)
