"""The real Claude Code program, and a scripted Messages server for it to talk to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from mutations.runner.claude import VERSION
from tests.support.programs import find_program, npm_program


def install_claude():
    find_program("socat", hint="Claude Code's sandbox needs it")
    return npm_program("@anthropic-ai/claude-code", VERSION)


class ScriptedModel(ThreadingHTTPServer):
    """Has Claude Code take each step, a command or a tool and its input, then says `last_message`.

    It is also the proxy for every other host, and passes nothing on.
    """

    def __init__(self, steps, last_message, status):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.steps, self.last_message, self.status = list(steps), last_message, status
        self.requests, self.other_traffic = [], []
        self.keys = set()
        self.address = f"http://127.0.0.1:{self.server_port}"

    @property
    def variables(self):
        return {
            "ANTHROPIC_API_KEY": "sk-test-key",
            "ANTHROPIC_BASE_URL": self.address,
            "ANTHROPIC_MODEL": "claude-sonnet-5-5",
            "HTTPS_PROXY": self.address,
            "NO_PROXY": "127.0.0.1",
        }

    @property
    def outputs(self):
        turns = (turn["content"] for turn in self.requests[-1]["messages"])
        blocks = [block for turn in turns if isinstance(turn, list) for block in turn]
        return [str(block["content"]) for block in blocks if block["type"] == "tool_result"]

    def events(self):
        from anthropic.types import RawMessageStreamEvent
        from pydantic import TypeAdapter

        number = len(self.outputs)
        if is_working := number < len(self.steps):
            step = self.steps[number]
            name, given = ("Bash", {"command": step}) if isinstance(step, str) else step
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
        else:
            block = {"type": "text", "text": ""}
            delta = {"type": "text_delta", "text": self.last_message}
        usage = {"input_tokens": 10, "output_tokens": 1}
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
        message |= {"model": self.requests[-1]["model"], "usage": usage}
        ending = {"stop_reason": "tool_use" if is_working else "end_turn"}
        events = [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": usage},
            {"type": "message_stop"},
        ]
        TypeAdapter(list[RawMessageStreamEvent]).validate_python(events)
        return events


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.partition("?")[0] != "/v1/messages":
            return self.do_GET()
        model.requests.append(json.loads(body))
        model.keys.add(self.headers["x-api-key"])
        if model.status != 200:
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": "No."}}
            return self._send(model.status, "application/json", json.dumps(error))
        stream = "".join(
            f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in model.events()
        )
        return self._send(200, "text/event-stream", stream)

    def do_GET(self):
        self.server.other_traffic.append(self.path)
        self._send(404, "text/plain", "")

    def do_CONNECT(self):
        self.do_GET()

    def _send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def scripted_claude(*steps, last_message="Done.", status=200):
    with ScriptedModel(steps, last_message, status) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
