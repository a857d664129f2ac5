"""Learning and replaying a skill, for the benchmarks that measure it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from typing import Any

from harness.browser.requests import SemanticStep, Setup
from harness.browser.session import Browser
from harness.skills.induction import induce
from harness.skills.portable.program import Check, Program


class NotLearned(Exception):
    pass


def learn(contract: dict[str, Any], origin: str) -> Program:
    post = tuple(Check(**each) for each in contract["postconditions"])
    forbidden = tuple(Check(**each) for each in contract.get("forbidden_states", ()))
    start = contract["preconditions"][0]["value"]
    with (
        Browser(seconds=300) as browser,
        browser.context(Setup((origin,), contract["inputs"], postconditions=post)) as tab,
    ):
        tab.open(start)
        steps = []
        for x in contract["steps"]:
            outcome = tab.perform(
                SemanticStep(
                    x["action_kind"],
                    x["name"],
                    tuple(x.get("expected_roles", ())),
                    x.get("test_data_symbolic_ref"),
                    x.get("within", ""),
                )
            )
            if outcome.problem:
                raise NotLearned(outcome.problem)
            steps.append(outcome.step)
    return induce(start, steps, inputs=contract["inputs"], postconditions=post, forbidden=forbidden)


@contextmanager
def served(handler: Any) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
