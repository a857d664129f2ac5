"""The steps of the workflows on GitHub Actions, one for each job.

`fetch`, `announce` and `report` hold the callback secret. `implement` and `validate` run generated
code. Files pass between them as artifacts, which any job can replace, so each file's hash travels
as an output of the job that wrote it, which no other job can change.
"""

import json
import os
import time
from collections.abc import Callable, Mapping
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from .agents import READY
from .errors import RunnerError
from .job import RunnerJob
from .signing import MAX_BODY_BYTES, SIGNATURE, CallbackScope, SignedCall, same, sha256, sign_reply

CALL_SECONDS = 60
PAUSES = (0, 1, 5, 15, 30, 60, 120)

MAX_FILE_BYTES = 10_000_000
Interrupted = Callable[[], bool]


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class CallbackClient:
    """A workflow's signed calls to Darwin. Only jobs that run no generated code make them."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._secret = environment.get("DARWIN_CALLBACK_SECRET", "").strip()
        self._run = environment["GITHUB_RUN_ID"]
        self._subject = CallbackScope(
            callback_url=environment["DARWIN_CALLBACK_URL"],
            execution=environment["DARWIN_EXECUTION_ID"],
            round=environment["DARWIN_ROUND"],
            repository=environment["GITHUB_REPOSITORY"].lower(),
            manifest_id=environment["DARWIN_MANIFEST_ID"],
            manifest_hash=environment["DARWIN_MANIFEST_HASH"],
        )
        if not self._secret:
            raise RunnerError(
                "no_callback_secret",
                "The repository has no Actions secret DARWIN_CALLBACK_SECRET. "
                "Make one on the target's Setup page in Darwin.",
            )
        if not self._subject.callback_url.startswith(("https://", "http://")):
            raise RunnerError("invalid_request", "The callback address must start with https://.")

    def call(self, step: str, body: bytes = b"") -> bytes:
        """Darwin's reply. Tries for four minutes, which covers a restart of Darwin."""
        for pause in PAUSES:
            time.sleep(pause)
            try:
                return self._send(step, body)
            except HTTPError as error:
                if error.code < 500 and error.code not in (408, 429):
                    raise _refusal(error) from None
                trouble = f"status {error.code}"
            except (OSError, HTTPException) as error:
                trouble = str(error)
        raise RunnerError("darwin_unreachable", f"Darwin cannot be reached: {trouble}")

    def _send(self, step: str, body: bytes) -> bytes:
        call = SignedCall(step, self._run, str(time.time_ns() // 1_000_000), sha256(body))
        signature = call.signature(self._secret, self._subject)
        headers = {"Content-Type": "application/json", "User-Agent": "darwin-runner"}
        headers |= {**call.headers(), SIGNATURE: signature}
        message = Request(f"{self._subject.callback_url}{step}/", body, headers)
        with build_opener(_NoRedirects).open(message, timeout=CALL_SECONDS) as response:
            reply: bytes = response.read(MAX_BODY_BYTES)
            claimed = response.headers.get(SIGNATURE, "")
        if not same(claimed, sign_reply(self._secret, signature, reply)):
            raise RunnerError("forged_reply", "The reply is not signed with the callback secret.")
        return reply


def _refusal(error: HTTPError) -> RunnerError:
    try:
        said = json.loads(error.read(10_000))["error"]
        return RunnerError(str(said["code"]), f"Darwin refused the call: {said['message']}")
    except (OSError, ValueError, KeyError, TypeError):
        return RunnerError(
            "call_refused", f"The callback address answered with status {error.code}."
        )


def fetch(_: Interrupted) -> None:
    assignment = CallbackClient(os.environ).call("manifest")
    _write_artifact("assignment", assignment)
    _set_output("agent", json.loads(assignment)["implementer"].get("agent", ""))


def implement(interrupted: Interrupted) -> None:
    variables = _variables("DARWIN_IMPLEMENTER_VARIABLES")
    assignment = _load_artifact("assignment")
    # An agent is not given another's key. A command may be either of them.
    chosen = READY.get(assignment["implementer"].get("agent"))
    for agent in [chosen] if chosen else READY.values():
        names = (agent.key, agent.address, agent.model)
        variables |= {name: os.environ[name] for name in names if os.environ.get(name)}
    request = {**assignment, "implementerVariables": variables, "validate": False}
    _finish("change", _run(request, interrupted))


def announce(_: Interrupted) -> None:
    _notify("validating")


def validate(interrupted: Interrupted) -> None:
    assignment, change = _load_artifact("assignment"), _load_artifact("change")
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
        **{
            name: _read_artifact(name).decode(errors="replace") for name in ("change", "validation")
        },
    }
    _notify("result", json.dumps(facts, ensure_ascii=False).encode())


STEPS = {step.__name__: step for step in (fetch, implement, announce, validate, report)}


def _notify(step: str, body: bytes = b"") -> None:
    try:
        CallbackClient(os.environ).call(step, body)
    except RunnerError as failure:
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
    RunnerJob(request | here, events.update, interrupted).run()
    return dict(events["result"])


def _finish(name: str, result: dict[str, Any]) -> None:
    _write_artifact(name, json.dumps(result, ensure_ascii=False).encode(errors="replace"))
    if not result["ok"]:
        # Logs can be public, and obey commands that are printed to them.
        raise RunnerError(result["code"], "The review page in Darwin has the details.")


def _variables(name: str) -> dict[str, str]:
    """One secret that holds a line of NAME=value for each variable."""
    lines = [line.strip() for line in os.environ.get(name, "").splitlines()]
    pairs = [line.partition("=") for line in lines if line and not line.startswith("#")]
    if not all(key.isidentifier() and equals for key, equals, _ in pairs):
        raise RunnerError("invalid_variables", f"Each line of {name} must be NAME=value.")
    return {key: value for key, _, value in pairs}


def _artifact_path(name: str) -> Path:
    return Path(os.environ["RUNNER_TEMP"], f"darwin-{name}", f"{name}.json")


def _write_artifact(name: str, content: bytes) -> None:
    _artifact_path(name).parent.mkdir(exist_ok=True)
    _artifact_path(name).write_bytes(content)
    _set_output("hash", sha256(content))


def _load_artifact(name: str) -> dict[str, Any]:
    content = _read_artifact(name)
    if sha256(content) != os.environ[f"DARWIN_{name.upper()}_HASH"]:
        raise RunnerError("artifact_altered", f"The {name} is not the one that its job wrote.")
    return dict(json.loads(content))


def _read_artifact(name: str) -> bytes:
    """Nothing, for whatever is not a plain file within the limit."""
    file = _artifact_path(name)
    if file.is_symlink() or not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
        return b""
    return file.read_bytes()


def _set_output(name: str, value: str) -> None:
    with Path(os.environ["GITHUB_OUTPUT"]).open("a") as outputs:
        outputs.write(f"{name}={value}\n")
