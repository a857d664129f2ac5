"""A scripted model on loopback. It speaks OpenAI Responses, OpenAI-compatible chat and Ollama.

    with model_server(valid_portfolio) as server:
        server.add_profile()                     # in this process
        environment["OLLAMA_HOST"] = server.url  # or offer "scripted:latest in Ollama" to another

A script's steps answer the requests in turn, and its last step answers all that follow. A step is
a JSON value, raw text, an `Answer`, a `Status`, or a function from an `Asked` to one of those.
"""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from darwin_site.gateway.models import ModelProfile

MODEL = "scripted:latest"
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 1_000, 400, 200


@dataclass
class Answer:
    text: str
    cut_off: bool = False
    declined: bool = False


@dataclass
class Status:
    """Exactly this HTTP reply."""

    code: int
    body: Any = None
    headers: dict = field(default_factory=dict)


@dataclass
class Asked:
    path: str
    headers: Any
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def text(self):
        return (self.body.get("input") or self.body["messages"])[-1]["content"]

    def data(self, name):
        return data_in(self.text, name)


class ModelServer:
    def __init__(self, script):
        self.script = list(script)
        self.requests = []
        self.models = [{"name": MODEL, "size": 1}]
        self.faults = []
        self.url = ""

    def add_profile(self, provider="openai", **fields):
        address = self.url if provider == "ollama" else f"{self.url}/v1"
        usual = {"name": "Scripted", "model": MODEL, "is_default": True, "context_tokens": 100_000}
        return ModelProfile.objects.create(provider=provider, address=address, **usual | fields)

    def reply_to(self, asked):
        if asked.path == "/api/tags":
            return Status(200, {"models": self.models})
        if asked.path == "/api/show":
            can = "embedding" if "embed" in asked.body["model"] else "completion"
            info = {"general.architecture": "llama", "llama.context_length": 131_072}
            return Status(200, {"capabilities": [can], "model_info": info})
        if asked.path not in PROTOCOLS:
            return Status(404)
        self.requests.append(asked)
        step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        step = step(asked) if callable(step) else step
        if isinstance(step, Status):
            return step
        if not isinstance(step, Answer):
            step = Answer(step if isinstance(step, str) else json.dumps(step))
        return Status(200, PROTOCOLS[asked.path](asked.body, step))


@contextmanager
def model_server(*script):
    server = ModelServer(script)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            try:
                reply = server.reply_to(Asked(self.path, self.headers, raw))
            except Exception as fault:
                server.faults.append(fault)
                reply = Status(400, {"error": {"message": repr(fault)}})
            body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            with suppress(ConnectionError):
                self.send_response(reply.code)
                for name, value in {"Content-Length": len(body), **reply.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        def do_GET(self):
            self.do_POST()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        server.url = f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            http.shutdown()
    assert not server.faults


def data_in(text, name):
    """One of the sections that an analysis request marks as data."""
    opening = f'<data name="{name}">'
    [line] = (line for line in text.split("\n") if line.startswith(opening))
    return json.loads(line.removeprefix(opening).removesuffix("</data>"))


def valid_portfolio(asked):
    """Three mutations that cite the request's leading signals. M1 is titled "Guide people at …"."""
    signals = (asked.data("signals") * 3)[:3]
    areas = asked.data("application")["mutableAreas"][:1]
    ideas = [
        ("Guide people at {}", "Say beside {} what is expected, before anything goes wrong.", 90),
        ("Respond at once at {}", "Show that {} has been used, while the result loads.", 70),
        ("Shorten the way past {}", "Offer a sensible default, so that {} can be skipped.", 50),
    ]
    clusters, mutations = [], []
    for number, (signal, (title, change, score)) in enumerate(zip(signals, ideas, strict=True), 1):
        place = signal["target"] or signal["route"]
        clusters.append(
            {
                "id": f"C{number}",
                "evidenceIds": [signal["id"]],
                "title": f"Trouble at {place}",
                "cause": "The page does not show what it expects, or what it did.",
            }
        )
        mutations.append(
            {
                "id": f"M{number}",
                "clusterIds": [f"C{number}"],
                "evidenceIds": [signal["id"]],
                "title": title.format(place),
                "hypothesis": f"People stall at {place}, and some of them give up there.",
                "change": change.format(place),
                "areas": list(areas),
                "targets": [place],
                "task": signal["task"],
                "tradeoffs": "The page becomes a little busier.",
                "acceptanceCriteria": [f"A newcomer gets past {place} at the first try."],
                "validationPlan": ["Compare the task's completion before and after."],
                "scores": dict.fromkeys(
                    ["userImpact", "feasibility", "validationClarity", "evidenceStrength"], score
                ),
            }
        )
    return {
        "assessment": "A few frictions account for most of the lost completions.",
        "clusters": clusters,
        "selected": mutations[0],
        "alternatives": mutations[1:],
        "rejectedIdeas": [{"idea": "Redesign every page.", "reason": "No signal asks for it."}],
    }


def _responses(request, answer):
    from openai.types.responses import Response, ResponseFormatTextJSONSchemaConfig
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

    _check_request(request, ResponseCreateParamsNonStreaming)
    _check_strict(ResponseFormatTextJSONSchemaConfig(**request["text"]["format"]).schema_)
    part = {"type": "output_text", "text": answer.text, "annotations": []}
    message = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "refusal", "refusal": answer.text} if answer.declined else part],
    }
    reply = {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "model": request["model"],
        "status": "incomplete" if answer.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if answer.cut_off else None,
        "output": [{"type": "reasoning", "id": "rs_1", "summary": []}, message],
        "parallel_tool_calls": False,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS, "cache_write_tokens": 0},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }
    Response.model_validate(reply)
    return reply


def _chat(request, answer):
    from openai.types.chat import ChatCompletion
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

    _check_request(request, CompletionCreateParamsNonStreaming)
    _check_strict(request["response_format"]["json_schema"]["schema"])
    message = {"role": "assistant", "refusal" if answer.declined else "content": answer.text}
    reason = "length" if answer.cut_off else "stop"
    reply = {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }
    ChatCompletion.model_validate(reply)
    return reply


def _ollama(request, answer):
    assert request["stream"] is False
    return {
        "model": request["model"],
        "message": {"role": "assistant", "content": answer.text},
        "done": True,
        "done_reason": "length" if answer.cut_off else "stop",
        "prompt_eval_count": INPUT_TOKENS,
        "eval_count": OUTPUT_TOKENS,
    }


PROTOCOLS = {"/v1/responses": _responses, "/v1/chat/completions": _chat, "/api/chat": _ollama}
_adapters = {}


def _check_request(request, parameters):
    from pydantic import TypeAdapter

    if parameters not in _adapters:
        _adapters[parameters] = TypeAdapter(parameters)
    checked = _adapters[parameters].validate_python(request)
    assert set(checked) == set(request), "the request has parameters that OpenAI does not know"
    list(checked.get("messages", []))  # pydantic checks an Iterable only as it is read


def _check_strict(node):
    if isinstance(node, list):
        for inner in node:
            _check_strict(inner)
    elif isinstance(node, dict):
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
            assert set(node["required"]) == set(node["properties"])
        assert "$ref" not in node or len(node) == 1
        _check_strict(list(node.values()))
