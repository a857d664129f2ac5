"""The context window that llama.cpp or vLLM was started with, which no request can widen."""

from contextlib import suppress

from pydantic import AliasChoices, AliasPath, BaseModel, Field, PositiveInt, ValidationError

from darwin_site.gateway import dialects, hosts
from darwin_site.gateway.models import ModelProfile, Provider, key_for
from darwin_site.gateway.protocols import Chat
from darwin_site.lib import outbound

SECONDS = 5


class _Served(BaseModel):
    id: str
    window: PositiveInt | None = Field(
        None, validation_alias=AliasChoices("max_model_len", AliasPath("meta", "n_ctx"))
    )


class _Listing(BaseModel):
    data: list[_Served]


def served_window(profile: ModelProfile) -> int | None:
    """None for any other server, and for one that does not say."""
    if profile.provider != Provider.CHAT or (chat := Chat(profile)).dialect is not dialects.GRAMMAR:
        return None
    address = hosts.endpoint(profile.address, chat.path).removesuffix(chat.path) + "/models"
    with suppress(outbound.Unreachable, ValidationError):
        headers = chat.headers(key_for(profile))
        reply = outbound.send("GET", address, seconds=SECONDS, headers=headers)
        served = _Listing.model_validate_json(reply.body).data
        # llama.cpp answers to any name with its one model.
        return next((m.window for m in served if m.id == profile.model or len(served) == 1), None)
    return None
