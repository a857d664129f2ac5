"""The four wire formats: what to send, and how to read what comes back."""

import json
import re
from abc import ABC, abstractmethod
from decimal import Decimal
from itertools import pairwise
from typing import Annotated, Any

from pydantic import BaseModel, Field

from darwin_site.errors import Refusal
from darwin_site.gateway import dialects, hosts
from darwin_site.gateway.dialects import Dialect, Translation
from darwin_site.gateway.models import ModelProfile, Provider
from darwin_site.gateway.rules import Question, Schema
from darwin_site.lib.wording import quoted

Json = dict[str, Any]
Tokens = Annotated[int, Field(ge=0, lt=2**31)] | None

ANTHROPIC_VERSION = "2023-06-01"
ANTHROPIC_MARK = {"cache_control": {"type": "ephemeral"}}
OPENAI_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}
FIRST_WITH_BREAKPOINTS = (5, 6)

_NOT_KNOWN = re.compile("unsupported|not supported|unrecognized|unknown|not permitted")
# Gemini names no cause when a schema is over its budget.
_ABOUT_SCHEMA = re.compile("schema|output_config|request contains an invalid argument")
_FENCED = re.compile(r"\s*```(?:json)?\n(.*)\n```\s*", re.DOTALL)


class TokenUsage(BaseModel):
    input_tokens: Tokens
    output_tokens: Tokens
    cached_tokens: Tokens = None
    cache_write_tokens: Tokens = None
    cost: Annotated[Decimal, Field(ge=0, lt=10**6)] | None = None
    """In dollars, where the provider says what it charged."""


class Protocol(ABC):
    """One call. A reply of the wrong shape raises whatever looking into it raises."""

    path: str

    def __init__(self, profile: ModelProfile) -> None:
        self.profile = profile
        self.dialect = self.expected_dialect()
        self.knows_cache_options = True
        self.is_unconstrained = False

    def expected_dialect(self) -> Dialect:
        is_plain = hosts.is_claude_or_gemini(self.profile.address, self.profile.model)
        return dialects.PLAIN if is_plain else dialects.OPENAI

    def headers(self, key: str) -> dict[str, str]:
        azure = {"api-key": key} if hosts.is_azure(self.profile.address) else {}
        return {"Authorization": f"Bearer {key}", **azure} if key else {}

    def adapt(self, complaint: str) -> None:
        """Do without what the server has just refused. `complaint` is its reply, in lower case."""
        if "prompt_cache" in complaint or "cache_control" in complaint:
            self.knows_cache_options = False
        elif _ABOUT_SCHEMA.search(complaint):
            self.dialect = dialects.PLAIN

    @abstractmethod
    def request(self, question: Question) -> Json: ...

    @abstractmethod
    def usage(self, reply: Json) -> TokenUsage: ...

    @abstractmethod
    def text(self, reply: Json) -> str:
        """The model's words, provided that it finished them."""

    def json_in(self, text: str) -> str:
        """A model that no schema holds is apt to put its JSON in a code fence."""
        fenced = self.is_unconstrained and _FENCED.fullmatch(text)
        return fenced[1] if fenced else text

    def schema_for(self, question: Question) -> Schema:
        is_shared = self.profile.keeps_prompt_cache and question.shared_schema
        return is_shared or question.schema

    def framing(self, question: Question) -> tuple[str, Translation | None]:
        """The instructions, and the schema if this provider can be given it at all."""
        translated = self.dialect.translate(self.schema_for(question))
        self.is_unconstrained = not translated.is_strict and self.dialect is dialects.PLAIN
        if not self.is_unconstrained:
            return question.instructions, translated
        schema = json.dumps(question.schema, ensure_ascii=False)
        return f"{question.instructions}\n\nReply with bare JSON that fits: {schema}", None

    def caches(self, question: Question) -> bool:
        is_wanted = self.profile.keeps_prompt_cache and bool(question.cache_key)
        return is_wanted and self.knows_cache_options

    def messages(self, instructions: str, question: Question, kind: str, mark: Json) -> list[Json]:
        """With `mark` on each block that ends a start which other questions may share."""
        if not (mark and self.caches(question)):
            return _messages(instructions, question.text)
        if not question.breakpoints:
            return _messages([{"type": kind, "text": instructions, **mark}], question.text)
        edges = sorted({0, *question.breakpoints, len(question.text)})
        blocks = [
            {"type": kind, "text": question.text[start:end]}
            | (mark if end in question.breakpoints else {})
            for start, end in pairwise(edges)
        ]
        return _messages(instructions, blocks)

    @property
    def has_breakpoints(self) -> bool:
        generation = hosts.openai_generation(self.profile.model)
        if generation is None:  # a deployment's own name
            return self.knows_cache_options and hosts.serves_openai(self.profile.address)
        return self.knows_cache_options and generation >= FIRST_WITH_BREAKPOINTS

    def openai_cache_options(self, question: Question) -> Json:
        options: Json = {"prompt_cache_key": question.cache_key} if self.caches(question) else {}
        if self.has_breakpoints:
            # Left to itself, OpenAI charges for storing the whole prompt, which never comes again.
            options["prompt_cache_options"] = {"mode": "explicit"}
        return options

    def unfinished(self, reason: object) -> Refusal:
        if reason in ("length", "max_output_tokens", "max_tokens", "model_context_window_exceeded"):
            return Refusal(
                "reply_cut_off",
                "The model's reply was cut off. Raise the profile's longest reply "
                f"(now {self.profile.max_output_tokens:,} tokens) or its context window.",
            )
        if reason == "content_filter":
            return _declined("the provider's content filter stopped it")
        return Refusal("reply_unfinished", f"The model did not finish: {quoted(reason)}.")


class Responses(Protocol):
    path = "/responses"

    def request(self, question: Question) -> Json:
        instructions, schema = self.framing(question)
        mark = OPENAI_MARK if self.has_breakpoints else {}
        body: Json = {
            "model": self.profile.model,
            "input": self.messages(instructions, question, "input_text", mark),
            "max_output_tokens": self.profile.max_output_tokens,
            "truncation": "disabled",
            "store": False,
            **self.openai_cache_options(question),
        }
        if schema:
            body["text"] = {"format": {"type": "json_schema", **_named(schema, question)}}
        if self.caches(question) and not self.has_breakpoints:
            body["prompt_cache_retention"] = "24h"
        return body

    def usage(self, reply: Json) -> TokenUsage:
        return _openai_usage(reply, self.profile, "input_tokens", "output_tokens")

    def text(self, reply: Json) -> str:
        if reply["status"] != "completed":
            reason = (reply.get("incomplete_details") or {}).get("reason")
            error = (reply.get("error") or {}).get("message")
            raise self.unfinished(reason or error or reply["status"])
        # Ollama's version of this API says "completed" of a reply that it cut off.
        if (self.usage(reply).output_tokens or 0) >= self.profile.max_output_tokens:
            raise self.unfinished("length")
        messages = [item for item in reply["output"] if item["type"] == "message"]
        # Some models remark on their work in a message of its own, before the answer.
        parts = messages[-1]["content"] if messages else []
        for part in parts:
            if part["type"] == "refusal":
                raise _declined(part["refusal"])
        return "".join(part["text"] for part in parts if part["type"] == "output_text")


class Chat(Protocol):
    path = "/chat/completions"

    def __init__(self, profile: ModelProfile) -> None:
        super().__init__(profile)
        self.is_routed = hosts.is_openrouter(profile.address)
        # OpenAI's newer models refuse the old name, and many other servers know no other.
        is_newer = (hosts.openai_generation(profile.model) or (0, 0)) >= (5, 0)
        is_renamed = hosts.serves_openai(profile.address) or (is_newer and not self.is_routed)
        self.limit = "max_completion_tokens" if is_renamed else "max_tokens"

    def expected_dialect(self) -> Dialect:
        address, dialect = self.profile.address, super().expected_dialect()
        is_hosted = hosts.serves_openai(address) or hosts.is_openrouter(address)
        if is_hosted or dialect is dialects.PLAIN or hosts.openai_generation(self.profile.model):
            return dialect
        return dialects.GRAMMAR

    def adapt(self, complaint: str) -> None:
        if self.limit in complaint and _NOT_KNOWN.search(complaint):
            self.limit = "max_completion_tokens" if self.limit == "max_tokens" else "max_tokens"
        else:
            super().adapt(complaint)

    def schema_for(self, question: Question) -> Schema:
        """A grammar is no part of the prompt, so it may name this question's own choices."""
        is_grammar = self.dialect is dialects.GRAMMAR
        return question.schema if is_grammar else super().schema_for(question)

    def request(self, question: Question) -> Json:
        instructions, schema = self.framing(question)
        if question.grammar:
            schema = Translation(dialects.for_ollama(question.grammar), is_strict=True)
        mark: Json = OPENAI_MARK if self.has_breakpoints else {}
        if self.is_routed and hosts.is_claude(self.profile.model):
            mark = ANTHROPIC_MARK
        body: Json = {
            "model": self.profile.model,
            "messages": self.messages(instructions, question, "text", mark),
            self.limit: self.profile.max_output_tokens,
        }
        if schema:
            named = _named(schema, question)
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        if self.has_breakpoints or hosts.serves_openai(self.profile.address):
            body |= self.openai_cache_options(question)
        if self.is_routed:
            # Otherwise OpenRouter may choose a host that ignores the schema.
            body["provider"] = {"require_parameters": True}
        return body

    def usage(self, reply: Json) -> TokenUsage:
        return _openai_usage(reply, self.profile, "prompt_tokens", "completion_tokens")

    def text(self, reply: Json) -> str:
        choice = reply["choices"][0]
        if refusal := choice.get("message", {}).get("refusal"):
            raise _declined(refusal)
        if choice["finish_reason"] != "stop":
            raise self.unfinished(choice["finish_reason"])
        return _string(choice["message"]["content"])


class Anthropic(Protocol):
    path = "/v1/messages"

    def expected_dialect(self) -> Dialect:
        return dialects.PLAIN

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": ANTHROPIC_VERSION} | ({"x-api-key": key} if key else {})

    def request(self, question: Question) -> Json:
        instructions, schema = self.framing(question)
        system, user = self.messages(instructions, question, "text", ANTHROPIC_MARK)
        body: Json = {
            "model": self.profile.model,
            "system": system["content"],
            "messages": [user],
            "max_tokens": self.profile.max_output_tokens,
        }
        if schema:
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema.schema}}
        return body

    def usage(self, reply: Json) -> TokenUsage:
        """Anthropic's count of input leaves out what was read from the cache or written to it."""
        usage = reply.get("usage") or {}
        read = usage.get("cache_read_input_tokens") or 0
        stored = usage.get("cache_creation_input_tokens") or 0
        fresh = usage.get("input_tokens")
        return TokenUsage(
            input_tokens=None if fresh is None else fresh + read + stored,
            output_tokens=usage.get("output_tokens"),
            cached_tokens=read,
            cache_write_tokens=stored,
        )

    def text(self, reply: Json) -> str:
        if reply["stop_reason"] == "refusal":
            details = reply.get("stop_details") or {}
            raise _declined(details.get("explanation") or "it gave no reason")
        if reply["stop_reason"] != "end_turn":
            raise self.unfinished(reply["stop_reason"])
        return "".join(block["text"] for block in reply["content"] if block["type"] == "text")


class Ollama(Protocol):
    path = "/api/chat"

    def request(self, question: Question) -> Json:
        body: Json = {
            "model": self.profile.model,
            "messages": _messages(question.instructions, question.text),
            "format": dialects.for_ollama(question.grammar or question.schema),
            "stream": False,
            # Left to itself, Ollama silently forgets whatever does not fit the window.
            "truncate": False,
            "shift": False,
            "options": {
                "num_ctx": self.profile.context_tokens,
                "num_predict": self.profile.max_output_tokens,
            },
        }
        if local := question.local:
            body |= {"think": False, "keep_alive": local.keep_alive_seconds}
            body["options"] |= {"temperature": local.temperature, "seed": local.seed}
        elif question.grammar:
            # A small model copies its earlier items, which lie beyond the usual 64 tokens.
            body["options"] |= {"repeat_last_n": 512, "repeat_penalty": 1.1}
        return body

    def usage(self, reply: Json) -> TokenUsage:
        return TokenUsage(
            input_tokens=reply.get("prompt_eval_count"), output_tokens=reply.get("eval_count")
        )

    def text(self, reply: Json) -> str:
        if reply.get("done_reason") != "stop":
            raise self.unfinished(reply.get("done_reason") or "it gave no reason")
        return _string(reply["message"]["content"])


PROTOCOLS: dict[str, type[Responses | Chat | Anthropic | Ollama]] = {
    Provider.OPENAI: Responses,
    Provider.CHAT: Chat,
    Provider.ANTHROPIC: Anthropic,
    Provider.OLLAMA: Ollama,
}


def _messages(system: str | list[Json], user: str | list[Json]) -> list[Json]:
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def _named(translated: Translation, question: Question) -> Json:
    return {"name": question.purpose, "schema": translated.schema, "strict": translated.is_strict}


def _openai_usage(reply: Json, profile: ModelProfile, sent: str, written: str) -> TokenUsage:
    usage = reply.get("usage") or {}
    details = usage.get(f"{sent}_details") or {}
    output = usage.get(written)
    if output is not None and usage.get(sent) and usage.get("total_tokens"):
        # Gemini counts its reasoning only in the total, and charges for it as output.
        output = max(output, usage["total_tokens"] - usage[sent])
    # Others have a `cost` too, in units of their own.
    is_billed = hosts.is_openrouter(profile.address) or "is_byok" in usage
    cost = usage.get("cost") if is_billed else None
    if cost is not None and usage.get("is_byok"):  # the team's own key was charged as well
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return TokenUsage(
        input_tokens=usage.get(sent),
        output_tokens=output,
        cached_tokens=details.get("cached_tokens"),
        cache_write_tokens=details.get("cache_write_tokens"),
        cost=cost,
    )


def _string(content: object) -> str:
    if not isinstance(content, str):
        raise TypeError("the content is not text")
    return content


def _declined(reason: object) -> Refusal:
    return Refusal("model_declined", f"The model declined to answer: {quoted(reason)}")
