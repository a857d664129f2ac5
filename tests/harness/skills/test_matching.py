"""Which control a learned step may take in place of its own."""

import pytest

from harness.skills.discovery import discover, readings
from harness.skills.portable.matching import Control, relocate
from harness.skills.portable.program import Stop


def learned(name, controls, **inputs):
    return discover("click", readings(name), controls, inputs).target


def outcome(target, controls, **inputs):
    try:
        return relocate("click", target, controls, inputs).control.name
    except Stop as stop:
        return stop.code


@pytest.mark.parametrize(
    ("was", "now", "same"),
    [
        ("Create task", "Add a task", True),
        ("Create task", "Save", True),
        ("Sign in", "Log in", True),
        ("Search", "Search…", True),
        ("Payment", "Invoice", False),
        ("Deliver", "Delivered to", True),
        ("Create task", "Delete task", False),
        ("Create task", "Create invoice", False),
        ("Delete", "Delete all", False),
        ("Save", "Don't save", False),
        ("Subscribe", "Unsubscribe", False),
        ("Sign in", "Sign out", False),
        ("Plan 1", "Plan 2", False),
    ],
)
def test_an_unchanged_id_is_trusted_only_while_the_label_means_the_same(was, now, same):
    target = learned(was, [Control("button", was, id="go")])

    assert outcome(target, [Control("button", now, id="go")]) == (now if same else "changed")


def test_a_link_that_kept_its_address_may_say_anything():
    target = learned("Teams", [Control("link", "Teams", id="nav", href="/teams")])

    assert outcome(target, [Control("link", "People", id="nav", href="/teams")]) == "People"
    assert outcome(target, [Control("link", "People", id="nav", href="/users")]) == "changed"


def test_a_look_alike_that_was_always_there_never_stands_in():
    other = Control("button", "New task")
    target = learned("Create task", [Control("button", "Create task"), other])

    assert outcome(target, [other]) == "not_found"
    assert outcome(target, [other, Control("button", "Add task")]) == "Add task"


def test_an_input_is_never_matched_by_resemblance_or_by_the_old_id():
    target = learned("{who}", [Control("link", "Ann", id="first")], who="Ann")
    page = [Control("link", "Bo Lee", id="first"), Control("link", "C#")]

    assert outcome(target, page, who="Bo Lee") == "Bo Lee"
    assert {outcome(target, page, who=who) for who in ("Bo", "C", "")} == {"not_found"}


def test_a_new_twin_is_told_apart_by_an_attribute_or_not_at_all():
    target = learned("Save", [Control("button", "Save", id="keep")])
    kept, twin = Control("button", "Save", id="keep"), Control("button", "Save")

    assert relocate("click", target, [twin, kept], {}).control is kept
    assert outcome(target, [twin, Control("button", "Save")]) == "ambiguous"


def test_a_step_may_name_its_control_by_test_id():
    page = [Control("button", "Save", test_id=f"{form}-save") for form in ("task", "project")]

    match = relocate("click", learned("project-save", page), page, {})

    assert (match.control, match.fallback) == (page[1], "")


def test_an_accent_matches_however_it_is_encoded():
    page = [Control("link", "Caf\u00e9")]

    assert outcome(learned("{place}", page, place="Café"), page, place="Cafe\u0301") == "Café"


def test_an_unlabelled_field_is_the_same_whatever_instruction_precedes_it():
    was, now = (Control("textbox", caption=f"Type “{code}” here", id="in") for code in "a7")
    target = discover("fill", readings("Code"), [was], {}).target

    assert relocate("fill", target, [now], {}).control is now


def test_generated_ids_are_not_learned():
    target = learned("Save", [Control("button", "Save", id=":r1:", test_id="save")])

    assert [locator.by for locator in target.locators] == ["name", "test_id"]


def test_an_icon_is_not_replaced_by_whatever_takes_its_place():
    star = Control("generic", hints=["star"], path="body>i")
    trash = Control("generic", hints=["trash"], path="body>i")

    assert outcome(learned("Star", [star]), [trash]) == "not_found"


def test_a_name_finds_its_control_beside_a_count_but_one_count_is_not_another():
    target = learned("Delete", [Control("button", "Delete (1)"), Control("link", "Help")])
    assert outcome(target, [Control("button", "Delete (1)")]) == "Delete (1)"
    assert outcome(target, [Control("button", "Delete (25)")]) == "not_found"
