"""Making a backup while Darwin runs, and restoring one into an installation that holds nothing."""

import io
import os
import tempfile
import zipfile
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from django.apps import apps
from django.apps.registry import Apps
from django.conf import settings
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.audit.models import Entry
from darwin_site.backups import archive_format
from darwin_site.backups.archive_format import BackupManifest
from darwin_site.core.services import create_tables, prepare, require_unicode
from darwin_site.environment import key_variable
from darwin_site.errors import Refusal
from darwin_site.jobs.heartbeats import pulses
from darwin_site.jobs.models import Heartbeat

MADE = "backup.made"


class Saved(NamedTuple):
    manifest: BackupManifest
    links: list[Path]
    """Symbolic links, which are not followed."""


def back_up(actor: Actor, path: Path, *, now: datetime) -> Saved:
    require(actor, Role.ADMIN, "make a backup")
    path = path.resolve()
    if path.exists():
        raise Refusal("file_exists", f"{path} already exists. Give the backup a new name.")
    try:
        with (
            archive_format.replacing(path) as draft,
            zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            archive.comment = archive_format.MARK
            saved, lacking = _write(archive, now)
    except OSError as error:
        place = (
            error.filename
            if error.filename and archive_format.DRAFT not in error.filename
            else path
        )
        raise Refusal("backup_failed", f"No backup was made. {place}: {error.strerror}.") from error
    if lacking:
        raise _incomplete(f"{path} holds everything else, but", lacking)
    with audit.atomic():
        audit.record(actor, MADE, rows=saved.manifest.row_count)
    return saved


def _write(archive: zipfile.ZipFile, now: datetime) -> tuple[Saved, list[Path]]:
    """Also gives the recorded files that are missing or damaged."""
    copier, lacking = archive_format.Copier(archive), list[Path]()
    # A file that a row names was there before the snapshot or is there after it: copy both times.
    copier.copy()
    while True:
        with archive_format.snapshot():
            known, lacking = lacking, copier.copy_recorded()
            if not set(lacking) <= set(known):
                continue  # They may have been replaced and deleted since the snapshot.
            copier.copy()
            written = BackupManifest(
                format_version=archive_format.FORMAT_VERSION,
                darwin_version=version("darwin-dashboard"),
                created_at=now,
                migrations=sorted(MigrationLoader(connection).applied_migrations),
                keys=settings.DARWIN_KEYS,
                tables=archive_format.dump_tables(archive, apps),
                files=list(copier.files.values()),
            )
        archive.writestr(archive_format.MANIFEST, written.model_dump_json())
        return Saved(written, sorted(copier.links)), lacking


def _incomplete(opening: str, lacking: list[Path]) -> Refusal:
    more = f", as are {len(lacking) - 1:,} more" if lacking[1:] else ""
    message = f"{opening} {lacking[0]} is missing or damaged{more}. See `darwin doctor`."
    return Refusal("files_lacking", message)


def restore(path: Path) -> BackupManifest:
    """Rows go in as their own release knew them, and are then migrated like any others."""
    try:
        with archive_format.open_backup(path) as archive:
            contents = archive_format.read_manifest(archive)
            require_unicode()
            _require_empty()
            _require_stopped()
            new_keys = _keys_to_write(contents)
            archive_format.require_no_clash(archive, contents.files)
            apps = _migrate_to(set(contents.migrations))
            with transaction.atomic():
                archive_format.load_tables(archive, contents, apps)
                archive_format.unpack_files(archive, contents.files)
                _write_keys(new_keys)
    except OSError as error:
        message = f"Nothing was restored. {error.filename or path}: {error.strerror}."
        raise Refusal("restore_failed", message) from error
    settings.DARWIN_KEYS.update(contents.keys)
    prepare()
    with audit.atomic():
        audit.record(System.COMMAND_LINE, "backup.restored", made=contents.created_at.isoformat())
    if lacking := [one.path for one in archive_format.file_records() if not one.is_intact()]:
        raise _incomplete("Everything else was restored, but", lacking)
    return contents


def _require_empty() -> None:
    """Whatever anybody does is audited, so an empty log means that nothing can be lost."""
    has_log = Entry._meta.db_table in connection.introspection.table_names()
    if has_log and Entry.objects.exists():
        raise Refusal(
            "not_empty",
            "This installation holds data, which a restore would replace. Point DARWIN_HOME at a "
            "new folder, or DATABASE_URL at a new database.",
        )


def _require_stopped() -> None:
    """A running process would carry on with the keys that the restore replaces."""
    if Heartbeat._meta.db_table not in connection.introspection.table_names():
        return
    if running := sorted({beat.process for pulse in pulses() for beat in pulse.alive}):
        raise Refusal(
            "still_running",
            f"Darwin is running on this installation ({', '.join(running)}). Stop all of its "
            "processes, restore, then start them again.",
        )


def _keys_to_write(contents: BackupManifest) -> dict[str, str]:
    differing = {n: key for n, key in contents.keys.items() if key != settings.DARWIN_KEYS[n]}
    for variable in map(key_variable, differing):
        if os.environ.get(variable):
            raise Refusal(
                "key_mismatch",
                f"{variable} is not the key that the backup was made with. Unset or correct it.",
            )
    return differing


def _write_keys(keys: dict[str, str]) -> None:
    """The old ones are put aside, in case another database was written with them."""
    if not keys:
        return
    folder = settings.DARWIN_HOME / "keys"
    aside = Path(tempfile.mkdtemp(prefix="replaced-", dir=folder))
    for name, key in keys.items():
        (folder / name).rename(aside / name)
        archive_format.write_file(folder / name, io.BytesIO(key.encode()), 0o600)


def _migrate_to(wanted: set[tuple[str, str]]) -> Apps:
    executor = MigrationExecutor(connection)
    graph = executor.loader.graph
    if not wanted <= graph.nodes.keys():
        raise archive_format.too_new()
    ordered = [node for leaf in graph.leaf_nodes() for node in graph.forwards_plan(leaf)]
    by_age = [node for node in dict.fromkeys(ordered) if node in wanted]
    newest: dict[str, str | None] = dict(by_age)
    if not executor.loader.applied_migrations:
        create_tables(executor, by_age)
        executor = MigrationExecutor(connection)
    # Django goes one way at a time: back from what is too new, then on to what is missing.
    ahead = {app for app, _ in executor.loader.applied_migrations.keys() - wanted}
    executor.migrate([(app, newest.get(app)) for app in sorted(ahead)])
    return MigrationExecutor(connection).migrate(list(newest.items())).apps
