"""Looking after the database: migrating it, checking its keys and clearing its free space."""

import fcntl
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.core.management import call_command
from django.db import connection, migrations
from django.db.migrations.executor import MigrationExecutor

from darwin_site.core.models import KeyFingerprint
from darwin_site.environment import key_variable
from darwin_site.errors import Refusal
from darwin_site.jobs.engine import RunAgain
from darwin_site.lib.hashing import sha256

VACUUM_PAUSE = timedelta(minutes=5)
WORTH_SHRINKING_BYTES = 50_000_000


def prepare() -> None:
    require_unicode()
    # Processes that start together take turns; the later ones find nothing left to do.
    with (settings.DARWIN_HOME / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        executor = MigrationExecutor(connection)
        if executor.migration_plan(newest := executor.loader.graph.leaf_nodes()):
            if executor.loader.applied_migrations:
                sys.stderr.write("Upgrading the database. It is safe to interrupt.\n")
            else:
                create_tables(executor, newest)
            call_command("migrate", interactive=False, verbosity=0)
        check_keys()


def create_tables(executor: MigrationExecutor, targets: Sequence[tuple[str, str]]) -> None:
    """Give an empty database the tables that migrating to `targets` would end with.

    Replaying the migrations takes ten times as long, since each operation rebuilds most models.
    """
    plan = [migration for migration, _ in executor.migration_plan(list(targets))]
    state = executor.loader.project_state(list(targets))
    executor.recorder.ensure_schema()
    with connection.schema_editor() as editor:
        for model in state.apps.get_models():
            if model._meta.can_migrate(connection):
                editor.create_model(model)
        for migration in plan:
            for operation in filter(_builds_by_hand, migration.operations):
                operation.database_forwards(migration.app_label, editor, state, state)
            executor.recorder.record_applied(migration.app_label, migration.name)
            for replaced in migration.replaces:
                executor.recorder.record_applied(*replaced)


def _builds_by_hand(operation: object) -> bool:
    """Code that only rewrites rows has none to rewrite here, and is known by having no undoing."""
    if isinstance(operation, migrations.RunPython):
        return operation.reverse_code not in (None, migrations.RunPython.noop)
    return isinstance(operation, migrations.RunSQL)


def require_unicode() -> None:
    """A server that was installed with no locale makes databases that fail at the first “ or é."""
    if connection.vendor != "postgresql":
        return
    with connection.cursor() as cursor:
        cursor.execute("SHOW server_encoding")
        [encoding] = cursor.fetchone()
    if encoding != "UTF8":
        raise Refusal(
            "database_encoding",
            f"The database is in {encoding}, and Darwin needs UTF8. Make one with "
            "`createdb --encoding UTF8 --locale C --template template0 NAME`.",
        )


def check_keys() -> None:
    for name, key in settings.DARWIN_KEYS.items():
        fingerprint = sha256(f"fingerprint:{key}")
        known, _ = KeyFingerprint.objects.get_or_create(
            name=name, defaults={"fingerprint": fingerprint}
        )
        if known.fingerprint != fingerprint:
            raise Refusal(
                "key_mismatch",
                f"The {name} key is not the one that this database was written with. Restore "
                f"{settings.DARWIN_HOME / 'keys' / name}, or set {key_variable(name)} to it.",
            )


def shrink() -> None:
    """Give SQLite's free pages back to the disk, once they are nearly all of a large file."""
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        free, pages, size = cursor.execute(
            "SELECT * FROM pragma_freelist_count, pragma_page_count, pragma_page_size"
        ).fetchone()
    if free * size > WORTH_SHRINKING_BYTES and free > 0.8 * pages:
        with suppress(RunAgain):  # The next checkpoint finishes it.
            vacuum()


def vacuum() -> None:
    """For a job. SQLite leaves deleted text in its pages and its log until they are rewritten."""
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
        is_busy, _, _ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_busy:
        raise RunAgain(VACUUM_PAUSE, "Waiting for a long reading of the database, such as a backup")
