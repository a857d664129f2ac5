"""What an address and a model's name say about who will answer.

A proxy hides the address and a deployment may hide the name, so `Protocol.adapt` also learns from
what a server refuses.
"""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Service:
    """A provider whose key Darwin looks for in its environment, and the model that it offers."""

    name: str
    variable: str
    host: str
    """A pattern. The variable's key is sent nowhere else."""
    address: str
    provider: str
    model: str


OPENAI = Service(
    name="OpenAI",
    variable="OPENAI_API_KEY",
    host=r"([a-z]{2}\.)?api\.openai\.com",
    address="https://api.openai.com/v1",
    provider="openai",
    model="gpt-5.6-sol",
)
ANTHROPIC = Service(
    name="Anthropic",
    variable="ANTHROPIC_API_KEY",
    host=r"api\.anthropic\.com",
    address="https://api.anthropic.com",
    provider="anthropic",
    model="claude-sonnet-5-5",
)
GOOGLE = Service(
    name="Google",
    variable="GEMINI_API_KEY",
    host=r"generativelanguage\.googleapis\.com",
    address="https://generativelanguage.googleapis.com/v1beta/openai",
    provider="chat",
    model="gemini-3.8-flash",
)
SERVICES = [OPENAI, ANTHROPIC, GOOGLE]

_AZURE = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")
# Azure calls GPT-3.5 "gpt-35".
_GPT = re.compile(r"\b(?:gpt-(\d)(?:\.(\d+))?(?!\d)|o\d\b)")


def service_at(address: str) -> Service | None:
    parts = urlsplit(address)
    if parts.scheme != "https":
        return None
    return next((one for one in SERVICES if re.fullmatch(one.host, parts.netloc)), None)


def is_azure(address: str) -> bool:
    parts = urlsplit(address)
    return (parts.hostname or "").endswith(_AZURE) or parts.query.startswith("api-version=")


def is_openrouter(address: str) -> bool:
    return f".{urlsplit(address).hostname}".endswith(".openrouter.ai")


def serves_openai(address: str) -> bool:
    return service_at(address) == OPENAI or is_azure(address)


def openai_generation(model: str) -> tuple[int, int] | None:
    """(5, 6) for gpt-5.6-sol. The o-series takes the parameters that GPT-5 does."""
    found = _GPT.search(model.lower())
    return found and (int(found[1] or 5), int(found[2] or 0))


def is_claude(model: str) -> bool:
    return "claude" in model.lower()


def is_claude_or_gemini(address: str, model: str) -> bool:
    is_named = is_claude(model) or "gemini" in model.lower()
    return is_named or service_at(address) in (ANTHROPIC, GOOGLE)


def endpoint(address: str, path: str) -> str:
    """People paste the whole endpoint too, and Anthropic's address with or without its /v1."""
    parts = urlsplit(address)
    base = parts.path.rstrip("/").removesuffix(path)
    if path.startswith("/v1/"):
        base = base.removesuffix("/v1")
    return parts._replace(path=base + path).geturl()
