"""How many events a real `darwin web` takes over HTTP, against a bare server.

    uv run python -m benchmarks.ingest [--requests 400] [--batches 1 20 500] [--postgres BIN]

Both servers are gunicorn with one process and eight threads, on loopback, and commit before they
answer. The bare one parses the body and inserts it, with no framework and no checks. `--postgres`
names the folder of initdb, and repeats everything on a throwaway PostgreSQL with fsync on.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.importing import FIELDS, bare_insert, bare_row, bare_table, simulated
from benchmarks.servers import DARWIN, free_port, postgres

CLIENTS = 4
BURST = 500
"""A run stays within a target's burst, so that it measures the server and not its rate limit."""
MAX_EVENTS = 50_000

_turn = threading.Lock()


@cache
def _bare_database() -> tuple[Any, str]:
    if not (url := os.environ["DATABASE_URL"]):
        return bare_table(Path(os.environ["DARWIN_HOME"], "bare.db")), bare_insert("?")
    database = psycopg.connect(url)
    columns = ", ".join(f"{name} text" for name in (*FIELDS, "properties"))
    database.execute(f"CREATE TABLE event ({columns}, UNIQUE (eventId))")
    database.execute("CREATE INDEX ON event (sessionId)")
    return database, bare_insert("%s")


def bare_server(environ: dict[str, Any], respond: Callable[..., Any]) -> list[bytes]:
    rows = [bare_row(event) for event in json.load(environ["wsgi.input"])["events"]]
    with _turn:
        database, insert = _bare_database()
        database.cursor().executemany(insert, rows)
        database.commit()
    respond("200 OK", [])
    return [json.dumps({"accepted": len(rows)}).encode()]


@contextmanager
def serving(command: list[str], port: int, env: dict[str, str]) -> Iterator[None]:
    with subprocess.Popen(command, env=env) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


def send(port: int, key: str, bodies: list[bytes]) -> int:
    connection, accepted = HTTPConnection("127.0.0.1", port, timeout=60), 0
    for body in bodies:
        connection.request("POST", f"/api/telemetry/events?key={key}", body)
        accepted += json.load(connection.getresponse())["accepted"]
    connection.close()
    return accepted


def rate(port: int, key: str, batches: list[list[Any]]) -> float:
    """Events a second. The first batch warms the server, and is not timed."""
    first, *bodies = (json.dumps({"events": batch}).encode() for batch in batches)
    send(port, key, [first])
    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        shares = [bodies[client::CLIENTS] for client in range(CLIENTS)]
        accepted = sum(pool.map(partial(send, port, key), shares))
    assert accepted == sum(map(len, batches[1:]))
    return accepted / (time.perf_counter() - start)


def compare(name: str, database_url: str, sizes: list[int], requests: int) -> None:
    with tempfile.TemporaryDirectory() as home:
        env = {k: v for k, v in os.environ.items() if not k.startswith("DARWIN_")}
        env |= {"DARWIN_HOME": home, "DATABASE_URL": database_url, "REDIS_URL": ""}
        events, runs = simulated(MAX_EVENTS * len(sizes)), []
        for size in sizes:
            add = [*DARWIN, "target", "add", f"batches-of-{size}", "--json"]
            key = json.loads(subprocess.check_output(add, env=env))["ingest_key"]
            count = min(requests, BURST, MAX_EVENTS // size)
            runs.append((key, [[next(events) for _ in range(size)] for _ in range(count)]))
        port, rates = free_port(), []
        bare = [sys.executable, "-m", "gunicorn", f"--bind=127.0.0.1:{port}", "--threads=8"]
        bare += ["--log-level=warning", "--no-control-socket", "benchmarks.ingest:bare_server"]
        for command in (bare, [*DARWIN, "web", f"--port={port}"]):
            with serving(command, port, env):
                rates.append([rate(port, *run) for run in runs])
    for size, baseline, ours in zip(sizes, *rates, strict=True):
        print(
            f"{name:<10} batches of {size:>3}: {ours:>6,.0f} events a second, "
            f"bare {baseline:>6,.0f}, ratio {ours / baseline:.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=400)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 20, 500])
    parser.add_argument("--postgres", type=Path, metavar="BIN")
    options = parser.parse_args()
    compare("SQLite", "", options.batches, options.requests)
    if options.postgres:
        with postgres(options.postgres) as server:
            compare("PostgreSQL", server.url, options.batches, options.requests)


if __name__ == "__main__":
    main()
