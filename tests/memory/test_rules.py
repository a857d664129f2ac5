import pytest
from hypothesis import given
from hypothesis import strategies as st

from mutations.memory.rules import ALWAYS_GIVEN, MAX_RECORDS, Past, choose
from mutations.portfolio.rules.checks import likeness
from mutations.portfolio.rules.proposals import Draft

SPINNER = "Show a spinner on the save button while the request is running."


def draft(change, title="Untitled", control="save", signal="EV-1"):
    targets = [control, "/editor"]
    return Draft.model_construct(evidence_ids=[signal], title=title, change=change, targets=targets)


@pytest.mark.parametrize(
    ("proposal", "expected"),
    [
        (draft("While requests run, SHOW spinners on the button."), "same_change"),
        (draft("Make it clear that work goes on.", title="Add a spinner"), "same_change"),
        (draft(SPINNER, control="renamed", signal="EV-2"), "same_change"),
        (draft("Save by itself every few seconds."), "same_friction"),
        (draft("Save by itself every few seconds.", signal="EV-2"), None),
        (draft(SPINNER.replace("save", "pay"), "Add a spinner", "pay", "EV-2"), None),
    ],
)
def test_a_repeat_is_told_by_its_place_and_its_words(proposal, expected):
    undone = draft(SPINNER, title="Add a spinner")
    assert likeness(proposal, undone) == likeness(undone, proposal) == expected


def test_the_source_lines_of_two_fixes_do_not_make_them_alike():
    lines = "\nLook first at shop/templates/cart.html:26"
    one, other = draft(f"Remove it.{lines}", "Remove it"), draft(f"Open the form.{lines}", "Open")
    assert likeness(one, other) == "same_friction"


@given(st.text(min_size=1, max_size=60), st.text(min_size=1, max_size=20))
def test_a_change_repeats_itself_under_any_title(change, title):
    assert likeness(draft(change, title), draft(change)) == "same_change"


def test_the_closest_records_come_first_and_warnings_before_others():
    history = [
        Past(["task other"], False),
        Past(["task pay"], False),
        Past(["route /elsewhere"], True),
        Past(["signal EV-1"], False),
        Past(["signal EV-1"], True),
    ]
    assert choose(history, {"signal EV-1", "task pay"}) == [4, 3, 1, 0]


@given(st.lists(st.builds(Past, st.sets(st.sampled_from(["task a", "signal b"])), st.booleans())))
def test_the_newest_records_are_always_given_within_the_limit(history):
    chosen = choose(history, {"signal b"})
    assert set(range(len(history))[:ALWAYS_GIVEN]) <= set(chosen)
    assert len(set(chosen)) == len(chosen) <= MAX_RECORDS
