"""A workflow's signed calls to Darwin. Only jobs that run no generated code make them."""

import json
import time
from collections.abc import Mapping
from http.client import HTTPException
from urllib import request
from urllib.error import HTTPError

from .failure import Failure
from .signing import MAX_BODY_BYTES, SIGNATURE, Call, Subject, same, sha256, sign_reply

SECONDS = 60
PAUSES = (0, 1, 5, 15, 30, 60, 120)


class _NoRedirects(request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Line:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._secret = environment.get("DARWIN_CALLBACK_SECRET", "").strip()
        self._run = environment["GITHUB_RUN_ID"]
        self._subject = Subject(
            callback_url=environment["DARWIN_CALLBACK_URL"],
            execution=environment["DARWIN_EXECUTION_ID"],
            round=environment["DARWIN_ROUND"],
            repository=environment["GITHUB_REPOSITORY"].lower(),
            manifest_id=environment["DARWIN_MANIFEST_ID"],
            manifest_hash=environment["DARWIN_MANIFEST_HASH"],
        )
        if not self._secret:
            raise Failure(
                "no_callback_secret",
                "The repository has no Actions secret DARWIN_CALLBACK_SECRET. "
                "Make one on the target's Setup page in Darwin.",
            )
        if not self._subject.callback_url.startswith(("https://", "http://")):
            raise Failure("invalid_request", "The callback address must start with https://.")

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
        raise Failure("darwin_unreachable", f"Darwin cannot be reached: {trouble}")

    def _send(self, step: str, body: bytes) -> bytes:
        call = Call(step, self._run, str(time.time_ns() // 1_000_000), sha256(body))
        signature = call.signature(self._secret, self._subject)
        headers = {"Content-Type": "application/json", "User-Agent": "darwin-runner"}
        headers |= {**call.headers(), SIGNATURE: signature}
        message = request.Request(f"{self._subject.callback_url}{step}/", body, headers)
        with request.build_opener(_NoRedirects).open(message, timeout=SECONDS) as response:
            reply: bytes = response.read(MAX_BODY_BYTES)
            claimed = response.headers.get(SIGNATURE, "")
        if not same(claimed, sign_reply(self._secret, signature, reply)):
            raise Failure("forged_reply", "The reply is not signed with the callback secret.")
        return reply


def _refusal(error: HTTPError) -> Failure:
    try:
        said = json.loads(error.read(10_000))["error"]
        return Failure(str(said["code"]), f"Darwin refused the call: {said['message']}")
    except (OSError, ValueError, KeyError, TypeError):
        return Failure("call_refused", f"The callback address answered with status {error.code}.")
