import json
import random
import re
import string
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from darwin_site.access.actors import System
from darwin_site.gateway import dialects, rules, services
from darwin_site.gateway.calls import ask
from darwin_site.gateway.rules import Question
from mutations.portfolio.rules.checks import Facts, check_portfolio
from mutations.portfolio.rules.proposals import Portfolio
from mutations.portfolio.rules.reply_schema import guide, reply_schema, without_recitals
from mutations.targets.rules.contract import ApplicationProfile
from tests.support.evidence import simulated_evidence
from tests.support.ollama import MODEL, running_ollama
from tests.support.refusals import refused

APPLICATIONS = [
    ApplicationProfile(),
    ApplicationProfile(mutable_areas=["cart", "menu", "cart", "Board"], protected_areas=["board"]),
    ApplicationProfile(
        mutable_areas=["two  spaces", 'a "quote"'], protected_areas=["projects", "tasks"]
    ),
]
evidence = cache(simulated_evidence)


def facts_of(signals, application=APPLICATIONS[0]):
    tasks = [task.id for task in evidence().tasks]
    documents = ["DOC-a", "DOC-b"] if len(signals) % 2 else []
    return Facts({signal.id: signal for signal in signals}, tasks, application, documents)


def read(reply):
    return Portfolio.model_validate(without_recitals(reply))


def drawn(node, root, rng):
    """Any reply that the grammar allows, as a model with no sense at all might write it."""
    if "$ref" in node:
        return drawn(root["$defs"][node["$ref"].rpartition("/")[2]], root, rng)
    if "anyOf" in node:
        return drawn(rng.choice(node["anyOf"]), root, rng)
    if "const" in node or "enum" in node:
        return rng.choice(node.get("enum") or [node["const"]])
    if node["type"] == "object":
        return {name: drawn(inner, root, rng) for name, inner in node["properties"].items()}
    if node["type"] == "array":
        count = rng.randint(node["minItems"], node["maxItems"])
        return [drawn(one, root, rng) for one in node.get("prefixItems") or [node["items"]] * count]
    if node["type"] == "integer":
        return rng.randint(node["minimum"], node["maximum"])
    return text_for(node["pattern"], rng)


def text_for(pattern, rng):
    fewest, most = map(int, re.search(r"\{(\d+),(\d+)\}", pattern).groups())
    is_prose, more = "[.]" in pattern, re.search(r"\{0,(\d)\}\$", pattern)
    letters = [*string.ascii_lowercase, " ", "é"]
    ending = rng.choice(["", f".html{'x' * 90}" * 2]) + "." if is_prose else ""
    sentences = (
        "A" + "".join(rng.choices(letters, k=rng.choice([fewest, most]))) + ending
        for _ in range(1 + (int(more[1]) if more else 0))
    )
    return " ".join(sentences)


@settings(max_examples=40)
@given(st.data(), st.sampled_from(APPLICATIONS), st.integers(1_900, 9_000), st.integers(0, 999))
def test_whatever_the_grammar_allows_has_sound_references(data, application, tokens, seed):
    signals = data.draw(
        st.lists(
            st.sampled_from(evidence().signals), min_size=1, unique_by=lambda signal: signal.id
        )
    )
    facts = facts_of(signals, application)
    guidance = guide(facts, reply_tokens=tokens)
    grammar = dialects.for_ollama(guidance.schema)
    reply = drawn(grammar, grammar, random.Random(seed))

    rules.validate_reply(reply, guidance.schema)
    rules.validate_reply(reply, reply_schema(facts, is_guided=True))
    check_portfolio(read(reply), facts)
    assert guidance.longest_reply <= tokens


def test_more_room_gives_more_mutations_and_too_little_is_refused():
    facts = facts_of(evidence().signals)
    assert [len(guide(facts, reply_tokens=room).leads) for room in (2_048, 8_192)] == [3, 5]
    with refused("context_too_small", "longest reply"):
        guide(facts, reply_tokens=1_000)


def test_no_change_is_asked_for_on_a_protected_page():
    signals = evidence().signals
    area = signals[0].route.split("/")[1]
    guidance = guide(
        facts_of(signals, ApplicationProfile(protected_areas=[area])), reply_tokens=8_192
    )
    assert area not in json.dumps(list(guidance.clusters))


@pytest.mark.parametrize(
    "text",
    [
        "",
        " " * 20,
        'A "quoted" word.',
        "A line\nand more.",
        "It is done. It works.",
        "It is done.and more.",
    ],
)
def test_a_sentence_cannot_be_blank_or_hold_what_json_escapes(text):
    grammar = dialects.for_ollama(guide(facts_of(evidence().signals), reply_tokens=2_048).schema)
    pattern = grammar["$defs"]["Sentence"]["pattern"]
    assert re.search(pattern, "Edit the file app.js, so that it saves.")
    assert not re.search(pattern, text)


@pytest.mark.slow
def test_a_real_ollama_holds_a_tiny_model_to_the_grammar(db, monkeypatch):
    guidance = guide(facts_of(evidence().signals[:3], APPLICATIONS[1]), reply_tokens=1_800)
    text = json.dumps(guidance.assignment({}))
    question = Question("portfolio", "Answer in JSON.", text, guidance.schema, "", guidance.schema)
    with running_ollama() as address:
        monkeypatch.setenv("OLLAMA_HOST", address)
        profile = services.use_model(System.COMMAND_LINE, f"{MODEL}:latest in Ollama")
        portfolio, _ = ask(System.DARWIN, profile, question, read=read)
    cited = {one.evidence_ids[0] for one in (portfolio.selected, *portfolio.alternatives)}
    assert cited == {lead.id for lead in guidance.leads}
