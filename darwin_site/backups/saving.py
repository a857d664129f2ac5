"""Making a backup while Darwin runs."""

import zipfile
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from django.apps import apps
from django.conf import settings
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.backups import files, manifest, tables
from darwin_site.backups.manifest import Manifest
from darwin_site.errors import Refusal

MADE = "backup.made"


class Saved(NamedTuple):
    manifest: Manifest
    links: list[Path]
    """Symbolic links, which are not followed."""


def back_up(actor: Actor, path: Path, *, now: datetime) -> Saved:
    require(actor, Role.ADMIN, "make a backup")
    path = path.resolve()
    if path.exists():
        raise Refusal("file_exists", f"{path} already exists. Give the backup a new name.")
    try:
        with (
            files.replacing(path) as draft,
            zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            archive.comment = manifest.MARK
            saved = _write(archive, files.Copier(archive), now)
    except OSError as error:
        place = error.filename if error.filename and files.DRAFT not in error.filename else path
        raise Refusal("backup_failed", f"No backup was made. {place}: {error.strerror}.") from error
    with audit.atomic():
        audit.record(actor, MADE, rows=saved.manifest.row_count)
    return saved


def _write(archive: zipfile.ZipFile, copier: files.Copier, now: datetime) -> Saved:
    # A file that a row names was there before the snapshot or is there after it: copy both times.
    copier.copy()
    with tables.snapshot():
        copier.copy()
        loader = MigrationLoader(connection)
        written = Manifest(
            format_version=manifest.FORMAT_VERSION,
            darwin_version=version("darwin-dashboard"),
            created_at=now,
            migrations=sorted(loader.applied_migrations),
            keys=settings.DARWIN_KEYS,
            tables=tables.dump(archive, apps),
            files=list(copier.files.values()),
        )
    archive.writestr(manifest.NAME, written.model_dump_json())
    return Saved(written, sorted(copier.links))
