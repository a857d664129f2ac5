"""An action proposal, payload 0.2. The harness's rule table gives its schema and its checks."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import Field, StrictBool, ValidationError

from darwin_site.errors import Refusal
from darwin_site.gateway.schemas import Schema
from harness.actions import CONTROL_RULES, ActionKind
from harness.skills.portable.program import REFERENCE
from intake.rules import grammar, secrecy
from intake.rules.documents import Document

VERSION = "0.2"
FEWEST, MOST = 2, 6
MAX_NAME = 80
MAX_DIAGNOSTICS = 12

Category = Literal["schema", "action_contract", "sequence", "json", "locator", "unknown"]
REPAIRABLE = ("schema", "action_contract", "sequence")

RULES: dict[str, tuple[Category, str]] = {
    "invalid_json": ("json", "the reply must be one plain JSON document"),
    "duplicate_key": ("json", "no key may appear twice"),
    "field_missing": ("schema", "this field is required"),
    "field_unexpected": ("schema", "no other field is allowed"),
    "field_invalid": ("schema", "this field has the wrong type, length or value"),
    "kind_not_allowed": ("action_contract", f"the kind is one of {', '.join(CONTROL_RULES)}"),
    "role_not_allowed": ("action_contract", "give one or more roles that suit the kind"),
    "data_required": ("action_contract", "this kind needs a name for its test value"),
    "data_forbidden": ("action_contract", "this kind takes no test value"),
    "data_not_symbolic": ("action_contract", "name the test value in lower_case, not the value"),
    "name_holds_value": ("action_contract", "a name holds no value, price or count"),
    "name_unknown_data": ("action_contract", "braces in a name must hold a test value's name"),
    "action_count": ("sequence", f"there must be {FEWEST} to {MOST} actions"),
    "interaction_missing": ("sequence", "at least one action must come before the read"),
    "read_not_last": ("sequence", "there must be exactly one read, and it comes last"),
    "outcome_target": ("sequence", "the read is the only outcome target"),
    "data_repeated": ("sequence", "each test value needs a name of its own"),
    "locator_like": ("locator", "name a control by its words, not by a selector or an address"),
    "unknown_fault": ("unknown", "the reply could not be checked"),
}

_LOCATOR = re.compile(
    r"""^[#.][A-Za-z_]|^\.?/|//|\[[^\]]*=|\[@|>>|::|:(nth|has|text|first|last|not)\b|<[a-z]
    |\b(css|xpath|text|id|role|name|class)=|\b(xpath|data-test\w*|queryselector|www\.)
    |\bget_?by|\blocator\(|\w\#[a-z]|\b(a|div|span|input|button|form|ul|li|table)(\.\w|\[|\ ?>)""",
    re.IGNORECASE | re.VERBOSE,
)
_LOCATOR_KEY = re.compile(r"selector|locator|xpath|css|url", re.IGNORECASE)
_VALUE = re.compile(r"""[$€£¥"“]|(?<!\w)['\d]|\w@\w""")
_SYMBOL = re.compile(r"[a-z][a-z0-9_]{0,47}")


class Diagnostic(Document):
    """Where a rule was broken, and never with what."""

    category: Category
    path: str
    rule_code: str
    repairable: bool

    @classmethod
    def of(cls, rule_code: str, path: str = "") -> "Diagnostic":
        category = RULES[rule_code][0]
        return cls(
            category=category, path=path, rule_code=rule_code, repairable=category in REPAIRABLE
        )

    @property
    def rule(self) -> str:
        return RULES[self.rule_code][1]

    def __str__(self) -> str:
        place = re.match(r"actions\[(\d+)\]", self.path)
        return f"Action {int(place[1]) + 1}: {self.rule}." if place else f"{_capital(self.rule)}."


class Invalid(Refusal):
    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        # The gravest first, so that the limit cannot hide one that forbids a repair.
        ordered = sorted(dict.fromkeys(diagnostics), key=lambda each: each.repairable)
        self.diagnostics = tuple(ordered[:MAX_DIAGNOSTICS])
        super().__init__(ordered[0].rule_code, " ".join(map(str, self.diagnostics)))


class Action(Document):
    name: str = Field(min_length=1, max_length=MAX_NAME, pattern=r"^[^\p{C}]*[^\s\p{C}][^\p{C}]*$")
    action_kind: ActionKind
    expected_roles: tuple[str, ...] = Field(max_length=6)
    test_data_symbolic_ref: str | None
    outcome_target: StrictBool


class Payload(Document):
    schema_version: Literal["0.2"]
    actions: tuple[Action, ...]


def read_proposal(document: Any, *, by_model: bool = True) -> tuple[Action, ...]:
    """Raises `Invalid`. A person may name a control that has a number in it; a model may not."""
    found = list(_locators(document))
    try:
        actions = Payload.model_validate(document).actions
    except ValidationError as error:
        raise Invalid([*found, *map(_of_schema, error.errors())]) from None
    symbols = {action.test_data_symbolic_ref for action in actions}
    for index, action in enumerate(actions):
        for field, code in _broken_by(action, symbols, by_model):
            found.append(Diagnostic.of(code, f"actions[{index}].{field}"))
    if found := [*found, *_out_of_sequence(actions)]:
        raise Invalid(found)
    return actions


def read_edited(actions: Sequence[dict[str, Any]]) -> tuple[Action, ...]:
    return read_proposal({"schema_version": VERSION, "actions": list(actions)}, by_model=False)


def proposal_grammar() -> Schema:
    """A branch for each kind and each length. Numbering the data keeps its names apart."""

    def branch(kind: ActionKind, position: int) -> Schema:
        rule = CONTROL_RULES[kind]
        symbol = grammar.text("[a-z][a-z_]{1,23}" + (f"{position}" if position > 1 else ""))
        return grammar.record(
            action_kind={"const": kind},
            name=grammar.ref("Name"),
            expected_roles={"enum": [[role] for role in rule.roles]},
            test_data_symbolic_ref=symbol if rule.takes_data else {"const": None},
            outcome_target={"const": kind == "read"},
        )

    interactions = {
        f"Action{position}": {
            "anyOf": [branch(kind, position) for kind in CONTROL_RULES if kind != "read"]
        }
        for position in range(1, MOST)
    }
    lengths = [
        grammar.exactly([*map(grammar.ref, list(interactions)[: length - 1]), grammar.ref("Read")])
        for length in range(FEWEST, MOST + 1)
    ]
    name = grammar.text("[A-Za-z][A-Za-z-]{0,14}( [A-Za-z][A-Za-z-]{0,14}){0,4}")
    return grammar.record(schema_version={"const": VERSION}, actions={"anyOf": lengths}) | {
        "$defs": {"Name": name, "Read": branch("read", MOST), **interactions}
    }


def _locators(document: Any) -> Iterator[Diagnostic]:
    """Looked for first, so that a lesser fault beside one does not earn a repair."""
    actions = document.get("actions") if isinstance(document, dict) else None
    for index, action in enumerate(actions if isinstance(actions, list) else ()):
        if isinstance(action, dict):
            if _LOCATOR.search(str(action.get("name")).strip()[: 4 * MAX_NAME]):
                yield Diagnostic.of("locator_like", f"actions[{index}].name")
            if any(map(_LOCATOR_KEY.search, action)):
                yield Diagnostic.of("locator_like", f"actions[{index}]")


def _of_schema(error: Any) -> Diagnostic:
    keys, code = error["loc"], "field_invalid"
    if error["type"] == "extra_forbidden":
        keys, code = keys[:-1], "field_unexpected"  # the key is the model's own text
    elif error["type"] == "missing":
        code = "field_missing"
    elif keys[-1:] == ("action_kind",):
        code = "kind_not_allowed"
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
    return Diagnostic.of(code, path.lstrip("."))


def _broken_by(
    action: Action, symbols: set[str | None], by_model: bool
) -> Iterator[tuple[str, str]]:
    if (by_model and _VALUE.search(action.name)) or secrecy.looks_like_secret(action.name):
        yield "name", "name_holds_value"
    if not set(REFERENCE.findall(action.name)) <= symbols:
        yield "name", "name_unknown_data"
    if not (rule := CONTROL_RULES.get(action.action_kind)):
        yield "action_kind", "kind_not_allowed"
        return
    if not action.expected_roles or not set(action.expected_roles) <= set(rule.roles):
        yield "expected_roles", "role_not_allowed"
    symbol = action.test_data_symbolic_ref
    if rule.takes_data != (symbol is not None):
        yield "test_data_symbolic_ref", "data_required" if rule.takes_data else "data_forbidden"
    elif symbol is not None and not _SYMBOL.fullmatch(symbol):
        yield "test_data_symbolic_ref", "data_not_symbolic"


def _out_of_sequence(actions: Sequence[Action]) -> Iterator[Diagnostic]:
    reads = [index for index, action in enumerate(actions) if action.action_kind == "read"]
    if not FEWEST <= len(actions) <= MOST:
        yield Diagnostic.of("action_count", "actions")
    if len(reads) == len(actions):
        yield Diagnostic.of("interaction_missing", "actions")
    if reads != [len(actions) - 1]:
        yield Diagnostic.of("read_not_last", "actions")
    symbols = [action.test_data_symbolic_ref for action in actions]
    for index, action in enumerate(actions):
        if action.outcome_target != (index in reads):
            yield Diagnostic.of("outcome_target", f"actions[{index}].outcome_target")
        if symbols[index] and symbols[index] in symbols[:index]:
            yield Diagnostic.of("data_repeated", f"actions[{index}].test_data_symbolic_ref")


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
