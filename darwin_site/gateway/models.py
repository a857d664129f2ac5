import os
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from darwin_site.errors import Refusal
from darwin_site.gateway import hosts
from darwin_site.lib.encryption import decrypt
from darwin_site.records import Record
from darwin_site.validators import validate_model_address

MAX_KEY_LENGTH = 1_000
CACHE_WRITE_RATE = Decimal("1.25")
"""Of the input price, at OpenAI and at Anthropic alike."""


class Provider(models.TextChoices):
    OPENAI = "openai", "OpenAI Responses"
    ANTHROPIC = "anthropic", "Anthropic Messages"
    OLLAMA = "ollama", "Ollama"
    CHAT = "chat", "OpenAI-compatible chat"


def _between(low: int, high: int) -> list[Any]:
    return [MinValueValidator(low), MaxValueValidator(high)]


def _price(help_text: str) -> "models.DecimalField[Any, Decimal | None]":
    return models.DecimalField(
        max_digits=10,
        decimal_places=4,
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text=help_text,
    )


class ModelProfileQuerySet(models.QuerySet["ModelProfile"]):
    def default(self) -> "ModelProfile | None":
        return self.filter(is_default=True).first()


class ModelProfile(Record):
    """A model that Darwin may call, and where."""

    name = models.CharField(max_length=120, unique=True)
    provider = models.CharField(max_length=10, choices=Provider)
    address = models.CharField(
        max_length=300,
        validators=[validate_model_address],
        help_text=f"Such as {hosts.OPENAI.address}, or http://127.0.0.1:11434 for Ollama.",
    )
    model = models.CharField(max_length=100, help_text="The name that the provider knows it by.")
    is_default = models.BooleanField(
        "default", default=False, help_text="Darwin calls the default profile."
    )
    encrypted_api_key = models.TextField(blank=True, editable=False)
    context_tokens = models.PositiveIntegerField(
        "context window",
        default=32_768,
        validators=_between(1_024, 2_000_000),
        help_text="Tokens of request and reply together. Requests are fitted to it.",
    )
    max_output_tokens = models.PositiveIntegerField(
        "longest reply",
        default=8_192,
        validators=_between(16, 200_000),
        help_text="Tokens, the model's reasoning included.",
    )
    timeout_seconds = models.PositiveIntegerField(
        "time limit", default=600, validators=_between(1, 7_200), help_text="Seconds for one call."
    )
    keeps_prompt_cache = models.BooleanField(
        "ask for prompt caching",
        default=True,
        help_text="The provider keeps the start of a request for the next one. Some charge a "
        "quarter more to write it, so turn this off if you seldom analyse twice in a row.",
    )
    guides_replies = models.BooleanField(
        "guide its replies",
        null=True,
        blank=True,
        choices=[(None, "Only in Ollama"), (True, "Yes"), (False, "No")],
        help_text="For Ollama, llama.cpp and vLLM. Darwin fixes a reply's references and lengths, "
        "so that a small model can pass the checks. A strong one does better with its own.",
    )
    input_price = _price("US dollars for a million tokens.")
    cached_input_price = _price("Leave it empty if cached tokens cost the same.")
    cache_write_price = _price("Leave it empty for 1.25 times the input price.")
    output_price = _price("Without both prices, no cost is recorded.")

    objects = ModelProfileQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                fields=["is_default"], condition=models.Q(is_default=True), name="one_default_model"
            ),
            models.CheckConstraint(
                condition=models.Q(max_output_tokens__lt=models.F("context_tokens")),
                name="reply_fits_context_window",
                violation_error_message="The longest reply must be less than the context window.",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def service(self) -> hosts.Service | None:
        return hosts.service_at(self.address)

    @property
    def is_guided(self) -> bool:
        if self.provider == Provider.OLLAMA:
            return self.guides_replies is not False
        return self.provider == Provider.CHAT and bool(self.guides_replies)

    @property
    def has_prices(self) -> bool:
        return self.input_price is not None and self.output_price is not None

    @property
    def input_tokens(self) -> int:
        """The room that is left for a request."""
        return self.context_tokens - self.max_output_tokens

    def cost(self, sent: int, written: int, *, cached: int = 0, stored: int = 0) -> Decimal | None:
        """In dollars. Of the tokens sent, `cached` came from the cache and `stored` went to it."""
        if self.input_price is None or self.output_price is None:
            return None
        cached = min(cached, sent)
        stored = min(stored, sent - cached)
        reading, storing = self.cached_input_price, self.cache_write_price
        millionths: Decimal = (
            (sent - cached - stored) * self.input_price
            + cached * (self.input_price if reading is None else reading)
            + stored * (self.input_price * CACHE_WRITE_RATE if storing is None else storing)
            + written * self.output_price
        )
        return millionths / Decimal(1_000_000)

    def dearest_cost(self, sent: int) -> Decimal:
        """With the longest reply, and whatever the cache does. Without prices, nothing."""
        ways: list[dict[str, int]] = [{}, {"cached": sent}, {"stored": sent}]
        return max(self.cost(sent, self.max_output_tokens, **way) or Decimal(0) for way in ways)


class ModelCall(Record):
    """Written before the request leaves. It holds hashes and sizes, never a prompt or a reply."""

    SENT = "sent"
    OK = "ok"

    profile = models.ForeignKey(ModelProfile, on_delete=models.PROTECT, related_name="calls")
    provider = models.CharField(max_length=10, choices=Provider)
    model = models.CharField(max_length=100)
    purpose = models.CharField(max_length=64)
    asked_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )
    outcome = models.CharField(
        max_length=80, default=SENT, help_text="ok, a failure's code, or sent until it ends."
    )
    request_hash = models.CharField(max_length=64)
    request_bytes = models.PositiveIntegerField()
    http_status = models.PositiveSmallIntegerField("HTTP status", null=True)
    reply_hash = models.CharField(max_length=64, blank=True)
    reply_bytes = models.PositiveIntegerField(null=True)
    input_tokens = models.PositiveIntegerField(null=True)
    cached_tokens = models.PositiveIntegerField(null=True, help_text="Part of the input tokens.")
    cache_write_tokens = models.PositiveIntegerField(
        null=True, help_text="Part of the input tokens."
    )
    output_tokens = models.PositiveIntegerField(null=True)
    latency_ms = models.PositiveIntegerField("latency (ms)", null=True)
    cost = models.DecimalField("cost (US$)", max_digits=18, decimal_places=6, null=True)

    class Meta:
        ordering = ["-pk"]
        indexes = [models.Index(fields=["created_at"], name="calls_by_time")]

    def __str__(self) -> str:
        return f"{self.purpose} by {self.model}"


def environment_key(service: hosts.Service) -> str:
    return os.environ.get(service.variable, "").strip()


def is_usable_key(key: str) -> bool:
    return key.isascii() and key.isprintable() and " " not in key


def key_for(profile: ModelProfile) -> str:
    """The profile's own key. Failing that, the environment's, which goes only to its provider."""
    if profile.encrypted_api_key:
        return decrypt(profile.encrypted_api_key)
    if not (service := profile.service):
        return ""
    if not (key := environment_key(service)) or not is_usable_key(key):
        raise Refusal(
            "no_api_key",
            f"The profile {profile} has no usable API key. Give it one, or set {service.variable}.",
        )
    return key
