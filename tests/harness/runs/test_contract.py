import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from darwin_site.errors import Refusal
from harness.contract import Contract, parse_contract
from harness.management.commands.harness import SAMPLES
from harness.origins import covers, is_pattern
from tests.support.harness import EXAMPLE, step
from tests.support.refusals import refused


def start(url):
    return {"preconditions": [{"kind": "start_url", "value": url}]}


def after(kind, value, **more):
    return {"postconditions": [{"kind": kind, "value": value, **more}]}


def test_every_sample_is_valid_and_the_example_is_the_minimal_one():
    samples = {path.stem: parse_contract(path.read_text()) for path in SAMPLES.glob("*/*/*.json")}
    assert samples["example_read"] == parse_contract(EXAMPLE)


def test_the_budget_has_defaults():
    assert parse_contract(EXAMPLE | {"budget": {}}).document["budget"] == {
        "max_steps": 8,
        "max_attempts": 3,
        "max_wall_seconds": 300,
        "max_model_calls": 30,
        "max_usd": 5,
    }


@pytest.mark.parametrize(
    ("change", "naming"),
    [
        ({"id": "../up"}, "id: "),
        ({"goal": " "}, "goal: must not be blank"),
        ({"goal": "a\0"}, "goal: must not hold a NUL"),
        ({"gaol": "typo"}, "gaol: "),
        ({"budget": {"max_steps": 0}}, "budget.max_steps: "),
        ({"budget": {"max_attempts": True}}, "budget.max_attempts: "),
        ({"evidence_required": ["video"]}, "evidence_required[0]: "),
        ({"inputs": {"word": {"secret": "lower"}}}, "inputs.word.secret: "),
        ({"steps": [step("click", "Go")] * 101}, "steps: "),
        ({"steps": [step("fill", "Name")]}, "steps[0].test_data_symbolic_ref: fill must"),
        ({"steps": [step("fill", "Name", "who")]}, "steps[0].test_data_symbolic_ref: inputs has"),
        ({"steps": [step("click", "Go", "who")]}, "click takes no data"),
        ({"steps": [step("click", "Go") | {"expected_roles": ["table"]}]}, "0].expected_roles: "),
        ({"steps": [step("navigate", "//elsewhere.example")]}, "steps[0]: "),
        ({"steps": [step("click", "{who}")]}, "steps[0].name: inputs has no who"),
        ({"inputs": {"a": "b"}} | after("text_contains", "{{a}}"), "single braces"),
        ({"inputs": {"a": {"secret": "A"}}} | after("text_contains", "{a}"), "a is a secret"),
        (start("file:///notes.html"), "preconditions[0].value: "),
        (start("https://me:word@shop.example"), "preconditions[0].value: "),
        (start("https://{host}/"), "preconditions[0].value: "),
        ({"preconditions": [{"kind": "fixture", "value": "../key"}]}, "preconditions[0].value: "),
        ({"postconditions": []}, "at least one must be required"),
        (after("url_contains", "x", required=False), "at least one must be required"),
        (after("url_is", "x"), "postconditions[0].kind: "),
        (after("text_contains", ""), "postconditions[0].value: "),
        (after("url_matches", "("), "postconditions[0].value: is not a regular expression"),
        (after("extracted_data_schema", {"type": "thing"}), "is not a JSON Schema"),
        (after("extracted_data_schema", {"$ref": "#"}), "no $ref"),
        (after("network_response_shape", {"status": "ok"}), "postconditions[0].value: status"),
        ({"forbidden_states": [{"kind": "url_status"}]}, "forbidden_states[0].value: "),
        ({"metadata": {"big": "x" * 200_000}}, "over the limit"),
        ({"metadata": {"big": 2**60}}, "cannot be read"),
    ],
)
def test_a_bad_contract_is_refused_with_the_field(change, naming):
    with refused("bad_contract", naming):
        parse_contract(EXAMPLE | change)


@pytest.mark.parametrize("text", ["", "[]", '{"id": "a", "id": "b"}', "[" * 50_000, '"\\ud800"'])
def test_text_that_is_no_contract_is_refused(text):
    with refused("bad_contract"):
        parse_contract(text)


def test_the_hash_follows_the_terms_and_not_their_spelling():
    respelled = json.dumps(dict(reversed(EXAMPLE.items())) | {"steps": []}, indent=4)
    assert parse_contract(respelled).hash == parse_contract(EXAMPLE).hash
    assert parse_contract(EXAMPLE | {"goal": "Other."}).hash != parse_contract(EXAMPLE).hash


def test_its_origins_are_those_that_it_names():
    steps = [step("navigate", "/cart"), step("navigate", "http://pay.example:81/a")]
    contract = parse_contract(EXAMPLE | start("https://Shop.example:443/x") | {"steps": steps})
    assert contract.origins == ("https://shop.example", "http://pay.example:81")


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a{} \0é", max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["kind", "value", "name", "secret"]), inner)
    ),
)


@given(st.sampled_from(list(Contract.model_fields)), anything)
def test_any_value_is_refused_or_survives_being_stored(field, value):
    contract = None
    with suppress(Refusal):
        contract = parse_contract(EXAMPLE | {field: value})
    assert contract is None or parse_contract(contract.document).hash == contract.hash


def test_a_star_covers_one_label_or_a_port_and_no_more():
    assert covers("https://*.preview.example", "https://pr-7.preview.example")
    assert covers("http://localhost:*", "http://localhost:8123")
    assert not covers("https://*.preview.example", "https://a.b.preview.example")
    assert not covers("https://*.preview.example", "https://a.preview.example.test")
    assert not covers("https://*.preview.example", "http://a.preview.example")
    assert not any(map(is_pattern, ["*", "https://*", "https://*.com"]))
