"""The real Codex program, and a scripted Responses server for it to talk to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from mutations.runner.codex import VERSION
from tests.support.programs import npm_program


def install_codex():
    return npm_program("@openai/codex", VERSION)


class ScriptedModel(ThreadingHTTPServer):
    """Has Codex run each of `commands`, then says `last_message`."""

    def __init__(self, commands, last_message, status):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commands, self.last_message, self.status = list(commands), last_message, status
        self.requests = []
        self.authorizations = set()
        self.address = f"http://127.0.0.1:{self.server_port}/v1"

    @property
    def command_outputs(self):
        items = self.requests[-1]["input"]
        return [item["output"] for item in items if item.get("type") == "function_call_output"]

    def next_item(self):
        number = len(self.command_outputs)
        if number < len(self.commands):
            return {
                "type": "function_call",
                "call_id": f"call_{number}",
                "name": "exec_command",
                "arguments": json.dumps({"cmd": self.commands[number], "yield_time_ms": 30_000}),
            }
        text = {"type": "output_text", "text": self.last_message, "annotations": []}
        return {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [text],
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server
        model.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        model.authorizations.add(self.headers["Authorization"])
        if model.status != 200:
            return self._send(model.status, "application/json", '{"error": {"message": "No."}}')
        response = {"id": f"resp_{len(model.requests)}"}
        events = [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "output_index": 0, "item": model.next_item()},
            {"type": "response.completed", "response": response},
        ]
        stream = "".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in events)
        return self._send(200, "text/event-stream", stream)

    def _send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def scripted_model(*commands, last_message="Done.", status=200):
    with ScriptedModel(commands, last_message, status) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
