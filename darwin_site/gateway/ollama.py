"""Finding an Ollama server, and telling the models that it runs from those that it forwards."""

import json
import os
import shutil
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from darwin_site.errors import Refusal
from darwin_site.lib import outbound

DEFAULT_PORT = 11434


class _Build(BaseModel):
    format: str = ""


class Listed(BaseModel):
    name: str
    size: int = 0
    remote_host: str = ""
    details: _Build = _Build()

    @property
    def is_mlx(self) -> bool:
        """Ollama's MLX engine ignores a schema, or in later versions may never end its reply."""
        tag = _full_name(self.name).rpartition(":")[2]
        return self.details.format == "safetensors" or "mlx" in tag.split("-")

    @property
    def is_forwarded(self) -> bool:
        return bool(self.remote_host) or is_tagged_cloud(self.name)


class Details(BaseModel):
    capabilities: list[str] = []
    model_info: dict[str, Any] = {}

    @property
    def context_tokens(self) -> int | None:
        length = self.model_info.get(
            f"{self.model_info.get('general.architecture')}.context_length"
        )
        return length if isinstance(length, int) else None


class _Version(BaseModel):
    version: str


class _Tags(BaseModel):
    models: list[Listed]


def local_address() -> str | None:
    """OLLAMA_HOST as Ollama reads it, or else the usual port if Ollama is installed."""
    setting = os.environ.get("OLLAMA_HOST", "").strip()
    if not setting and not shutil.which("ollama"):
        return None
    try:
        parts = urlsplit(setting if "://" in setting else f"//{setting}")
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme, DEFAULT_PORT)
    except ValueError:
        return None
    # The server's "listen everywhere" is no address to call.
    host = parts.hostname if parts.hostname not in (None, "0.0.0.0", "::") else "127.0.0.1"
    host = f"[{host}]" if ":" in str(host) else host
    return f"{parts.scheme or 'http'}://{host}:{port}{parts.path.rstrip('/')}"


def read_models(body: bytes) -> list[Listed]:
    try:
        return _Tags.model_validate_json(body).models
    except ValidationError:
        raise _not_ollama() from None


def list_models(address: str, *, seconds: float) -> list[Listed]:
    return read_models(outbound.send("GET", f"{address}/api/tags", seconds=seconds).body)


def describe(address: str, name: str, *, seconds: float) -> Details:
    reply = outbound.send(
        "POST",
        f"{address}/api/show",
        seconds=seconds,
        headers={"Content-Type": "application/json"},
        content=json.dumps({"model": name}).encode(),
    )
    try:
        return Details.model_validate_json(reply.body)
    except ValidationError:
        raise _not_ollama() from None


def refuse_forwarded(model: str, listed: list[Listed]) -> None:
    """An operator is told where a request goes, so it must go no further."""
    by_name = {_full_name(one.name): one for one in listed}
    if by_name.get(_full_name(model), Listed(name=model)).is_forwarded:
        raise Refusal(
            "forwarded_model",
            f"Ollama would pass requests for {model} on to another host, so nothing was sent. "
            "Choose a model that it runs itself, or add a profile with that host's own address.",
        )


def load_local(
    address: str, model: str, *, context_tokens: int, keep_alive_seconds: int, seconds: float
) -> None:
    """Check that an Ollama on this machine runs `model` itself, and have it loaded.

    The window must be that of the calls to come, or the first of them loads the model again.
    """

    def send(path: str, body: dict[str, Any] | None = None) -> bytes:
        reply = outbound.send(
            "POST" if body else "GET",
            address + path,
            seconds=seconds,
            headers={"Content-Type": "application/json"},
            content=json.dumps(body).encode() if body else None,
            loopback_only=True,
        )
        refuse_redirect(reply.status)
        if reply.status >= 500:
            raise Refusal(
                "provider_unavailable", f"Ollama could not load {model}. Its log says why."
            )
        if reply.status != 200:
            raise _not_ollama()
        return reply.body

    try:
        _Version.model_validate_json(send("/api/version"))
    except ValidationError:
        raise _not_ollama() from None
    listed = read_models(send("/api/tags"))
    refuse_forwarded(model, listed)
    if _full_name(model) not in {_full_name(one.name) for one in listed}:
        raise Refusal("unknown_model", f"Ollama has no {model}. Run `ollama pull {model}`.")
    residency = {"keep_alive": keep_alive_seconds, "options": {"num_ctx": context_tokens}}
    send("/api/generate", {"model": model, "stream": False, **residency})


def refuse_redirect(status: int | None) -> None:
    if status and 300 <= status < 400:
        raise Refusal(
            "redirect_refused",
            "The server answered with a redirect, which Darwin does not follow. "
            "Give the address of Ollama itself.",
        )


def _full_name(name: str) -> str:
    return (name if ":" in name.rpartition("/")[2] else f"{name}:latest").lower()


def is_tagged_cloud(name: str) -> bool:
    return _full_name(name).endswith((":cloud", "-cloud"))


def _not_ollama() -> Refusal:
    return Refusal("unexpected_reply", "The server does not answer as Ollama. Check the address.")
