"""The action proposal: its rules, its one repair and its review."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from darwin_site.gateway.dialects import for_ollama
from harness.rules.contract import CONTROL_RULES
from intake.rules.prompts import proposal_grammar
from intake.rules.proposals import Invalid, read_edited, read_proposal
from intake.services import interviews, proofs
from tests.intake.support import (
    CLI,
    CLICK,
    FILL,
    READ,
    accept,
    action,
    confirm_all,
    confirm_intent,
    confirmed,
    flow,
    now,
    profile_for,
    proposal,
    say,
    start,
)
from tests.support.model_server import Answer, Status
from tests.support.refusals import refused
from tests.support.site import run_jobs

ROLES = sorted({role for rule in CONTROL_RULES.values() for role in rule.roles})
WRONG_ROLE = proposal(action("click", "Unmistakable", "textbox"), READ)


def faults(document):
    try:
        read_proposal(document)
    except Invalid as invalid:
        return [(each.rule_code, each.path, each.repairable) for each in invalid.diagnostics]
    return []


def test_the_schema_and_the_validator_both_follow_the_one_table():
    grammar = proposal_grammar()
    assert for_ollama(grammar) == grammar
    fits = Draft202012Validator(grammar).is_valid
    for kind, rule in CONTROL_RULES.items():
        for role in ROLES:
            for data in ("query", None):
                one = action(kind, "Thing", role, data)
                document = proposal(CLICK, one) if kind == "read" else proposal(one, READ)
                is_allowed = role in rule.roles and rule.takes_data == bool(data)
                assert fits(document) == (not faults(document)) == is_allowed


@pytest.mark.parametrize(
    ("listed", "code", "path"),
    [
        ([READ], "action_count", "actions"),
        ([CLICK] * 6 + [READ], "action_count", "actions"),
        ([READ, READ], "interaction_missing", "actions"),
        ([READ, CLICK], "read_not_last", "actions"),
        ([FILL, CLICK], "read_not_last", "actions"),
        ([CLICK | {"outcome_target": True}, READ], "outcome_target", "actions[0].outcome_target"),
        ([FILL, FILL, READ], "data_repeated", "actions[1].test_data_symbolic_ref"),
        ([CLICK | {"name": "Buy for $20"}, READ], "name_holds_value", "actions[0].name"),
        ([CLICK, READ | {"name": "12 results"}], "name_holds_value", "actions[1].name"),
        ([CLICK | {"name": "{other}"}, READ], "name_unknown_data", "actions[0].name"),
        ([CLICK | {"name": " "}, READ], "field_invalid", "actions[0].name"),
        ([FILL | {"red shoes": 1}, READ], "field_unexpected", "actions[0]"),
        ([{"name": "Go"}, READ], "field_missing", "actions[0].action_kind"),
        ([CLICK | {"action_kind": "navigate"}, READ], "kind_not_allowed", "actions[0].action_kind"),
        ([CLICK | {"action_kind": "hover"}, READ], "kind_not_allowed", "actions[0].action_kind"),
        (
            [FILL | {"test_data_symbolic_ref": "red shoes"}, READ],
            "data_not_symbolic",
            "actions[0].test_data_symbolic_ref",
        ),
    ],
)
def test_a_repairable_fault_is_named_by_rule_and_path(listed, code, path):
    assert (code, path, True) in faults(proposal(*listed))


@pytest.mark.parametrize(
    "name",
    [
        *("#search", ".btn", "//button", "input[name=q]", "css=a", "div > a", "button.primary"),
        *("getByRole('link')", "data-testid go", "https://shop.example/basket", "/basket"),
    ],
)
def test_a_locator_or_another_page_cannot_be_repaired_whatever_else_is_wrong(name):
    found = faults(proposal(CLICK | {"name": name, "expected_roles": 7}, READ))
    assert found[0] == ("locator_like", "actions[0].name", False)


def test_a_person_may_name_a_control_with_a_number_or_a_test_value():
    listed = [FILL | {"name": "Address line 2"}, CLICK | {"name": "{query}"}, READ]
    assert [each.name for each in read_edited(listed)] == ["Address line 2", "{query}", "Results"]


MARKED = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just("MARK") | st.just("#MARK"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("MARK"), inner),
    max_leaves=3,
)


@given(st.sampled_from([*FILL, "MARK"]), MARKED, MARKED)
def test_a_diagnostic_never_holds_a_value(field, value, stray):
    for document in (stray, proposal(FILL | {field: value}, stray), {"actions": stray, "MARK": 1}):
        with pytest.raises(Invalid) as caught:
            read_proposal(document)
        assert "MARK" not in f"{caught.value} {caught.value.diagnostics}"


@pytest.fixture
def interview(ollama):
    return confirmed(profile_for(ollama))


def ask(interview, ollama, reply, service=interviews.propose_actions):
    ollama.script = [reply]
    service(CLI, interview, now=now())
    run_jobs()
    return flow(interview).proposal_status


def test_a_proposal_has_no_authority_until_it_is_accepted(ollama, interview):
    assert ask(interview, ollama, proposal()) == "ready_for_review"
    assert interview.session.accepted_actions == ()
    with refused("wrong_stage"):
        seen = interview.session.handover_hash
        proofs.hand_over(CLI, interview, inputs={}, postconditions=[], seen=seen, now=now())
    accept(interview)
    context = interview.session.context
    assert [(each.name.value, each.name.status) for each in context.elements] == [
        (name, "inferred") for name in ("Search", "Go", "Results")
    ]
    assert (interview.stage, context.test_data[0].id) == ("handover", "query")


def test_no_proposal_is_asked_for_before_the_intent_is_confirmed_or_with_no_model(ollama):
    with refused("wrong_stage"):
        interviews.propose_actions(CLI, start(profile_for(ollama)), now=now())
    with refused("no_model"):
        interviews.propose_actions(CLI, confirmed(), now=now())


def test_no_proposal_is_asked_of_a_model_that_may_not_be_told_the_task(ollama):
    interview = confirmed(profile_for(ollama, allowed_sensitivities=["public"]))
    with refused("task_withheld"):
        interviews.propose_actions(CLI, interview, now=now())


@pytest.mark.parametrize(
    ("listed", "code"),
    [
        ([CLICK | {"name": "button.primary"}, READ], "locator_like"),
        ([FILL | {"test_data_symbolic_ref": "red shoes"}, READ], "data_not_symbolic"),
        ([FILL | {"value": "red shoes"}, READ], "field_unexpected"),
        ([CLICK | {"action_kind": "navigate"}, READ], "kind_not_allowed"),
        ([CLICK | {"name": "Buy for $20"}, READ], "name_holds_value"),
        ([CLICK, READ | {"name": "12 results"}], "name_holds_value"),
        ([CLICK, READ | {"application": "Sells shoes"}], "field_unexpected"),
    ],
    ids=["selector", "data", "value", "another page", "price", "count", "fact"],
)
def test_a_proposal_may_not_give(ollama, interview, listed, code):
    before = interview.session
    assert ask(interview, ollama, proposal(*listed)) in ("awaiting_repair", "blocked")
    assert flow(interview).run.proposals[0].error_code == code
    assert interview.session == before


def test_a_repair_waits_for_the_operator_and_is_told_only_the_rules(ollama, interview):
    assert ask(interview, ollama, WRONG_ROLE) == "awaiting_repair"
    with refused("proposal_not_due"):
        interviews.propose_actions(CLI, interview, now=now())
    assert ask(interview, ollama, proposal(), interviews.repair_actions) == "ready_for_review"
    assert "actions[0].expected_roles" in ollama.requests[-1].text
    assert b"Unmistakable" not in ollama.requests[-1].raw
    first, second = flow(interview).run.proposals
    assert [each.document for each in first.diagnostics] == [
        {
            "category": "action_contract",
            "path": "actions[0].expected_roles",
            "rule_code": "role_not_allowed",
            "repairable": True,
        }
    ]
    assert first.prompt_sha256 != second.prompt_sha256
    assert first.response_sha256 != second.response_sha256


def test_a_third_attempt_is_impossible(ollama, interview):
    ask(interview, ollama, WRONG_ROLE)
    assert ask(interview, ollama, WRONG_ROLE, interviews.repair_actions) == "blocked"
    say(interview, "q_application_name", "Another name")
    confirm_intent(interview)
    for service in (interviews.propose_actions, interviews.repair_actions):
        with refused("proposal_blocked"):
            service(CLI, interview, now=now())
    assert len(ollama.requests) == 4
    accept(interview)
    assert interview.session.draft.source == "operator"


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("{", "invalid_json"),
        (Answer(json.dumps(proposal()), cut_off=True), "invalid_json"),
        ('{"actions": [], "actions": []}', "duplicate_key"),
        (proposal(CLICK | {"selector": "#go"}, READ), "locator_like"),
        (Status(200, {"done_reason": "stop"}), "unknown_fault"),
    ],
)
def test_these_faults_block_at_once(ollama, interview, reply, code):
    assert ask(interview, ollama, reply) == "blocked"
    assert flow(interview).diagnostics[0].rule_code == code
    with refused("proposal_blocked"):
        interviews.repair_actions(CLI, interview, now=now())


def test_a_call_that_got_no_reply_counts_and_waits_for_a_person(ollama, interview):
    assert ask(interview, ollama, Status(503)) == "interrupted"
    assert ask(interview, ollama, Status(503)) == "blocked"


def test_review_validates_every_change_and_can_reject(ollama, interview):
    ask(interview, ollama, proposal())
    seen = interview.session.draft_hash
    with refused("read_not_last"):
        interviews.review_actions(CLI, interview, [FILL, CLICK], accept=True, seen=seen, now=now())
    interviews.review_actions(CLI, interview, [FILL, READ], accept=False, seen=seen, now=now())
    with refused("stale_page"):
        interviews.review_actions(
            CLI, interview, [FILL, CLICK, READ], accept=True, seen=seen, now=now()
        )
    interviews.reject_actions(CLI, interview, seen=interview.session.draft_hash, now=now())
    assert (flow(interview).proposal_status, interview.stage) == ("rejected", "actions")


def test_a_late_proposal_does_not_replace_the_operators_own(ollama, interview):
    interviews.propose_actions(CLI, interview, now=now())
    accept(interview, ("click", "Mine"), ("read", "Result"))
    run_jobs()
    assert flow(interview).session.accepted_actions[0].name == "Mine"


def test_a_changed_answer_takes_back_the_acceptance(db):
    interview = confirmed()
    accept(interview)
    say(interview, "q_outcome_main", "Something else")
    confirm_all(interview)
    confirm_intent(interview)
    assert flow(interview).proposal_status == "ready_for_review"
    assert interview.session.context.elements[0].name.value is None
