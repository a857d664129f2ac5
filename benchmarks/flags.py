"""How fast a real `darwin web` evaluates flags, against its own route for events.

    uv run python -m benchmarks.flags [--requests 400] [--experiments 3] [--postgres BIN]

One client on loopback sends each kind of request in turn, so that a busy machine slows them alike.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import defaultdict
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.checkouts import THIS, Installation
from benchmarks.importing import simulated
from benchmarks.ingest import serving
from benchmarks.servers import DARWIN, free_port, postgres

TASKS = [{"id": "buy", "start": {"route": "/cart"}, "success": {"route": "/thanks"}}]
BULK = "/ofrep/v1/evaluate/flags"
BASELINE = "one event, to the ingest route"


def medians(database_url: str, requests: int, experiments: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as home:
        darwin = Installation(THIS, Path(home), database_url)
        key = darwin.run("target", "add", "shop", "--json")[0]["ingest_key"]
        (tasks := Path(home, "tasks.json")).write_text(json.dumps(TASKS))
        darwin.run("target", "tasks", "shop", str(tasks))
        for number in range(experiments):
            darwin.run("experiment", "start", "shop", f"flag-{number}", "--task=buy", "--json")
        port, events, seconds = free_port(), simulated(requests), defaultdict(list)
        with serving([*DARWIN, "web", f"--port={port}"], port, darwin):
            connection = HTTPConnection("127.0.0.1", port, timeout=60)
            for number in range(requests):
                one, other = ({"context": {"targetingKey": f"{who}{number}"}} for who in "ab")
                turns = {
                    BASELINE: (f"/api/telemetry/events?key={key}", {"events": [next(events)]}),
                    "all flags, a new person": (BULK, one),
                    "all flags, a known person": (BULK, one),
                    "one flag, a new person, with their exposure": (f"{BULK}/flag-0", other),
                    "one flag, a known person": (f"{BULK}/flag-0", other),
                }
                for name, (path, body) in turns.items():
                    start = time.perf_counter()
                    connection.request(
                        "POST", path, json.dumps(body).encode(), {"Authorization": f"Bearer {key}"}
                    )
                    response = connection.getresponse()
                    answer = response.read()
                    seconds[name].append(time.perf_counter() - start)
                    assert response.status == HTTPStatus.OK, answer
    return {name: statistics.median(taken) for name, taken in seconds.items()}


def report(database: str, url: str, options: argparse.Namespace) -> None:
    found = medians(url, options.requests, options.experiments)
    print(f"{database}, {options.experiments} experiments")
    for name, seconds in found.items():
        print(f"  {name:<44} {1_000 * seconds:5.1f} ms  {seconds / found[BASELINE]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=400)
    parser.add_argument("--experiments", type=int, default=3)
    parser.add_argument("--postgres", type=Path, metavar="BIN")
    options = parser.parse_args()
    report("SQLite", "", options)
    if options.postgres:
        with postgres(options.postgres) as server:
            report("PostgreSQL", server.url, options)


if __name__ == "__main__":
    main()
