from collections.abc import Iterator

from django.conf import settings
from django.db import DatabaseError, connection

from darwin_site.addresses import ingest_url, is_reachable_by_visitors
from darwin_site.core.installation import prepare
from darwin_site.errors import Refusal
from darwin_site.registry import Finding


def check() -> Iterator[Finding]:
    yield Finding("Home", "ok", str(settings.DARWIN_HOME))
    try:
        prepare()
    except DatabaseError as error:
        fix = "Check DATABASE_URL and that the server is running, or that the disk has room."
        yield Finding("Database", "broken", str(error).partition("\n")[0], fix)
    except Refusal as refusal:
        yield Finding("Keys", "broken", refusal.message)
    else:
        yield Finding("Database", "ok", f"{connection.display_name}, up to date")
        yield Finding("Keys", "ok", "they match the database")

    if is_reachable_by_visitors():
        yield Finding("Public address", "ok", ingest_url())
    else:
        yield Finding(
            "Public address",
            "missing",
            "only browsers on this machine can send events",
            "Set DARWIN_PUBLIC_URL or DARWIN_INGEST_URL to an address that visitors can reach.",
        )
