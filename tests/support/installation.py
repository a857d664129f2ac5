"""A whole Darwin in its own processes, on PostgreSQL and Redis when the suite is given them."""

import os
import re
import signal
import subprocess
import sys
import uuid
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import psycopg
import pytest
import redis

from tests.support.programs import free_port, wait_for

PROGRAM = (sys.executable, "-m", "darwin_site")


class Installation:
    def __init__(self, folder, **variables):
        self.folder = folder
        self.home = folder / "home"
        self.env = {**os.environ, "DARWIN_HOME": str(self.home), **variables}

    def run(self, *arguments, check=True):
        done = subprocess.run(
            [*PROGRAM, *map(str, arguments)], env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0 or not check, done.stderr
        return done

    @contextmanager
    def serving(self, command="serve", port=None):
        port = port or free_port()
        self.url = f"http://127.0.0.1:{port}"
        log = self.folder / f"{command}.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*PROGRAM, command, "--port", str(port)],
                env=self.env,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.output = log.read_text
        try:
            wait_for(
                lambda: "is running" in self.output() or self.process.poll() is not None,
                "Darwin to start",
                seconds=120,
            )
            assert self.process.poll() is None, self.output()
            yield self
        finally:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(15)
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            print(self.output())  # noqa: T201  (pytest shows it when the test fails)

    def setup_link(self):
        return wait_for(lambda: re.search(r"http\S+/setup/\S+", self.output()), "the link")[0]


@contextmanager
def _own_database():
    if not (server := os.environ.get("TEST_DATABASE_URL")):
        yield ""
        return
    name = f"darwin_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield urlsplit(server)._replace(path=f"/{name}").geturl()
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def _own_broker():
    if not (server := os.environ.get("TEST_REDIS_URL")):
        return ""
    number = 1 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 15
    url = urlsplit(server)._replace(path=f"/{number}").geturl()
    with redis.Redis.from_url(url) as client:
        client.flushdb()
    return url


@pytest.fixture
def installation(tmp_path):
    with _own_database() as database:
        yield Installation(tmp_path, DATABASE_URL=database, REDIS_URL=_own_broker())
