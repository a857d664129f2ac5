"""A released migration never changes, so whatever one imports can never move."""

import ast
import json
import sys
from contextlib import closing
from pathlib import Path

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from tests.support.databases import POSTGRES

MEANT_TO_STAY = {
    "darwin_site.records",
    "darwin_site.validators",
    "learning.fields",
    "learning.validators",
    "mutations.targets.ingest_keys",
    "mutations.targets.validators",
}
PACKAGES = {"darwin_site", "harness", "intake", "learning", "mutations", "vault"}


def imports_of(module):
    for node in ast.walk(ast.parse(Path(sys.modules[module].__file__).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_migrations_import_only_the_modules_that_are_meant_to_stay():
    migrations = MigrationLoader(None).disk_migrations.values()
    imported = {name for each in migrations for name in imports_of(each.__module__)}
    assert {name for name in imported if name.split(".")[0] in PACKAGES} == MEANT_TO_STAY


def described(database):
    """Each table's columns, rules and number of rows. The rules' names are left out."""
    look, found = database.introspection, {}
    with database.cursor() as cursor:
        for table in look.table_names(cursor):
            columns = {c.name: c[1:] for c in look.get_table_description(cursor, table)}
            rules = [
                json.dumps(rule | {"definition": None}, sort_keys=True)
                for rule in look.get_constraints(cursor, table).values()
            ]
            cursor.execute(f"SELECT count(*) FROM {table}")
            found[table] = columns, sorted(rules), cursor.fetchone()
        if not POSTGRES:
            cursor.execute("SELECT sql FROM sqlite_master WHERE type = 'trigger'")
            found["triggers"] = {sql for [sql] in cursor if "TRIGGER sizes_" not in sql}
    del found["core_keyfingerprint"]  # the suite's database has had no command run on it
    return found


@pytest.mark.slow
@pytest.mark.stack
def test_a_new_database_is_the_one_that_its_migrations_would_make(db, new_installation):
    new_installation.run("audit", "verify")
    name = new_installation.env["DATABASE_URL"].rpartition("/")[2] if POSTGRES else None
    with closing(connection.copy()) as created:
        created.settings_dict["NAME"] = name or new_installation.home / "darwin.sqlite3"
        assert described(created) == described(connection)
