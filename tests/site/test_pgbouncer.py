"""Darwin behind the real PgBouncer, in transaction mode and with no setting of its own."""

import json
import os
import subprocess
from urllib.parse import urlsplit

import psycopg
import pytest
from django.db import connection, transaction

from darwin_site.access.models import User
from darwin_site.core.postgresql import base
from tests.support.databases import POSTGRES, postgres_database
from tests.support.installation import Installation
from tests.support.programs import find_program, free_port, wait_for

pytestmark = pytest.mark.postgres

# Each connection is wiped after each transaction, so nothing can work by the luck of the draw.
SETTINGS = """
[databases]
* = host={server.hostname} port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {folder}/users.txt
pool_mode = transaction
server_reset_query = DISCARD ALL
server_reset_query_always = 1
"""


@pytest.fixture(scope="module")
def pooler(tmp_path_factory):
    """Its address, to which a database's name is added."""
    program = find_program("pgbouncer", "/usr/sbin/pgbouncer", hint="apt install pgbouncer")
    server, port, folder = urlsplit(POSTGRES), free_port(), tmp_path_factory.mktemp("pgbouncer")
    (folder / "users.txt").write_text(f'"{server.username}" "{server.password}"')
    (folder / "pgbouncer.ini").write_text(SETTINGS.format(server=server, port=port, folder=folder))
    not_root = ["--user", "nobody"] if os.geteuid() == 0 else []
    log = folder / "log"
    with (
        log.open("w") as output,
        subprocess.Popen([program, *not_root, folder / "pgbouncer.ini"], stderr=output) as process,
    ):
        try:
            wait_for(lambda: "process up" in log.read_text(), "PgBouncer", seconds=20)
            yield f"postgres://{server.username}:{server.password}@127.0.0.1:{port}/"
        finally:
            process.terminate()


@pytest.fixture
def pooled(pooler, transactional_db, monkeypatch):
    connection.close()
    monkeypatch.setitem(connection.settings_dict, "PORT", urlsplit(pooler).port)
    yield
    connection.close()


def test_a_long_read_comes_whole_while_its_reader_writes(pooled, monkeypatch):
    monkeypatch.setattr(base, "IN_MEMORY_BYTES", 100)
    names = [f"person-{number:02}" for number in range(25)]
    User.objects.bulk_create(User(username=name) for name in names)
    people = User.objects.order_by("username")

    with transaction.atomic():
        assert [one.username for one in people.iterator(4)] == names
    seen = []
    for person in people.iterator(4):
        seen.append(person.username)
        people.filter(pk=person.pk).update(username=f"z-{person.username}")

    assert seen == names
    assert people.filter(username__startswith="z-").count() == len(names)
    assert list(people.filter(username="nobody").iterator()) == []


@pytest.mark.slow
def test_an_installation_migrates_imports_verifies_and_restores(pooler, tmp_path):
    (log := tmp_path / "log.csv").write_text("user,event,time\nann,seen,2026-03-02 23:30")
    with postgres_database(migrated=False) as first, postgres_database(migrated=False) as second:
        with psycopg.connect(POSTGRES, autocommit=True) as server:
            server.execute(f"ALTER DATABASE {first} SET TimeZone = 'Asia/Tokyo'")
        darwin, copy = (
            Installation(tmp_path / name, DATABASE_URL=f"{pooler}{name}?pgbouncer=true")
            for name in (first, second)
        )
        darwin.run("target", "add", "shop")
        darwin.run("events", "import", "shop", log)
        darwin.run("evidence", "build", "shop")
        verified = darwin.run("audit", "verify", "--json").stdout
        darwin.run("backup", tmp_path / "backup.zip")
        copy.run("restore", tmp_path / "backup.zip")

        assert json.loads(verified)["entries"] >= 3
        assert json.loads(copy.run("evidence", "build", "shop", "--json").stdout)["events"] == 1
