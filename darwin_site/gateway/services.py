"""Adding a model, choosing the default, and finding those that this machine can reach."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.core.concurrency import CODE, lock_name
from darwin_site.errors import Refusal
from darwin_site.gateway import hosts, ollama
from darwin_site.gateway.models import (
    MAX_KEY_LENGTH,
    ModelProfile,
    Provider,
    environment_key,
    is_usable_key,
)
from darwin_site.gateway.windows import served_window
from darwin_site.lib.encryption import encrypt
from darwin_site.validators import validate_model_address

HOSTED_CONTEXT_TOKENS = 200_000
MAX_OLLAMA_OFFERS = 3
# A larger window would take more memory than most laptops have to spare.
OLLAMA_CONTEXT_TOKENS = 32_768
SHORT_REPLY_TOKENS, LONG_REPLY_TOKENS = 3_072, 32_000
LOOK_SECONDS = 2


def available_models() -> list[ModelProfile]:
    """Unsaved profiles. Nothing is sent to a provider to find out."""
    offers = [
        ModelProfile(
            name=f"{service.model} at {service.name}",
            provider=service.provider,
            address=service.address,
            model=service.model,
            context_tokens=HOSTED_CONTEXT_TOKENS,
            max_output_tokens=LONG_REPLY_TOKENS,
        )
        for service in hosts.SERVICES
        if environment_key(service)
    ]
    if address := ollama.local_address():
        with suppress(Refusal):
            offers.extend(_largest_in_ollama(address))
    return offers


def add_profile(
    actor: Actor, name: str, *, key: str = "", as_default: bool = False, **fields: Any
) -> ModelProfile:
    """It becomes the default if asked to, or if there is none."""
    require(actor, Role.ADMIN, "add a model")
    if not is_usable_key(key) or len(key) > MAX_KEY_LENGTH:
        raise Refusal(
            "invalid_key",
            f"A key has at most {MAX_KEY_LENGTH:,} characters, with no spaces or accents.",
        )
    profile = ModelProfile(name=name, encrypted_api_key=key and encrypt(key), **fields)
    if "context_tokens" not in fields:
        with suppress(ValueError, ValidationError):  # validation names a bad address
            profile.context_tokens = _usual_window(profile)
    if "max_output_tokens" not in fields:
        profile.max_output_tokens = _reply_room(profile.context_tokens)
    with audit.atomic():
        lock_name(ModelProfile._meta.label)
        _require_valid(profile)
        profile.save()
        audit.record(actor, "modelprofile.added", profile)
        if as_default or not ModelProfile.objects.default():
            make_default(actor, profile)
    return profile


def find_profile(name: str) -> ModelProfile:
    if profile := ModelProfile.objects.filter(name=name).first():
        return profile
    known = ", ".join(ModelProfile.objects.values_list("name", flat=True))
    fix = f"There are: {known}." if known else "Add one with `darwin model add`."
    raise Refusal("unknown_profile", f"No model profile is called {name}. {fix}")


def use_model(actor: Actor, name: str) -> ModelProfile:
    """Make the offer with this name the default profile, if there is none."""
    require(actor, Role.ADMIN, "add a model")
    offer = next((offer for offer in available_models() if offer.name == name), None)
    if offer is None:
        raise Refusal("offer_gone", "That model is no longer there. Check that its server runs.")
    with audit.atomic():
        lock_name(ModelProfile._meta.label)
        if (chosen := ModelProfile.objects.default()) and chosen.name != name:
            raise Refusal(CODE, f"Darwin uses {chosen} now. Choose another under Admin, Models.")
        profile = ModelProfile.objects.filter(name=name).first() or offer
        if profile is offer:
            profile.save()
            audit.record(actor, "modelprofile.added", profile)
        make_default(actor, profile)
    return profile


def make_default(actor: Actor, profile: ModelProfile) -> None:
    require(actor, Role.ADMIN, "choose the default model")
    with audit.atomic():
        lock_name(ModelProfile._meta.label)
        ModelProfile.objects.filter(is_default=True).update(is_default=False)
        profile.is_default = True
        profile.save(update_fields=["is_default"])
        audit.record(actor, "modelprofile.made_default", profile)


def _require_valid(profile: ModelProfile) -> None:
    try:
        profile.full_clean()
    except ValidationError as error:
        field, problems = next(iter(error.message_dict.items()))
        place = "" if field == NON_FIELD_ERRORS else f"{field}: "
        raise Refusal("invalid_profile", f"{place}{problems[0]}") from None


def _usual_window(profile: ModelProfile) -> int:
    validate_model_address(profile.address)
    if profile.service:
        return HOSTED_CONTEXT_TOKENS
    return min(served_window(profile) or profile.context_tokens, profile.context_tokens)


def _reply_room(window: int) -> int:
    return max(min(window // 4, LONG_REPLY_TOKENS), min(window // 2, SHORT_REPLY_TOKENS))


def _largest_in_ollama(address: str) -> Iterator[ModelProfile]:
    listed = ollama.list_models(address, seconds=LOOK_SECONDS)
    named = (one for one in listed if 0 < len(one.name) <= 100 and one.name.isprintable())
    local = [one for one in named if not (one.is_forwarded or one.is_mlx)]
    for model in sorted(local, key=lambda one: -one.size)[:MAX_OLLAMA_OFFERS]:
        details = ollama.describe(address, model.name, seconds=LOOK_SECONDS)
        window = min(details.context_tokens or OLLAMA_CONTEXT_TOKENS, OLLAMA_CONTEXT_TOKENS)
        if "completion" in details.capabilities and window >= 1_024:
            yield ModelProfile(
                name=f"{model.name} in Ollama",
                provider=Provider.OLLAMA,
                address=address,
                model=model.name,
                context_tokens=window,
                max_output_tokens=_reply_room(window),
                timeout_seconds=1_800,
            )
