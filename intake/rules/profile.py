"""Who plans the interview, and within which limits. A live model is always on this machine."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from darwin_site.errors import Refusal
from intake.rules.context import Sensitivity
from intake.rules.documents import Document, Id

LOOPBACK = ("localhost", "127.0.0.1", "::1")
MAX_TIMEOUT = 600


class Profile(Document):
    schema_version: Literal["0.1"] = "0.1"
    id: Id
    provider: Literal["ollama", "catalogue"]
    model: str = Field(default="", pattern=r"^[A-Za-z0-9_.:/-]*$", max_length=100)
    base_url: str = Field(default="http://127.0.0.1:11434", max_length=100)
    timeout_seconds: float = Field(default=120, gt=0, le=MAX_TIMEOUT, strict=True)
    max_rounds: int = Field(default=4, ge=1, le=20, strict=True)
    max_prompt_characters: int = Field(default=12_000, ge=1, le=100_000, strict=True)
    max_response_characters: int = Field(default=8_000, ge=1, le=100_000, strict=True)
    max_output_tokens: int = Field(default=768, ge=16, le=8_192, strict=True)
    keep_alive_seconds: int = Field(default=900, ge=0, le=86_400, strict=True)
    temperature: float = Field(default=0, ge=0, le=2, strict=True)
    seed: int = Field(default=42, ge=0, lt=2**31, strict=True)
    allowed_sensitivities: tuple[Sensitivity, ...] = (Sensitivity.PUBLIC, Sensitivity.INTERNAL)

    @field_validator("base_url")
    @classmethod
    def _is_on_this_machine(cls, address: str) -> str:
        if not _is_loopback_root(address):
            raise Refusal(
                "not_loopback",
                "The profile's base_url must be http://localhost, http://127.0.0.1 or "
                "http://[::1], with a port and nothing else. Nothing was sent.",
            )
        return address.rstrip("/")

    @field_validator("model")
    @classmethod
    def _runs_here(cls, model: str) -> str:
        from darwin_site.gateway.ollama import is_tagged_cloud  # it brings in httpx

        if is_tagged_cloud(model):
            raise Refusal(
                "cloud_model",
                f"Ollama runs {model} on another host. Choose a local model. Nothing was sent.",
            )
        return model

    @model_validator(mode="after")
    def _names_its_model(self) -> Self:
        if self.is_live and not self.model:
            raise ValueError("model: give the name that `ollama list` shows")
        return self

    @property
    def is_live(self) -> bool:
        return self.provider == "ollama"


def _is_loopback_root(address: str) -> bool:
    try:
        parts = urlsplit(address)
        host = f"[{parts.hostname}]" if parts.hostname == "::1" else parts.hostname
        port = "" if parts.port is None else f":{parts.port}"
    except ValueError:
        return False
    return parts.hostname in LOOPBACK and address.removesuffix("/") == f"http://{host}{port}"


CATALOGUE = Profile(id="catalogue", provider="catalogue")
