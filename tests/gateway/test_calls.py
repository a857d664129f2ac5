import hashlib
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from urllib.parse import urlsplit

import pytest

from darwin_site.errors import Refusal
from darwin_site.gateway import hosts
from darwin_site.gateway.models import ModelCall, ModelProfile, key_for
from darwin_site.gateway.rules import TurnedAway
from darwin_site.lib import outbound
from darwin_site.lib.encryption import encrypt
from tests.gateway.conftest import QUESTION, call
from tests.support.model_server import Answer, Status
from tests.support.programs import free_port
from tests.support.refusals import refused

pytestmark = pytest.mark.django_db
PROVIDERS = ["openai", "chat", "anthropic", "ollama"]
every_provider = pytest.mark.parametrize("provider", PROVIDERS)


@every_provider
def test_a_call_gives_a_checked_value_and_records_no_text(server, provider):
    value, _ = call(server.add_profile(provider))
    [sent], row = server.requests, ModelCall.objects.get()
    assert value.colour == "red"
    assert (row.outcome, row.input_tokens, row.output_tokens) == ("ok", 1_000, 200)
    assert row.request_hash == hashlib.sha256(sent.raw).hexdigest()
    assert (row.request_bytes, row.cost) == (len(sent.raw), None)
    stored = repr(ModelCall.objects.values().get())
    assert QUESTION.text not in stored
    assert "colour" not in stored


def test_a_call_is_recorded_before_it_is_sent(server, monkeypatch):
    def killed(*args, **kwargs):
        assert ModelCall.objects.get().outcome == "sent"
        raise SystemExit

    monkeypatch.setattr(outbound, "send", killed)
    with pytest.raises(SystemExit):
        call(server.add_profile())


def test_a_rejected_reply_is_still_costed_with_cached_tokens_at_their_price(server):
    server.script = [{"colour": "pink"}]
    prices = {"input_price": 2, "cached_input_price": Decimal("0.5"), "output_price": 10}
    with refused("invalid_reply", "at colour"):
        call(server.add_profile(**prices))
    assert ModelCall.objects.get().cost == Decimal(600 * 2 + 200 + 200 * 10) / 1_000_000


def test_openai_is_asked_to_store_nothing_and_to_keep_the_prompt_cache(server):
    profile, question = server.add_profile(), replace(QUESTION, cache_key="shared")
    call(profile, question)
    profile.keeps_prompt_cache = False
    call(profile, question)
    first, second = (asked.body for asked in server.requests)
    assert (first["store"], first["text"]["format"]["strict"]) == (False, True)
    assert (first["prompt_cache_key"], first["prompt_cache_retention"]) == ("shared", "24h")
    assert "prompt_cache_retention" not in second


def test_the_schema_is_checked_here_whatever_the_reader_lets_through(server):
    server.script = [{"colour": "pink"}]
    with refused("invalid_reply", "enum"):
        call(server.add_profile(), read=dict)


@pytest.mark.parametrize(
    ("provider", "step", "code"),
    [
        *[(p, Answer("{}", cut_off=True), "reply_cut_off") for p in PROVIDERS],
        *[(p, Answer("No.", declined=True), "model_declined") for p in PROVIDERS[:3]],
        *[(p, Status(200, [1]), "unexpected_reply") for p in PROVIDERS],
        ("openai", Status(200, {"status": "failed"}), "reply_unfinished"),
        ("openai", Status(200, b"<html>"), "unexpected_reply"),
        ("openai", '{"colour": "red", "colour": "blue"}', "malformed_reply"),
        ("openai", Status(400, {"error": {"message": "a\0b"}}), "request_refused"),
        ("openai", Status(401), "key_refused"),
        ("openai", Status(429, {"error": {"type": "insufficient_quota"}}), "quota_exhausted"),
        ("ollama", Status(404, {"error": "model not found"}), "unknown_model"),
    ],
)
def test_a_final_failure_has_a_stable_code(server, provider, step, code):
    server.script = [step]
    with pytest.raises(Refusal) as caught:
        call(server.add_profile(provider))
    assert not isinstance(caught.value, TurnedAway)
    assert caught.value.code == ModelCall.objects.get().outcome == code
    assert caught.value.message.isprintable()


@pytest.mark.parametrize("status", [408, 429, 500, 503])
def test_a_request_that_was_turned_away_says_when_to_send_again(server, status):
    server.script = [Status(status, headers={"Retry-After": "7"})]
    with pytest.raises(TurnedAway) as caught:
        call(server.add_profile())
    assert (caught.value.retry_after, len(server.requests)) == (timedelta(seconds=7), 1)


def test_a_reply_called_complete_at_the_token_limit_counts_as_cut_off(server):
    with refused("reply_cut_off", "200 tokens"):
        call(server.add_profile(max_output_tokens=200))


def test_a_server_that_is_down_is_named_and_the_call_recorded(server):
    profile = server.add_profile()
    profile.address = f"http://127.0.0.1:{free_port()}"
    with refused("connection_failed", "127.0.0.1"):
        call(profile)
    assert ModelCall.objects.get().outcome == "connection_failed"


def test_a_question_too_large_for_the_window_is_not_sent(server):
    with refused("context_too_small", "context window"):
        call(server.add_profile(), replace(QUESTION, text="word " * 100_000))
    assert not server.requests


@pytest.mark.parametrize("model", ["big:120b-cloud", "big:cloud", "alias"])
def test_nothing_is_sent_to_a_model_that_ollama_forwards(server, model):
    server.models = [{"name": "alias:latest", "remote_host": "https://models.example"}]
    with refused("forwarded_model", model):
        call(server.add_profile("ollama", model=model))
    assert not server.requests


def test_a_profiles_key_is_sent_and_never_quoted_back(server):
    server.script = [Status(401, {"error": {"message": "Wrong key: typed-key"}})]
    with refused("key_refused", "Wrong key: [key]"):
        call(server.add_profile(encrypted_api_key=encrypt("typed-key")))
    assert server.requests[0].headers["Authorization"] == "Bearer typed-key"


@pytest.mark.parametrize("service", hosts.SERVICES, ids=lambda service: service.name)
def test_a_key_in_the_environment_goes_to_its_own_provider_alone(server, monkeypatch, service):
    with refused("no_api_key", service.variable):
        key_for(ModelProfile(address=service.address))
    for one in hosts.SERVICES:
        monkeypatch.setenv(one.variable, f"key-for-{one.name}")
    assert key_for(ModelProfile(address=f"{service.address}/")) == f"key-for-{service.name}"
    host = urlsplit(service.address).netloc
    for address in (f"http://{host}/v1", f"https://{host}.example/v1", f"https://a.example/{host}"):
        assert key_for(ModelProfile(address=address)) == ""
    call(server.add_profile(service.provider))
    assert "key-for" not in str(server.requests[0].headers)
