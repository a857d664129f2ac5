"""The explorer's model, asked only while the run can afford the answer."""

import copy
import math
from dataclasses import dataclass
from decimal import Decimal
from urllib.parse import urlsplit

from django.conf import settings

from darwin_site.access.actors import Actor
from darwin_site.errors import Refusal
from darwin_site.gateway import calls
from darwin_site.gateway.failures import TurnedAway
from darwin_site.gateway.models import ModelProfile, Provider
from darwin_site.gateway.questions import Question
from harness.budgets import Meter
from harness.explorer.moves import Reply

LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class Decision:
    reply: Reply
    model: str
    call_id: str | None = None
    cost: Decimal | None = None


def explorer_profile() -> ModelProfile:
    if wanted := settings.HARNESS_EXPLORER_MODEL:
        profiles = ModelProfile.objects
        profile = profiles.filter(name=wanted).first() or profiles.filter(model=wanted).first()
        if profile is None:
            raise Refusal(
                "no_model",
                f"HARNESS_EXPLORER_MODEL is {wanted}, and no model profile has that name.",
            )
    else:
        profile = calls.default_profile()
    is_free = profile.provider == Provider.OLLAMA or urlsplit(profile.address).hostname in LOOPBACK
    if None in (profile.input_price, profile.output_price) and not is_free:
        raise Refusal(
            "no_prices",
            f"max_usd cannot be kept without the prices of {profile}. An admin can enter them.",
        )
    return profile


def dearest_call(profile: ModelProfile, question: Question) -> Decimal:
    return Decimal(
        question.tokens * (profile.input_price or 0)
        + profile.max_output_tokens * (profile.output_price or 0)
    ) / Decimal(1_000_000)


def ask(actor: Actor, profile: ModelProfile, question: Question, meter: Meter) -> Decision:
    """A call whose cost stays unknown is charged at the most that it could have cost."""
    dearest = dearest_call(profile, question)
    meter.reserve_call(dearest)
    hurried = copy.copy(profile)
    hurried.timeout_seconds = max(1, min(profile.timeout_seconds, math.ceil(meter.seconds_left)))
    try:
        reply, call = calls.ask(actor, hurried, question, read=lambda document: document)
    except TurnedAway:
        meter.settle(dearest, Decimal(0))
        raise
    except Refusal:
        meter.check_time()
        raise
    if call.cost is not None:
        meter.settle(dearest, call.cost)
    return Decision(reply, call.model, call.public_id, call.cost)
