"""A released migration never changes, so whatever one imports can never move."""

import ast
import sys
from pathlib import Path

from django.db.migrations.loader import MigrationLoader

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
