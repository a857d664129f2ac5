"""What a call costs, in CPU time and in queries of the database."""

import cProfile
import os
import re
import resource
import socket
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import servers

GROUPS = ("requests", "scheduled", "commands")


class Cost(NamedTuple):
    seconds: float
    first_seconds: float
    """Before any cache held its answer."""
    queries: int


def cpu_seconds() -> float:
    """Of every thread, and of the child processes that have ended."""
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in used)


class Meter:
    def __init__(self, groups: list[str], only: re.Pattern[str], profiles: Path | None) -> None:
        self.groups, self.only, self.profiles = groups, only, profiles
        self.costs: dict[tuple[str, str], Cost] = {}
        self.queries = 0

    def count(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        self.queries += 1
        return execute(*arguments)

    def wants(self, name: str) -> bool:
        return bool(self.only.search(name))

    def time(self, group: str, name: str, call: Callable[[], Any], *, times: int = 2) -> Any:
        """Keeps the quickest of `times` calls. Of namesakes, it keeps the slowest."""
        taken = []
        with cProfile.Profile() if self.profiles else nullcontext() as profile:
            for _ in range(times):
                self.queries, start = 0, cpu_seconds()
                result = call()
                taken.append(cpu_seconds() - start)
        cost = Cost(min(taken), taken[0], self.queries)
        self.costs[group, name] = max(cost, self.costs.get((group, name), cost))
        if self.profiles and profile:
            self.profiles.mkdir(parents=True, exist_ok=True)
            profile.dump_stats(self.profiles / re.sub(r"\W+", "-", name))
        return result


def measure_installation(home: Path, scale: int, options: Namespace) -> dict[tuple[str, str], Cost]:
    is_new = not home.exists()
    with socket.socket() as nobody:  # bound and never listening, so no model is found
        nobody.bind(("127.0.0.1", 0))
        os.environ["OLLAMA_HOST"] = f"127.0.0.1:{nobody.getsockname()[1]}"
        servers.set_up_darwin(home)

        from benchmarks.timing import calls, installation  # these need Django to be set up

        if is_new:
            installation.fill(scale, options.seed)
        print(f"Scale {scale}: {installation.describe()}", file=sys.stderr, flush=True)
        meter = Meter(
            options.groups, options.only, options.profile and options.profile / str(scale)
        )
        calls.time_everything(meter)
    return meter.costs
