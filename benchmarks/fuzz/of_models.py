"""What a model's server sends: its listings, its envelopes, its errors and a portfolio."""

from decimal import Decimal
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import httpx

from benchmarks.fuzz.engine import Parser
from benchmarks.fuzz.inputs import as_reply, as_text, encoded
from darwin_site.errors import Refusal
from darwin_site.gateway import calls, services
from darwin_site.gateway.models import ModelCall, ModelProfile, Provider
from darwin_site.gateway.protocols import PROTOCOLS
from darwin_site.gateway.rules import Question
from darwin_site.lib import outbound
from darwin_site.lib.hashing import canonical_json
from mutations.portfolio.rules.checks import Facts, check_portfolio
from mutations.portfolio.rules.proposals import Portfolio
from mutations.portfolio.rules.reply_schema import without_recitals
from mutations.targets.rules.contract import ApplicationProfile
from tests.support.model_server import valid_portfolio

# One document answers both of the requests that make an offer.
LISTING = {
    "models": [{"name": "small:1b", "size": 1}, {"name": "large:cloud", "remote_host": "a"}],
    "capabilities": ["completion"],
    "model_info": {"general.architecture": "llama", "llama.context_length": 8_192},
}
REPLIES = {
    Provider.OPENAI: {
        "status": "completed",
        "incomplete_details": {"reason": None},
        "output": [{"type": "message", "content": [{"type": "output_text", "text": "{}"}]}],
        "usage": {
            "input_tokens": 9,
            "output_tokens": 2,
            "input_tokens_details": {"cached_tokens": 4},
        },
    },
    Provider.CHAT: {
        "choices": [{"message": {"content": "{}", "refusal": None}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 9, "completion_tokens": 2},
    },
    Provider.ANTHROPIC: {
        "content": [{"type": "text", "text": "{}"}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 9, "cache_read_input_tokens": 4, "output_tokens": 2},
    },
    Provider.OLLAMA: {"message": {"content": "{}"}, "done_reason": "stop", "eval_count": 2},
}
ERROR = {"error": {"message": "Slow down.", "type": "requests", "code": "rate_limit_exceeded"}}
SIGNALS = [
    {"id": f"EV-00{number}", "target": target, "route": "/cart", "task": "buy"}
    for number, target in enumerate(("pay", "coupon", None), 1)
]


def parsers(scratch: Path) -> list[Parser]:
    data = {"signals": SIGNALS, "application": {"mutableAreas": ["cart"]}}
    portfolio = valid_portfolio(SimpleNamespace(data=data.get))
    question = Question(purpose="fuzzing", instructions="", text="", schema={"type": "object"})
    accept = partial(calls._accept, question=question, read=_portfolio)
    return [
        Parser("Ollama listings", as_reply(_offers), encoded(LISTING)),
        *(
            Parser(f"{provider} replies", partial(_reply, provider), encoded(reply))
            for provider, reply in REPLIES.items()
        ),
        Parser("model errors", _error, encoded(ERROR, {"error": "No such model."}), ()),
        Parser("portfolios", as_text(accept), encoded(portfolio)),
    ]


def _offers() -> None:
    """An offer must be fit to store."""
    for profile in services._largest_in_ollama("http://ollama.example"):
        assert "\0" not in profile.name
        profile.clean_fields()


def _reply(provider: Provider, body: bytes) -> None:
    prices = {"input_price": Decimal(1), "output_price": Decimal(2)}
    calls._text(
        ModelCall(), PROTOCOLS[provider](ModelProfile(provider=provider, **prices)), body, "a-key"
    )


def _error(body: bytes) -> None:
    try:
        calls._successful(outbound.HttpReply(429, httpx.Headers(), body), "a-key")
    except Refusal as refusal:
        message = refusal.message
    assert b"\0" not in message.encode()


def _portfolio(reply: Any) -> None:
    signals: Any = {signal["id"]: SimpleNamespace(**signal) for signal in SIGNALS}
    facts = Facts(signals, ["buy"], ApplicationProfile.model_validate({"mutableAreas": ["cart"]}))
    portfolio = Portfolio.model_validate(without_recitals(reply))
    check_portfolio(portfolio, facts)
    assert "\0" not in portfolio.selected.title
    canonical_json(portfolio.model_dump(mode="json"))
