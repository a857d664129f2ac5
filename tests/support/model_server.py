"""A scripted model on loopback. It speaks all four protocols, and refuses what their services do.

    with model_server(valid_portfolio) as server:
        server.add_profile()                     # in this process
        environment["OLLAMA_HOST"] = server.url  # or offer "scripted:latest in Ollama" to another

A script's steps answer the requests in turn, and its last step answers all that follow. A step is
a JSON value, raw text, an `Answer`, a `Status`, or a function from an `Asked` to one of those.

`service` chooses whose rules hold on the chat protocol. A request that breaks them is answered as
that service would, and fails the test unless the test takes it out of `refused`.
"""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from darwin_site.gateway.models import ModelProfile
from tests.support import model_rules as rules

MODEL = "scripted:latest"
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 1_000, 400, 200
MARKS = {"cache_control", "prompt_cache_breakpoint"}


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
        content = (self.body.get("input") or self.body["messages"])[-1]["content"]
        return content if isinstance(content, str) else "".join(one["text"] for one in content)

    @property
    def schema(self):
        body = self.body
        named = body.get("response_format", {}).get("json_schema")
        named = named or (body.get("text") or body.get("output_config") or {}).get("format")
        return named["schema"] if named else body.get("format")

    @property
    def blocks(self):
        """The prompt in the order that it is cached, and whether each piece ends in a mark."""
        body = self.body
        yield json.dumps(self.schema), False
        messages = body.get("input") or body["messages"]
        for content in [body.get("system", []), *(message["content"] for message in messages)]:
            for block in [{"text": content}] if isinstance(content, str) else content:
                yield block["text"], bool(block.keys() & MARKS)

    def data(self, name):
        return data_in(self.text, name)


class ModelServer:
    def __init__(self, script):
        self.script = list(script)
        self.requests = []
        self.models = [{"name": MODEL, "size": 1}]
        self.faults = []
        self.refused = []
        self.url = ""
        self.service = "openai"
        self.deployed = ""  # the model behind whatever name a request gives
        self.window = 131_072  # vLLM's
        self.cache = None  # as a set, prompts are really counted and cached

    def add_profile(self, provider="openai", **fields):
        address = self.url if provider in ("ollama", "anthropic") else f"{self.url}/v1"
        usual = {"name": "Scripted", "model": MODEL, "is_default": True, "context_tokens": 100_000}
        return ModelProfile.objects.create(
            provider=provider, **usual | {"address": address} | fields
        )

    def reply_to(self, asked):
        if asked.path == "/api/tags":
            return Status(200, {"models": self.models})
        if asked.path == "/v1/models" and self.service == "vllm":
            return Status(200, {"data": [{"id": MODEL, "max_model_len": self.window}]})
        if asked.path == "/api/show":
            can = "embedding" if "embed" in asked.body["model"] else "completion"
            info = {"general.architecture": "llama", "llama.context_length": 131_072}
            return Status(200, {"capabilities": [can], "model_info": info})
        path = asked.path.partition("?")[0]
        if (ending := next(filter(path.endswith, PROTOCOLS), None)) is None:
            return Status(404)
        check, answer = PROTOCOLS[ending]
        try:
            check(self, asked)
        except rules.Refused as refusal:
            self.refused.append(str(refusal))
            return self.error(400, str(refusal), ending)
        self.requests.append(asked)
        step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        step = step(asked) if callable(step) else step
        if isinstance(step, Status):
            return step
        if not isinstance(step, Answer):
            step = Answer(step if isinstance(step, str) else json.dumps(step))
        return Status(200, answer(asked.body, step, *self._count(asked)))

    def error(self, status, message, ending="/chat/completions"):
        """In the service's own envelope."""
        error = {"message": message, "type": "invalid_request_error"}
        if ending == "/v1/messages":
            return Status(status, {"type": "error", "error": error})
        enclosed = {"raw": json.dumps({"error": error}), "provider_name": "Upstream"}
        envelopes = {
            "gemini": [
                {"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT"}}
            ],
            "openrouter": {
                "error": {
                    "code": status,
                    "message": "Provider returned error",
                    "metadata": enclosed,
                }
            },
            "vllm": {"object": "error", "message": message, "code": status},
        }
        return Status(status, envelopes.get(self.service, {"error": error}))

    def _count(self, asked):
        """Tokens in all, read from the cache and written to it. A token is four letters here."""
        if self.cache is None:
            return INPUT_TOKENS, CACHED_TOKENS, 0
        prompt, marked = "", []
        for text, is_marked in asked.blocks:
            prompt += text
            marked += [prompt] * is_marked
        is_explicit = asked.body.get("prompt_cache_options", {}).get("mode") == "explicit"
        if rules.has_breakpoints(self.deployed or asked.body["model"]) and not is_explicit:
            marked.append(prompt)
        sizes = {start: len(start) // 4 for start in marked if len(start) // 4 >= 1_024}
        read = max((size for start, size in sizes.items() if start in self.cache), default=0)
        self.cache.update(sizes)
        return len(prompt) // 4, read, max(sizes.values(), default=0) - read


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
    assert not server.refused, server.refused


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


def _check_responses(server, asked):
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

    rules.check_parameters(asked.body, ResponseCreateParamsNonStreaming)
    rules.check_openai_options(asked.body, server.deployed or asked.body["model"])
    rules.check_openai_schema(asked.body["text"]["format"])


def _check_chat(server, asked):
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

    request, model = asked.body, server.deployed or asked.body["model"]
    if server.service == "openrouter":
        request.pop("provider", None)
        for message in request["messages"]:
            for block in message["content"] if isinstance(message["content"], list) else ():
                block.pop("cache_control", None)
    elif server.service == "azure":
        rules.require(asked.headers["api-key"], "Access denied due to missing subscription key.")
    rules.check_parameters(request, CompletionCreateParamsNonStreaming)
    rules.check_openai_options(request, model)
    if asked.schema is None:
        return
    if "claude" in model:
        rules.check_anthropic_schema(asked.schema)
    elif server.service == "gemini" or "gemini" in model:
        rules.check_gemini_schema(asked.schema)
    elif server.service == "vllm":
        rules.check_vllm_schema(asked.schema)
    else:
        rules.check_openai_schema(request["response_format"]["json_schema"])


def _check_messages(server, asked):
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming

    rules.require(asked.headers["anthropic-version"], "anthropic-version: header is required")
    rules.check_parameters(asked.body, MessageCreateParamsNonStreaming)
    blocks = list(asked.blocks)
    rules.require(all(text.strip() for text, _ in blocks), "text content blocks must be non-empty")
    rules.require(sum(mark for _, mark in blocks) <= 4, "A maximum of 4 blocks with cache_control")
    if asked.schema:
        rules.check_anthropic_schema(asked.schema)


def _responses(request, answer, sent, read, stored):
    from openai.types.responses import Response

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
            "input_tokens": sent,
            "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": stored},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": sent + OUTPUT_TOKENS,
        },
    }
    Response.model_validate(reply)
    return reply


def _chat(request, answer, sent, read, stored):
    from openai.types.chat import ChatCompletion

    message = {"role": "assistant", "refusal" if answer.declined else "content": answer.text}
    reason = "length" if answer.cut_off else "stop"
    reply = {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": sent,
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": stored},
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": sent + OUTPUT_TOKENS,
        },
    }
    ChatCompletion.model_validate(reply)
    return reply


def _messages(request, answer, sent, read, stored):
    from anthropic.types import Message

    reason = "refusal" if answer.declined else "max_tokens" if answer.cut_off else "end_turn"
    reply = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [
            {"type": "thinking", "thinking": "", "signature": "signed"},
            {"type": "text", "text": answer.text},
        ],
        "stop_reason": reason,
        "usage": {
            "input_tokens": sent - read - stored,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": stored,
            "output_tokens": OUTPUT_TOKENS,
        },
    }
    Message.model_validate(reply)
    return reply


def _ollama(request, answer, sent, read, stored):
    assert request["stream"] is False
    return {
        "model": request["model"],
        "message": {"role": "assistant", "content": answer.text},
        "done": True,
        "done_reason": "length" if answer.cut_off else "stop",
        "prompt_eval_count": sent,
        "eval_count": OUTPUT_TOKENS,
    }


PROTOCOLS = {
    "/responses": (_check_responses, _responses),
    "/chat/completions": (_check_chat, _chat),
    "/v1/messages": (_check_messages, _messages),
    "/api/chat": (lambda server, asked: None, _ollama),
}
