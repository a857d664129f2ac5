"""What a backup holds, and how it is written and read.

It is a zip of tables, and of the files that rows point to. Its manifest says which member is which.
Rows are JSON Lines, which mean the same to SQLite and PostgreSQL.
"""

import base64
import json
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Annotated, Any, Literal
from uuid import UUID

from django.apps import apps as installed
from django.apps.registry import Apps
from django.conf import settings
from django.core import exceptions
from django.core.management.color import no_style
from django.db import DataError, IntegrityError, connection, connections, models, transaction
from django.db.backends.sqlite3.base import DatabaseWrapper as SQLite
from django.utils.duration import duration_iso_string
from pydantic import AfterValidator, BaseModel, Field, ValidationError, field_validator

from darwin_site.environment import KEY_NAMES, MIN_KEY_LENGTH
from darwin_site.errors import Refusal, first_problem
from darwin_site.lib.files.archives import DAMAGE
from darwin_site.records import FileRecord

MANIFEST = "manifest.json"
MARK = b"A backup of Darwin. It holds keys."
"""The zip's comment, and so its last bytes."""
FORMAT_VERSION = 1
MAX_MANIFEST_BYTES = 500_000_000

Root = Literal["home", "harness", "documents"]

# In DARWIN_HOME: what the backup holds in another way, and what Darwin makes or fetches again.
FILES_LEFT_OUT = (
    *("darwin.sqlite3*", "keys", "events"),
    *("broker", "mirrors", "models", "previews", "summaries", "twins", "port", "*.lock"),
)
DRAFT = ".draft-"
CHUNK_BYTES = 1 << 20

BATCH = 500
# These describe the running installation: who is signed in or locked out, what is alive or cached.
TABLES_LEFT_OUT = ("sessions.", "axes.", "jobs.heartbeat", "core.press", "observations.summary")

Model = type[models.Model]


def _inside(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or parts[0].startswith("/") or ".." in parts or "\0" in path:
        raise ValueError("must stay inside its folder")
    return path


class SavedTable(BaseModel):
    member: str
    columns: list[str]
    rows: int


class SavedFile(BaseModel):
    root: Root
    path: Annotated[str, AfterValidator(_inside)]
    member: str = ""
    """Empty for a folder, which git needs even when nothing is in it."""
    mode: int = Field(ge=0, le=0o777)


class _Version(BaseModel):
    format_version: int


class BackupManifest(_Version):
    darwin_version: str
    created_at: datetime
    migrations: list[tuple[str, str]]
    keys: dict[str, Annotated[str, Field(min_length=MIN_KEY_LENGTH)]]
    tables: dict[str, SavedTable]
    files: list[SavedFile]

    @field_validator("keys")
    @classmethod
    def _are_darwins(cls, keys: dict[str, str]) -> dict[str, str]:
        if not set(keys) <= set(KEY_NAMES):
            raise ValueError("must be Darwin's own")
        return keys

    @property
    def row_count(self) -> int:
        return sum(table.rows for table in self.tables.values())

    @property
    def is_blank(self) -> bool:
        """Whatever anybody does is audited."""
        return not self.tables["audit.entry"].rows

    @property
    def file_count(self) -> int:
        return sum(bool(file.member) for file in self.files)


def is_backup(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(MARK)))
        return file.read() == MARK and zipfile.is_zipfile(file)


def open_backup(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except DAMAGE:
        message = f"{path} is not a backup, or only the start of one. Nothing was changed."
        raise Refusal("not_a_backup", message) from None


def read_manifest(archive: zipfile.ZipFile) -> BackupManifest:
    """The manifest of a backup whose every member is present and matches its checksum."""
    try:
        if archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
            raise _damaged(f"its manifest is over {MAX_MANIFEST_BYTES:,} bytes")
        if broken := archive.testzip():
            raise _damaged(f"{broken} does not match its checksum")
        text = archive.read(MANIFEST)
        if _Version.model_validate_json(text).format_version > FORMAT_VERSION:
            raise too_new()
        manifest = BackupManifest.model_validate_json(text)
    except KeyError:
        raise Refusal("not_a_backup", "This zip was not made by `darwin backup`.") from None
    except ValidationError as error:
        raise _damaged(first_problem(error)) from None
    except (*DAMAGE, RuntimeError) as error:  # the last if it claims to be encrypted
        raise _damaged(str(error)) from None
    members = {table.member for table in manifest.tables.values()}
    members |= {file.member for file in manifest.files if file.member}
    if missing := members - set(archive.namelist()):
        raise _damaged(f"{min(missing)} is missing")
    return manifest


def too_new() -> Refusal:
    return Refusal("backup_too_new", "A newer Darwin made this backup. Upgrade, then restore it.")


def _damaged(cause: str) -> Refusal:
    return Refusal("backup_damaged", f"The backup is damaged: {cause}. Nothing was changed.")


def roots() -> dict[Root, Path]:
    return {
        "home": Path(settings.DARWIN_HOME),
        "harness": Path(settings.HARNESS_ROOT),
        "documents": Path(settings.DARWIN_ATTACHMENT_FOLDER).resolve(),
    }


def file_records() -> Iterator[FileRecord]:
    for model in installed.get_models():
        if issubclass(model, FileRecord):
            yield from model._base_manager.select_related()


class Copier:
    """Each pass adds what is new or changed, and keeps what has since been deleted."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.files: dict[Path, SavedFile] = {}
        self.links: set[Path] = set()
        self._recorded: set[Path] = set()
        self._roots = set(roots().values())
        self._copied: dict[Path, tuple[int, int]] = {}

    def copy(self) -> None:
        for root, top in roots().items():
            for path in self._walk(top, FILES_LEFT_OUT if root == "home" else ()):
                with suppress(FileNotFoundError):  # Darwin is at work meanwhile
                    self._add(root, top, path)

    def copy_recorded(self) -> list[Path]:
        """Copy the files that `FileRecord`s stand for. Gives those that are missing or damaged."""
        records, lacking = list(file_records()), []
        for replaced in self._recorded - {record.path for record in records}:
            self.files.pop(replaced, None)
        self._recorded = {record.path for record in records}
        for record in records:
            try:
                if not record.is_intact():
                    lacking.append(record.path)
                self._add("home", roots()["home"], record.path, compresses=False)
            except FileNotFoundError:
                lacking.append(record.path)
        return sorted(set(lacking))

    def _walk(self, folder: Path, left_out: tuple[str, ...] = ()) -> Iterator[Path]:
        with suppress(FileNotFoundError, NotADirectoryError):
            for path in sorted(set(folder.iterdir()) - self._roots):
                if path.is_symlink():
                    self.links.add(path)
                elif not any(fnmatch(path.name, pattern) for pattern in left_out):
                    yield path
                    yield from self._walk(path)

    def _add(self, root: Root, top: Path, path: Path, *, compresses: bool = True) -> None:
        facts, member = path.stat(), ""
        stamp = (facts.st_mtime_ns, facts.st_size)
        if self._copied.get(path) == stamp or not (path.is_file() or path.is_dir()):
            return
        if path.is_file():
            if path.name.startswith(DRAFT) or is_backup(path):
                return  # or each backup that is kept here would be twice the size of the last
            member = f"files/{len(self.archive.filelist)}"
            entry = member if compresses else zipfile.ZipInfo(member)
            with path.open("rb") as source, self.archive.open(entry, "w", force_zip64=True) as out:
                shutil.copyfileobj(source, out, CHUNK_BYTES)
        name, mode = path.relative_to(top).as_posix(), stat.S_IMODE(facts.st_mode) & 0o777
        if name != name.encode(errors="replace").decode():
            raise Refusal("bad_file_name", f"The name of {str(path)!a} is not UTF-8. Rename it.")
        self.files[path] = SavedFile(root=root, path=name, member=member, mode=mode)
        self._copied[path] = stamp


def require_no_clash(archive: zipfile.ZipFile, files: list[SavedFile]) -> None:
    """A file may be there already, as after a move to PostgreSQL, but is never overwritten."""
    places = roots()
    for file in files:
        path = places[file.root] / file.path
        if path.exists() and not _is_same(archive, file, path):
            raise Refusal(
                "file_in_the_way",
                f"{path} is not as the backup has it. Restore into an empty folder.",
            )


def unpack_files(archive: zipfile.ZipFile, files: list[SavedFile]) -> None:
    places = roots()
    for file in files:
        path = places[file.root] / file.path
        if not file.member:
            path.mkdir(file.mode | 0o700, parents=True, exist_ok=True)
        elif not path.exists():
            with archive.open(file.member) as source:
                write_file(path, source, file.mode)


def write_file(path: Path, source: IO[bytes], mode: int) -> None:
    """Whole or not at all, so that a restore that was interrupted can be run again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        shutil.copyfileobj(source, draft, CHUNK_BYTES)
        os.fchmod(draft.fileno(), mode)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A private draft beside `path`, which takes its name once it is safely on the disk."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=DRAFT, delete=False) as draft:
        try:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def _is_same(archive: zipfile.ZipFile, file: SavedFile, path: Path) -> bool:
    if not file.member or not path.is_file():
        return not file.member and path.is_dir()
    checksum = 0
    with path.open("rb") as source:
        while chunk := source.read(CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum == archive.getinfo(file.member).CRC


@contextmanager
def snapshot() -> Iterator[None]:
    """Every query inside sees the database as it was on entry, while others go on writing."""
    database = connections["default"]
    database.ensure_connection()
    with ExitStack() as stack:
        if isinstance(database, SQLite):
            # Darwin's transactions take the write lock at once, which would stop everybody else.
            usual = database.transaction_mode  # type: ignore[attr-defined]
            stack.callback(setattr, database, "transaction_mode", usual)
            database.transaction_mode = "DEFERRED"  # type: ignore[attr-defined]
        stack.enter_context(transaction.atomic())
        with database.cursor() as cursor:
            if not isinstance(database, SQLite):
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            cursor.execute(
                "SELECT count(*) FROM django_migrations"
            )  # the first read fixes the view
        yield


def dump_tables(archive: zipfile.ZipFile, apps: Apps) -> dict[str, SavedTable]:
    kept = {
        label: model
        for label, model in _models(apps).items()
        if not label.startswith(TABLES_LEFT_OUT)
    }
    return {label: _dump(archive, f"tables/{label}.jsonl", model) for label, model in kept.items()}


def load_tables(archive: zipfile.ZipFile, manifest: BackupManifest, apps: Apps) -> None:
    """Replace every row. `apps` are the models as they were when the backup was made."""
    known = _models(apps)
    if unknown := manifest.tables.keys() - known.keys():
        raise Refusal("backup_damaged", f"Darwin has no table for the backup's {min(unknown)}.")
    with transaction.atomic(), connection.cursor() as cursor:
        for model in known.values():  # migrations add rows of their own
            cursor.execute(f"DELETE FROM {connection.ops.quote_name(model._meta.db_table)}")
        for label, table in manifest.tables.items():
            try:
                _load(archive, table, known[label])
            except (
                DataError,
                IntegrityError,
                exceptions.ValidationError,
                exceptions.FieldDoesNotExist,
                ValueError,
            ) as e:
                cause = str(e).partition("\n")[0]
                raise Refusal("row_refused", f"A row of {label} does not fit: {cause}") from e
        connection.check_constraints()
        for statement in connection.ops.sequence_reset_sql(no_style(), list(known.values())):
            cursor.execute(statement)


def _models(apps: Apps) -> dict[str, Model]:
    every = apps.get_models(include_auto_created=True)
    return {m._meta.label_lower: m for m in every if m._meta.managed and not m._meta.proxy}


def _dump(archive: zipfile.ZipFile, member: str, model: Model) -> SavedTable:
    fields = [field for field in model._meta.local_concrete_fields if not field.generated]
    columns, count = [field.attname for field in fields], 0
    rows = model._base_manager.order_by().values_list(*columns).iterator(chunk_size=BATCH)
    encode = json.JSONEncoder(default=_as_text, separators=(",", ":")).encode
    with archive.open(member, "w", force_zip64=True) as output:
        while batch := list(islice(rows, BATCH)):
            output.write("".join(encode(row) + "\n" for row in batch).encode())
            count += len(batch)
    return SavedTable(member=member, columns=columns, rows=count)


def _as_text(value: Any) -> str:
    """As each field's `to_python` reads it. Django's own encoder drops microseconds."""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return duration_iso_string(value)
    if isinstance(value, Decimal | UUID):
        return str(value)
    return base64.b64encode(value).decode()


def _plain_type(field: Any) -> type | None:
    """That of the values which go into this column just as JSON gives them. Most do."""
    if field.is_relation:
        return _plain_type(field.target_field)
    if not type(field).__module__.startswith("django."):  # Darwin's own may encrypt
        return None
    if isinstance(field, models.CharField | models.TextField):
        return str
    if isinstance(field, models.IntegerField):
        return int
    return bool if isinstance(field, models.BooleanField) else None


def _load(archive: zipfile.ZipFile, table: SavedTable, model: Model) -> None:
    """In SQL, because `bulk_create` would stamp the present time over `auto_now` fields."""
    database = connections["default"]
    fields: list[Any] = [model._meta.get_field(column) for column in table.columns]
    # In a JSON column that may not be NULL, None is JSON's own null.
    adapters = [f.get_db_prep_save if f.null else f.get_db_prep_value for f in fields]
    plain = [_plain_type(field) for field in fields]
    name, places = database.ops.quote_name, ", ".join(["%s"] * len(fields))
    columns = ", ".join(name(field.column) for field in fields)
    insert = f"INSERT INTO {name(model._meta.db_table)} ({columns}) VALUES ({places})"

    def row(line: bytes) -> list[Any]:
        values = zip(fields, adapters, plain, json.loads(line.decode()), strict=True)
        return [
            value if type(value) is kind else adapt(field.to_python(value), database)
            for field, adapt, kind, value in values
        ]

    count = 0
    with archive.open(table.member) as lines, database.cursor() as cursor:
        while batch := [row(line) for line in islice(lines, BATCH)]:
            cursor.executemany(insert, batch)
            count += len(batch)
    if count != table.rows:
        raise ValueError(f"the backup holds {count:,} of its {table.rows:,} rows")
