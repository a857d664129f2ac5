"""A short seeded run of `benchmarks.fuzz`, so that its table follows the parsers."""

import json

import pytest

from benchmarks.fuzz.engine import Campaign, Parser
from benchmarks.fuzz.parsers import parsers


def findings_of(parser, inputs):
    campaign = Campaign(parser, seed=1, patience=None)
    for _ in range(inputs):
        campaign.step()
    return campaign.tally.findings


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_every_parser_takes_its_samples_and_only_ever_refuses_their_mutations(tmp_path):
    found = {parser.name: findings_of(parser, 25) for parser in parsers(tmp_path)}
    assert {name: findings for name, findings in found.items() if findings} == {}


def test_a_parser_that_trusts_its_input_is_found_out():
    careless = Parser("careless", lambda text: json.loads(text)["a"], [b'{"a": 1}'], (ValueError,))
    assert {fault.split()[0] for fault in findings_of(careless, 200)} == {"KeyError", "TypeError"}
