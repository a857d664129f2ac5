from collections.abc import Iterator

from darwin_site.errors import Refusal
from darwin_site.gateway import offers
from darwin_site.gateway.keys import key_for
from darwin_site.gateway.models import ModelProfile
from darwin_site.registry import Finding


def check() -> Iterator[Finding]:
    """This makes no model call, since one may cost money."""
    if profile := ModelProfile.objects.default():
        try:
            key_for(profile)
        except Refusal as refusal:
            yield Finding("Model", "missing", f"{profile} cannot be called", refusal.message)
        else:
            yield Finding("Model", "ok", f"{profile.model} at {profile.address}")
    elif found := ", ".join(offer.name for offer in offers.notice()):
        fix = "An admin can take one up under Admin, Models."
        yield Finding("Model", "missing", f"none is chosen, but Darwin found {found}", fix)
    else:
        fix = "Set OPENAI_API_KEY, start Ollama, or add a profile under Admin, Models."
        yield Finding(
            "Model", "missing", "there is no model; people can still write mutations", fix
        )
