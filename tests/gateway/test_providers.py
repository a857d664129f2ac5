"""Each service's own rules, errors and bill, as the test server holds them."""

import io
import json
import socket
from dataclasses import replace
from decimal import Decimal

import pytest
from django.core.management.base import CommandError

from darwin_site.access.actors import System
from darwin_site.gateway import hosts, trial
from darwin_site.gateway.models import ModelCall, ModelProfile, key_for
from darwin_site.gateway.rules import Question, TurnedAway
from darwin_site.lib import outbound
from darwin_site.lib.encryption import encrypt
from harness.explorer.moves import Moves, controls_in
from intake.rules.plans import Plan
from learning.rules.prompts import MaskedRequest, output_in, question_for
from mutations.portfolio.rules.prompt import assemble
from mutations.targets.snapshot import SourceFile
from tests.gateway.conftest import QUESTION, TRIAL_REPLY, call
from tests.portfolio.test_rules import ROOMY, full, material
from tests.support import model_rules
from tests.support.model_server import Status, valid_portfolio
from tests.support.refusals import refused
from tests.support.site import audited, darwin

pytestmark = pytest.mark.django_db

AZURE = "https://team.openai.azure.com/openai"
OPENROUTER = "https://openrouter.ai/api/v1"
# The provider, address and model of a profile, then the service and the model that answer.
SERVICES = {
    "openai": ("openai", hosts.OPENAI.address, "gpt-5.6-sol", "openai", ""),
    "openai-older": ("openai", hosts.OPENAI.address, "gpt-5.4", "openai", ""),
    "regional": ("chat", "https://eu.api.openai.com/v1", "gpt-5.6-sol", "openai", ""),
    "azure": ("chat", f"{AZURE}/deployments/a?api-version=2025-04-01", "a", "azure", "gpt-5.6-sol"),
    "anthropic": ("anthropic", hosts.ANTHROPIC.address, "claude-sonnet-5-5", "", ""),
    "claude-on-chat": ("chat", "https://api.anthropic.com/v1", "claude-sonnet-5-5", "", ""),
    "gemini": ("chat", hosts.GOOGLE.address, "gemini-3.8-flash", "gemini", ""),
    "openrouter": ("chat", OPENROUTER, "anthropic/claude-sonnet-5.5", "openrouter", ""),
    "vllm": ("chat", "http://models.example:8000/v1", "Qwen/Qwen3-32B", "vllm", ""),
}
every_service = pytest.mark.parametrize("name", SERVICES)


@pytest.fixture
def profile_at(server, anywhere):
    def add(name, **fields):
        provider, address, model, server.service, server.deployed = SERVICES[name]
        key = encrypt("typed-key")
        return server.add_profile(
            provider, address=address, model=model, encrypted_api_key=key, **fields
        )

    return add


def form_of(asked):
    """All of a request but its words."""
    options = {name: value for name, value in asked.body.items() if not isinstance(value, list)}
    shapes = {"system", "text", "response_format", "output_config", "format", "prompt_cache_key"}
    return (
        {name: name in shapes or value for name, value in options.items()},
        any(is_marked for _, is_marked in asked.blocks),
        model_rules.keywords_in(asked.schema) - {"description", "title"},
    )


@pytest.mark.parametrize("name", [*SERVICES, "ollama", "guided"])
def test_an_analysis_is_accepted_and_the_trial_has_its_keywords_and_options(
    server, profile_at, name
):
    is_guided = name == "guided"
    if name in SERVICES:
        profile = profile_at(name)
    else:
        profile = server.add_profile("ollama", guides_replies=is_guided)
    question = assemble(material(), room=ROOMY, guided_reply=3_000 if is_guided else None).question
    server.script = [TRIAL_REPLY, valid_portfolio]
    trial.run(System.DARWIN, profile)
    call(profile, replace(question, schema=full().question.schema), dict)
    tried, analysed = server.requests
    assert form_of(tried) == form_of(analysed)


def test_a_profile_with_more_room_than_its_server_fails_the_trial(server):
    server.service, server.window, server.script = "vllm", 16_384, [TRIAL_REPLY]
    where = ["--provider", "chat", "--base-url", f"{server.url}/v1/chat/completions", "--model=m"]
    darwin("model", "add", "fitted", *where)
    darwin("model", "add", "wide", *where, "--context-tokens=32768")

    assert ModelProfile.objects.get(name="fitted").context_tokens == 16_384
    assert darwin("model", "try", "fitted", "--json")["ok"]
    with pytest.raises(CommandError, match="window is 16,384 tokens"):
        darwin("model", "try", "wide")


def test_a_limit_that_claude_is_only_told_of_is_still_checked(server, profile_at):
    server.script = [lambda asked: valid_portfolio(asked) | {"alternatives": []}]
    with refused("invalid_reply", "minItems 2"):
        call(profile_at("anthropic"), full().question, dict)
    told = server.requests[0].schema["properties"]["alternatives"]["description"]
    assert told == "At most 5 items. At least 2 items."


PAGE = '- textbox "Name" [ref=e1]\n- combobox "Size" [ref=e2]:\n  - option "Large"'
TREE = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/T"}}}}
TASKS = [
    ({"enum": ['5" nail', "a\\b", "two\nlines", 7]}, '5" nail'),
    ({"type": "object"}, {"any": [1]}),
    ({"type": "object", "additionalProperties": {"type": "integer", "minimum": 1}}, {"a": 1}),
    (
        {"type": "array", "items": {"type": "string"}, "uniqueItems": True, "minItems": 2},
        ["a", "b"],
    ),
    ({"type": "array", "prefixItems": [{"type": "string"}, {"const": 1}]}, ["a", 1]),
    ({"type": "string", "pattern": r"(?=a)\w+", "format": "uri"}, "a:b"),
    ({"type": "number", "oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]}, 4),
    ({"type": "array", "items": {"$ref": "#/$defs/T"}, "$defs": {"T": TREE}}, [{"kids": []}]),
    (
        {"type": "object", "properties": {f"{n}": {"type": ["string", "null"]} for n in range(17)}},
        {},
    ),
    ({"enum": [f"label {n}" for n in range(1_001)]}, "label 7"),
]


@every_service
def test_the_schemas_of_the_explorer_intake_and_learning_are_accepted(server, profile_at, name):
    profile = profile_at(name)
    moves = Moves(controls_in(PAGE), ["name"], may_write=True)
    server.script = [{"action": {"kind": "done"}}]
    call(profile, Question("explore", "Act.", PAGE, moves.schema), dict)
    server.script = [{}]
    with refused("invalid_reply", "required"):
        call(profile, Question("intake", "Ask.", "A task.", Plan.model_json_schema()), dict)
    for schema, output in TASKS:
        question = question_for("teach", "Answer.", schema, MaskedRequest("Input"))
        server.script = [output if schema.get("type") == "object" else {"answer": output}]
        assert output_in(call(profile, question, dict)[0], schema) == output
    assert len(server.requests) == 2 + len(TASKS)


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_a_choice_comes_back_as_its_schema_spells_it(server, profile_at, name):
    label = {"enum": ['The 5" nail', "Plain"]}
    schema = {"type": "array", "items": {"anyOf": [{"type": "null"}, label]}}
    question = question_for("teach", "Answer.", schema, MaskedRequest("Input"))

    def choose(asked):
        sent, _ = asked.schema["properties"]["answer"]["items"]["anyOf"][1]["enum"]
        return {"answer": [sent, "plain", sent.upper()]}

    server.script = [choose, {"answer": ["Plane"]}]
    profile = profile_at(name)
    assert call(profile, question, dict)[0] == {"answer": ['The 5" nail', "Plain", 'The 5" nail']}
    with refused("invalid_reply"):
        call(profile, question, dict)


def test_only_a_model_that_was_given_no_schema_may_fence_its_json(server, profile_at):
    server.script, profile = ['```json\n{"colour": "red"}\n```'], profile_at("anthropic")
    assert call(profile, replace(QUESTION, schema={"type": "object"}))[0].colour == "red"
    with refused("malformed_reply"):
        call(profile)


@pytest.mark.parametrize(
    ("provider", "address", "deployed", "refusals"),
    [
        ("chat", "https://proxy.example/v1", "gpt-5.6-sol", ["max_completion_tokens"]),
        ("chat", "https://proxy.example/v1", "claude-sonnet-5-5", ["schema"]),
        ("chat", "https://proxy.example/v1", "gemini-3.8-flash", ["invalid argument"]),
        ("openai", f"{AZURE}/v1", "gpt-5.4", ["prompt_cache_options"]),
    ],
)
def test_a_model_under_another_name_is_asked_again_as_its_refusal_says(
    server, anywhere, provider, address, deployed, refusals
):
    server.deployed, server.script = deployed, [valid_portfolio]
    _, row = call(server.add_profile(provider, address=address), full().question, dict)
    assert [word in server.refused.pop(0) for word in refusals] == [True]
    assert (row.request_bytes, ModelCall.objects.count()) == (len(server.requests[0].raw), 1)


@pytest.mark.parametrize(
    ("name", "address", "header"),
    [
        ("anthropic", "https://api.anthropic.com/v1/messages", "x-api-key"),
        ("azure", f"{AZURE}/deployments/a/chat/completions?api-version=2025-04-01", "api-key"),
    ],
)
def test_a_service_is_called_at_its_address_with_its_header(
    server, profile_at, anywhere, name, address, header
):
    profile = profile_at(name)
    for typed in (profile.address, address, address.replace("/messages", "/")):
        profile.address = typed
        profile.full_clean()
        call(profile)
    assert (set(anywhere), server.requests[0].headers[header]) == ({address}, "typed-key")


@every_service
def test_a_services_own_words_for_a_refusal_are_kept(server, profile_at, name):
    profile = profile_at(name)
    server.script = [server.error(400, "The prompt for typed-key is too long.")]
    with refused("request_refused", "The prompt for [key] is too long"):
        call(profile)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("name", "message", "code"),
    [
        ("anthropic", "Your credit balance is too low to access the API.", "quota_exhausted"),
        ("gemini", "API key not valid. Please pass a valid API key.", "key_refused"),
    ],
)
def test_a_400_that_is_about_the_account_says_so(server, profile_at, name, message, code):
    profile = profile_at(name)
    server.script = [server.error(400, message)]
    with refused(code):
        call(profile)


def test_a_failure_that_openrouter_reports_with_a_200_is_that_failure(server, profile_at):
    profile = profile_at("openrouter")
    failure = server.error(502, "Overloaded for typed-key.").body
    for body in (failure, {"choices": [{"finish_reason": "error", **failure}]}):
        server.script = [Status(200, body)]
        with pytest.raises(TurnedAway, match=r"Upstream said: Overloaded for \[key\]"):
            call(profile)
    assert server.requests[0].body["provider"] == {"require_parameters": True}


@pytest.mark.parametrize("name", ["openai", "regional", "azure", "anthropic", "openrouter"])
def test_the_next_pack_reads_the_source_from_the_cache_and_each_is_billed(server, profile_at, name):
    profile = profile_at(name, input_price=4, cached_input_price=Decimal("0.4"), output_price=20)
    server.cache, server.script = set(), [valid_portfolio]
    first, evidence, files = material(), material().evidence, material().snapshot.files
    reordered = replace(
        first,
        evidence=evidence.model_copy(update={"signals": evidence.signals[:0:-1]}),
        snapshot=first.snapshot.model_copy(update={"files": files[::-1]}),
    )
    other_files = first.snapshot.model_copy(update={"files": [SourceFile("src/new.js", "new")]})
    questions = [
        assemble(pack, room=ROOMY).question
        for pack in (first, reordered, replace(reordered, snapshot=other_files))
    ]
    written, read, partly = (call(profile, question, dict)[1] for question in questions)

    stored = written.cache_write_tokens
    assert stored > sum(len(file.text) for file in files) / 4
    assert written.input_tokens - stored > 1_000, "the evidence is not worth storing"
    assert (read.cached_tokens, read.cache_write_tokens) == (stored, 0)
    assert 0 < partly.cached_tokens < stored
    for row, price in ((written, 5), (read, Decimal("0.4"))):
        assert row.cost * 10**6 == (row.input_tokens - stored) * 4 + stored * price + 200 * 20

    profile.keeps_prompt_cache = False
    server.cache.clear()
    assert call(profile, questions[0], dict)[1].cache_write_tokens == 0


@pytest.mark.parametrize(
    ("name", "usage", "dollars"),
    [
        ("gemini", {"total_tokens": 1_700}, "0.018"),
        ("openrouter", {"cost": 0.0123}, "0.0123"),
        (
            "openrouter",
            {"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}},
            "1.5",
        ),
        ("regional", {"prompt_tokens_details": {"cache_write_tokens": 1_000}}, "0.012"),
    ],
)
def test_the_cost_is_what_the_service_bills(server, profile_at, name, usage, dollars):
    choice = {"finish_reason": "stop", "message": {"content": '{"colour": "red"}'}}
    counts = {"prompt_tokens": 1_000, "completion_tokens": 200}
    server.script = [Status(200, {"choices": [choice], "usage": counts | usage})]
    profile = profile_at(name, input_price=4, cache_write_price=8, output_price=20)
    call(profile)
    assert ModelCall.objects.get().cost == Decimal(dollars)
    assert profile.dearest_cost(1_000) == Decimal(1_000 * 8 + 8_192 * 20) / 10**6


def test_a_connection_is_kept_alive_while_a_model_thinks(server, monkeypatch):
    options, close = [], outbound._Watch.close

    def look(watch):
        options.append(watch._socket.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
        options.append(watch._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL))
        close(watch)

    monkeypatch.setattr(outbound._Watch, "close", look)
    call(server.add_profile())
    assert (bool(options[0]), options[1]) == (True, 60)


def test_a_model_is_added_and_tried_from_the_command_line(server, monkeypatch):
    where = ["--provider", "anthropic", "--base-url", server.url, "--model", "claude-sonnet-5-5"]
    monkeypatch.setattr("sys.stdin", io.StringIO("typed-key\n"))
    darwin("model", "add", "team", *where, "--key-stdin", "--input-price=3", "--output-price=15")
    assert not darwin("model", "add", "small", *where, "--context-tokens=4096", "--json")["default"]
    assert key_for(ModelProfile.objects.default()) == "typed-key"

    server.script = [TRIAL_REPLY, "Red, I think."]
    tried = darwin("model", "try", "team", "--json")
    assert (tried["ok"], tried["provider"], tried["cost"]) == (True, "anthropic", 0.006)
    assert [len(audited(f"modelprofile.{verb}")) for verb in ("added", "tried")] == [2, 1]
    assert "typed-key" not in json.dumps(tried)
    for arguments, cause in [
        (["try", "team"], "does not hold this model to a JSON Schema"),
        (["try", "absent"], "There are: small, team"),
        (["add", "team", *where], "already exists"),
        (["add", "other", *where, "--key-stdin"], "held no key"),
        (["add", "other", *where, "--input-price=free"], "input_price"),
        (["add", "other", *where, "--base-url=https://[a"], "starts with http"),
        (["add", "other", *where, "--base-url=models.example"], "starts with http"),
    ]:
        with pytest.raises(CommandError, match=cause):
            darwin("model", *arguments)
    darwin("model", "add", "hosted", *where, f"--base-url={hosts.ANTHROPIC.address}")
    limits = ModelProfile.objects.values_list("context_tokens", "max_output_tokens")
    assert list(limits) == [(200_000, 32_000), (4_096, 2_048), (32_768, 8_192)]
