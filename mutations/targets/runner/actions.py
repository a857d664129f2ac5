"""The steps of the workflows on GitHub Actions, one for each job.

`fetch`, `announce` and `report` hold the callback secret. `implement` and `validate` run generated
code. Files pass between them as artifacts, which any job can replace, so each file's hash travels
as an output of the job that wrote it, which no other job can change.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import codex
from .calls import Line
from .failure import Failure
from .job import Job
from .signing import sha256

MAX_FILE_BYTES = 10_000_000

Interrupted = Callable[[], bool]


def fetch(_: Interrupted) -> None:
    assignment = Line(os.environ).call("manifest")
    _hand_on("assignment", assignment)
    _set_output("agent", json.loads(assignment)["implementer"].get("agent", ""))


def implement(interrupted: Interrupted) -> None:
    variables = _variables("DARWIN_IMPLEMENTER_VARIABLES")
    for name in (codex.KEY, codex.ADDRESS, codex.MODEL):
        if value := os.environ.get(name):
            variables[name] = value
    request = {**_take("assignment"), "implementerVariables": variables, "validate": False}
    _finish("change", _run(request, interrupted))


def announce(_: Interrupted) -> None:
    _tell("validating")


def validate(interrupted: Interrupted) -> None:
    assignment, change = _take("assignment"), _take("change")
    source = assignment["implementer"]
    rollback = "commit" in source or bool(source.get("rollback"))
    patch = {"patch": change["patch"], "onto": source.get("onto"), "rollback": rollback}
    result = _run({**assignment, "implementer": patch}, interrupted)
    _finish("validation", {**result, "patch": ""})


def report(_: Interrupted) -> None:
    """What the other jobs wrote is passed on as text. It is not even parsed here."""
    facts = {
        "implemented": os.environ["DARWIN_IMPLEMENTED"],
        "validated": os.environ["DARWIN_VALIDATED"],
        "changeHash": os.environ["DARWIN_CHANGE_HASH"],
        **{name: _read(name).decode(errors="replace") for name in ("change", "validation")},
    }
    _tell("result", json.dumps(facts, ensure_ascii=False).encode())


STEPS = {step.__name__: step for step in (fetch, implement, announce, validate, report)}


def _tell(step: str, body: bytes = b"") -> None:
    try:
        Line(os.environ).call(step, body)
    except Failure as failure:
        if failure.code != "step_repeated":  # an earlier try arrived, and its reply was lost
            raise


def _run(request: dict[str, Any], interrupted: Interrupted) -> dict[str, Any]:
    workspace = os.environ["GITHUB_WORKSPACE"]
    events: dict[str, Any] = {}
    here = {
        "repository": workspace,
        "manifestHash": os.environ["DARWIN_MANIFEST_HASH"],
        "hide": [workspace, os.environ["RUNNER_TEMP"]],
        "validationVariables": _variables("DARWIN_VALIDATION_VARIABLES"),
    }
    Job(request | here, events.update, interrupted).run()
    return dict(events["result"])


def _finish(name: str, result: dict[str, Any]) -> None:
    _hand_on(name, json.dumps(result, ensure_ascii=False).encode(errors="replace"))
    if not result["ok"]:
        # Logs can be public, and obey commands that are printed to them.
        raise Failure(result["code"], "The review page in Darwin has the details.")


def _variables(name: str) -> dict[str, str]:
    """One secret that holds a line of NAME=value for each variable."""
    lines = [line.strip() for line in os.environ.get(name, "").splitlines()]
    pairs = [line.partition("=") for line in lines if line and not line.startswith("#")]
    if not all(key.isidentifier() and equals for key, equals, _ in pairs):
        raise Failure("invalid_variables", f"Each line of {name} must be NAME=value.")
    return {key: value for key, _, value in pairs}


def _file(name: str) -> Path:
    return Path(os.environ["RUNNER_TEMP"], f"darwin-{name}", f"{name}.json")


def _hand_on(name: str, content: bytes) -> None:
    _file(name).parent.mkdir(exist_ok=True)
    _file(name).write_bytes(content)
    _set_output("hash", sha256(content))


def _take(name: str) -> dict[str, Any]:
    content = _read(name)
    if sha256(content) != os.environ[f"DARWIN_{name.upper()}_HASH"]:
        raise Failure("artifact_altered", f"The {name} is not the one that its job wrote.")
    return dict(json.loads(content))


def _read(name: str) -> bytes:
    """Nothing, for whatever is not a plain file within the limit."""
    file = _file(name)
    if file.is_symlink() or not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
        return b""
    return file.read_bytes()


def _set_output(name: str, value: str) -> None:
    with Path(os.environ["GITHUB_OUTPUT"]).open("a") as outputs:
        outputs.write(f"{name}={value}\n")
