"""An empty database in memory, so that a replay uses the real router and leaves no trace."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.utils import ConnectionHandler

NEEDED = ("learning", "darwin_site", "django.contrib.auth", "django.contrib.contenttypes")


@contextmanager
def scratch_store() -> Iterator[None]:
    """Stands in for the installation's database, in this thread only."""
    memory = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
    scratch = ConnectionHandler({DEFAULT_DB_ALIAS: memory})[DEFAULT_DB_ALIAS]
    real, connections[DEFAULT_DB_ALIAS] = connections[DEFAULT_DB_ALIAS], scratch
    try:
        with scratch.schema_editor() as editor:
            for app in apps.get_app_configs():
                for model in app.get_models() if app.name.startswith(NEEDED) else ():
                    if model._meta.managed and not model._meta.proxy:
                        editor.create_model(model)
        yield
    finally:
        connections[DEFAULT_DB_ALIAS] = real
        if scratch.connection:
            scratch.connection.close()  # Django itself never closes a database in memory
