"""DuckDB, which each process runs in its own memory."""

import fcntl
import logging
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from itertools import count, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from uuid import uuid4

from django.conf import settings
from pydantic_core import to_json

from darwin_site.errors import Refusal
from darwin_site.lib.outages import Outage

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection
    from pyarrow import RecordBatch, Table

logger = logging.getLogger(__name__)

Columns = Mapping[str, str]
"""Each column's SQL type, by its name."""
Row = tuple[Any, ...]

_ROWS_AT_ONCE = 10_000
_CELLS_AT_ONCE = 32_768
_PARQUET = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, PARQUET_VERSION v2"


class Spool:
    """Rows on their way into a table, in a file that vanishes with its process."""

    def __init__(self) -> None:
        self.size = 0

    @cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile()

    def add(self, rows: Iterable[Sequence[Any]]) -> None:
        remaining = iter(rows)
        while lines := list(map(to_json, islice(remaining, _ROWS_AT_ONCE))):
            self._file.write(b"\n".join(lines) + b"\n")
            self.size += len(lines)

    def add_lines(self, lines: Sequence[str]) -> None:
        """For whoever reads the file in a format of their own."""
        self._file.write("\n".join([*lines, ""]).encode())
        self.size += len(lines)

    @contextmanager
    def emptying(self) -> Iterator[str]:
        with self._file as file:
            file.seek(0)
            yield f"/dev/fd/{file.fileno()}"


class Engine:
    """One connection, with temporary tables and views of its own. Give it values as parameters."""

    def __init__(self) -> None:
        self._connection = _database(os.getpid()).cursor()
        self._names = count()

    def rows(self, sql: str, *parameters: Any) -> list[Row]:
        with _refusing_failures():
            return self._connection.execute(sql, parameters).fetchall()

    def run(self, sql: str, *parameters: Any) -> None:
        self.rows(sql, *parameters)

    def one(self, sql: str, *parameters: Any) -> Row:
        [row] = self.rows(sql, *parameters)
        return row

    def column(self, sql: str, *parameters: Any) -> list[Any]:
        return [value for [value] in self.rows(sql, *parameters)]

    def mapping(self, sql: str, *parameters: Any) -> dict[Any, Any]:
        """The second column, by the first."""
        return {row[0]: row[1] for row in self.rows(sql, *parameters)}

    def stream(self, sql: str, *parameters: Any) -> Iterator[Row]:
        """For more rows than fit in memory. Run nothing else on this engine until the last."""
        with _refusing_failures():
            result = self._connection.execute(sql, parameters)
            while some := result.fetchmany(_ROWS_AT_ONCE):
                yield from some

    def batches(self, sql: str) -> Iterator["RecordBatch"]:
        """As `stream`, in Arrow's columns."""
        with _refusing_failures():
            yield from self._connection.sql(sql).to_arrow_reader(_CELLS_AT_ONCE)

    def table(self, sql: str) -> "Table":
        with _refusing_failures():
            return self._connection.sql(sql).to_arrow_table()

    @contextmanager
    def viewing(self, table: "Table") -> Iterator[str]:
        """The name of a view of these columns, which are not copied."""
        self._connection.register(name := f"arrow{next(self._names)}", table)
        try:
            yield name
        finally:
            self._connection.unregister(name)

    def bind(self, value: Any) -> str:
        """SQL that stands for `value`, for a view or a condition that is built in pieces."""
        name = f"v{next(self._names)}"
        self.run(f"SET VARIABLE {name} = ?", value)
        return f"getvariable('{name}')"

    def load(self, table: str, columns: Columns, rows: Iterable[Sequence[Any]] | Spool) -> None:
        """Make a temporary table. Its `rowid` is the order of the rows."""
        if not isinstance(spool := rows, Spool):
            spool = Spool()
            spool.add(rows)  # type: ignore[arg-type]
        cells = ", ".join(
            f'cells[{number}]{"::JSON" if kind.endswith("[]") else ""}::{kind} AS "{name}"'
            for number, (name, kind) in enumerate(columns.items(), 1)
        )
        lines = "read_json(?, format = 'nd', records = false, columns = {cells: 'VARCHAR[]'})"
        with spool.emptying() as path:
            self.run(f"CREATE OR REPLACE TEMP TABLE {table} AS SELECT {cells} FROM {lines}", path)

    def write(self, sql: str, path: Path, options: str = "") -> None:
        self.run(f"COPY ({sql}) TO ? ({_PARQUET}{options})", str(path))

    def files(self, paths: Iterable[Path], options: str = "") -> str:
        """SQL for the rows of these Parquet files."""
        names = self.bind([str(path) for path in paths])
        alias = f"files{next(self._names)}"  # or two of them could not be joined
        return f"read_parquet({names}, hive_partitioning = false{options}) AS {alias}"


class _Spills:
    """Where DuckDB puts what does not fit in memory.

    Each process has a numbered folder, and holds a lock on that byte of one shared file.
    """

    def __init__(self) -> None:
        self._all = Path(settings.DARWIN_HOME) / "summaries" / "spill"
        self._all.mkdir(parents=True, exist_ok=True)
        self._locks = self._all.with_suffix(".lock").open("w+")
        self._number = secrets.randbits(62)
        fcntl.lockf(self._locks, fcntl.LOCK_EX, 1, self._number)

    def new_folder(self) -> Path:
        return self._all / f"{self._number}.{uuid4().hex}"

    def sweep(self) -> None:
        for folder in self._all.glob("[0-9]*.*"):
            if (number := int(folder.stem)) != self._number:
                with suppress(BlockingIOError):
                    fcntl.lockf(self._locks, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, number)
                    shutil.rmtree(folder, ignore_errors=True)


@cache
def _spills(process: int, home: Path) -> _Spills:
    return _Spills()


def sweep_spills() -> None:
    """Delete what killed processes had spilled, which may be anybody's events."""
    _spills(os.getpid(), settings.DARWIN_HOME).sweep()


@cache
def _database(process: int) -> "DuckDBPyConnection":
    """One for each process, since its threads do not survive a fork."""
    import duckdb

    return duckdb.connect(
        config={
            "memory_limit": f"{settings.DARWIN_QUERY_MEMORY_MB}MB",
            "threads": settings.DARWIN_QUERY_THREADS,
            "temp_directory": str(_spills(process, settings.DARWIN_HOME).new_folder()),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "enable_external_file_cache": False,  # It would keep erased events in memory.
        }
    )


@contextmanager
def _refusing_failures() -> Iterator[None]:
    import duckdb

    try:
        yield
    except (duckdb.Error, OSError) as error:  # Arrow's reader passes on only the message.
        cause = str(error).partition("\n")[0]
        if cause.startswith("Out of Memory"):
            message = "Reading the events took more memory than allowed. "
            raise Refusal("out_of_memory", f"{message}Raise DARWIN_QUERY_MEMORY_MB.") from error
        is_damage = type(error) is duckdb.Error or ".parquet" in cause
        if not (is_damage or isinstance(error, duckdb.IOException | OSError)):
            raise
        logger.warning("A file of events failed: %s", cause)  # A visitor may get the message.
        message = "A file of events cannot be read or written. Try again, or run `darwin doctor`."
        raise Outage("event_file_failed", message) from error
