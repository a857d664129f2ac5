import json
import time
from dataclasses import dataclass, field, replace
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from django.db.models import F
from django.test import Client

from darwin_site.access.actors import System
from mutations.delivery.actions.models import SECRET_NAME, Dispatch
from mutations.delivery.actions.services import make_secret
from mutations.delivery.services import executions
from mutations.onboarding.services import prepare_repository
from mutations.runner.signing import SIGNATURE, SignedCall, sha256
from tests.support.delivery import settled
from tests.support.github.actions import GitHubWithActions
from tests.support.portfolio import make_manifest
from tests.support.repositories import make_repository
from tests.support.sandbox import let_commands_run

AGENT = 'echo \'button("checkout", "Pay");\' > src/cart.js; env'


class IngestHost(HTTPServer):
    """Darwin on a real port. It answers on the test's own thread, so in the test's transaction."""

    timeout = 0.02

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"http://localhost:{self.server_port}"
        self.faults = {}
        """By step, for its next call: whether Darwin still hears it, and the status instead."""

    def serve_while(self, process):
        while process.poll() is None:
            self.handle_request()


class _Relay(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        heard, status = self.server.faults.pop(self.path.split("/")[-2], (True, None))
        if heard:
            response = Client().post(
                self.path, body, "application/json", headers=dict(self.headers)
            )
        if status:
            return self.send_error(status)
        self.send_response(response.status_code)
        for name, value in response.items():
            self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(response.content)

    def log_message(self, *arguments):
        pass


@dataclass
class Actions:
    """A target that runs on Actions, prepared by `darwin init`, with an approved manifest."""

    github: GitHubWithActions
    host: IngestHost
    target: object
    clone: object
    manifest: object
    ticks: list = field(default_factory=list)

    @property
    def run(self):
        return self.github.dispatched[-1]

    def start(self, **implementer):
        return settled(
            executions.start_execution(System.COMMAND_LINE, self.manifest, **implementer)
        )

    def finish(self, execution, **options):
        """Execute the latest run's own steps, then let Darwin's jobs have a turn."""
        self.run.execute(self.host.serve_while, **options)
        return settled(execution)

    def age(self, **span):
        """As if the dispatch had been sent so long ago."""
        Dispatch.objects.update(sent_at=F("sent_at") - timedelta(**span))
        self.github.lift_rate_limit()

    def signed(self, step, body=b"", *, secret=None, run=None, age=0, **subject):
        """A call as the latest run would make it, as a function that sends it."""
        dispatch = Dispatch.objects.latest("pk")
        self.ticks.append(step)  # so that no two calls share a millisecond
        moment = int((time.time() - age) * 1000) + len(self.ticks)
        call = SignedCall(step, str(run or self.run.id), str(moment), sha256(body))
        key = secret or self.github.secrets[SECRET_NAME]
        signature = call.signature(key, replace(dispatch.subject, **subject))

        def send(content=body, to=step, **changed):
            headers = {**call.headers(), SIGNATURE: signature, "Host": "localhost", **changed}
            path = f"/actions/{dispatch.public_id}/{to}/"
            response = Client().generic("POST", path, content, headers=headers)
            return response.json().get("error", {}).get("code", response.status_code)

        return send

    def result(self, patch):
        """The body that a run's last job sends when all has passed."""
        base = Dispatch.objects.latest("pk").round.base_sha
        change = json.dumps({"ok": True, "baseSha": base, "patch": patch})
        facts = {"implemented": "success", "validated": "success", "validation": '{"ok": true}'}
        return json.dumps(
            facts | {"change": change, "changeHash": sha256(change.encode())}
        ).encode()


@pytest.fixture
def actions(target, tmp_path, settings):
    with GitHubWithActions.running(tmp_path / "github") as github, IngestHost() as host:
        settings.DARWIN_INGEST_URL = host.url
        clone = make_repository(tmp_path / "shop", validationCommands=["sh check.sh", "env"])
        prepare_repository(clone.path, actions=True)
        clone.commit({}, "Prepare for Darwin")
        github.connect(clone, target, runs_on="actions", implementer_command=AGENT)
        let_commands_run(target)
        github.secrets[SECRET_NAME] = make_secret(System.COMMAND_LINE, target)
        github.requests.clear()
        yield Actions(github, host, target, clone, make_manifest(target))
