"""Actions as a person edits them."""

from dataclasses import dataclass
from typing import Any, Self, cast

from harness.actions import CONTROL_RULES, ActionKind
from intake.rules import handover
from intake.rules.proposals import Action


@dataclass(frozen=True)
class Row:
    """One action in the editor, valid or not. `roles` is comma-separated; empty means any."""

    kind: str = "click"
    name: str = ""
    roles: str = ""
    data: str = ""

    def __str__(self) -> str:
        data = f" with {{{self.data}}}" if self.data else ""
        return f"{self.kind} “{self.name}” ({self.roles or 'any role'}){data}"

    @classmethod
    def of(cls, action: Action) -> Self:
        is_any = action.expected_roles == CONTROL_RULES[action.action_kind].roles
        roles = "" if is_any else ",".join(action.expected_roles)
        return cls(action.action_kind, action.name, roles, action.test_data_symbolic_ref or "")

    @property
    def role_choices(self) -> list[tuple[str, str]]:
        """Each with the kinds that it suits."""
        suited: dict[str, list[str]] = {}
        for kind, rule in CONTROL_RULES.items():
            for role in rule.roles:
                suited.setdefault(role, []).append(kind)
        if self.roles:
            suited.setdefault(self.roles, [self.kind])
        return [(role, " ".join(kinds)) for role, kinds in suited.items()]

    @property
    def document(self) -> dict[str, Any]:
        rule = CONTROL_RULES.get(cast(ActionKind, self.kind))
        derived = handover.symbol_for(self.name) if rule and rule.takes_data else None
        return {
            "name": self.name,
            "action_kind": self.kind,
            "expected_roles": self.roles.split(",") if self.roles else rule.roles if rule else [],
            "test_data_symbolic_ref": self.data or derived,
            "outcome_target": self.kind == "read",
        }


def rearrange(rows: list[Row], wish: str) -> int:
    """Carry out `add`, `up N` or `remove N`, and give the number of the row to look at next."""
    verb, _, number = wish.partition(" ")
    at = {str(index + 1): index for index in range(len(rows))}.get(number)
    if verb == "add":
        rows.insert(-1, Row())
    elif verb == "up" and at:
        rows.insert(at - 1, rows.pop(at))
        return at
    elif verb == "remove" and at is not None:
        del rows[at]
    return max(len(rows) - 1, 1)
