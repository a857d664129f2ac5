"""From a confirmed interview to a harness contract, and to a study's task."""

import re
import unicodedata
from typing import Any
from urllib.parse import urlsplit

from darwin_site.errors import Refusal
from harness.contract import Contract, parse_contract
from harness.skills.portable.program import reference
from intake.rules import secrecy
from intake.rules.context import Fact
from intake.rules.proposals import Action
from intake.rules.session import Handover, Session
from mutations.observations.routes import route_matches


def takes_secret(action: Action) -> bool:
    words = [action.name, action.test_data_symbolic_ref or ""]
    return action.action_kind == "fill" and any(map(secrecy.names_secret, words))


def contract_for(
    session: Session,
    inputs: dict[str, Any],
    postconditions: list[dict[str, Any]],
    positions: dict[int, int],
) -> Contract:
    """Every viewer can read a contract, so it quotes no confidential or restricted answer."""
    process, actions = session.context.process, session.reviewed_targets
    wanted = {each.test_data_symbolic_ref: each for each in actions if each.test_data_symbolic_ref}
    for symbol, action in wanted.items():
        _check_value(action, inputs.get(symbol))
    if any(secrecy.looks_like_secret(str(each.get("value"))) for each in postconditions):
        raise Refusal("secret_refused", "A postcondition seems to hold a secret. Take it out.")
    notes = filter(None, map(_shared, process.preconditions))
    outcome = " ".join(_shared(each.statement) for each in process.expected_outcomes).strip()
    return parse_contract(
        {
            "id": f"{task_id(session)}-{session.id[:6]}",
            "goal": outcome or "Reach the outcome that the interview confirmed.",
            "metadata": {"intake_session": session.id, "summary_hash": session.summary_hash},
            "preconditions": [
                {"kind": "start_url", "value": session.context.application.base_url.value},
                *({"kind": "note", "value": note} for note in notes),
            ],
            "steps": [
                action.document | {"position": positions.get(number)}
                for number, action in enumerate(actions, 1)
            ],
            "inputs": {symbol: inputs[symbol] for symbol in wanted},
            "postconditions": postconditions,
            "evidence_required": ["trace", "actions", "screenshots"],
        }
    )


def terms_of(contract: Contract) -> Handover:
    positions = {n: step.position for n, step in enumerate(contract.steps, 1) if step.position}
    return Handover(
        inputs=contract.inputs, postconditions=contract.postconditions, positions=positions
    )


def suggested_text(session: Session) -> str:
    """What was typed usually shows in the result. The operator confirms or replaces it."""
    for action in session.reviewed_targets:
        if action.test_data_symbolic_ref and not takes_secret(action):
            return reference(action.test_data_symbolic_ref)
    return ""


def task_id(session: Session) -> str:
    return _slug(_shared(session.context.process.name), "-") or "task"


def symbol_for(label: str) -> str:
    """A name for the test value of a control with this label."""
    name = _slug(label, "_")
    return name if name[:1].isalpha() else f"value_{name}".rstrip("_")


def _slug(text: str, separator: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return separator.join(re.findall(r"[a-z0-9]+", letters))[:40].strip(separator)


def routes(session: Session) -> tuple[str, str]:
    """Where the task starts and, if a browser saw it end at a route that proves it, that route."""
    context = session.context
    start = _route(context.pages[0].url.value or context.application.base_url.value or "")
    end = _route(url) if (url := context.process.steps[-1].state.value) else ""
    return start, "" if route_matches(end, start) else end


def _route(url: str) -> str:
    return re.sub(r"/(\d+|[0-9a-f-]{16,})(?=/|$)", "/:id", urlsplit(url).path).rstrip("/") or "/"


def _shared(fact: Fact) -> str:
    return "" if fact.sensitivity.is_private else fact.value or ""


def _check_value(action: Action, value: object) -> None:
    if not value:
        raise Refusal("test_value_missing", f"Give a test value for “{action.name}”.")
    if isinstance(value, str) and (takes_secret(action) or secrecy.looks_like_secret(value)):
        raise Refusal(
            "secret_refused",
            f"“{action.name}” takes a secret, which a contract never holds. Give the name of one "
            "in the harness's store, as in secret:SHOP_PASSWORD.",
        )


def read_value(typed: str) -> str | dict[str, str]:
    """`secret:NAME` names one of the harness's secrets."""
    name = typed.removeprefix("secret:")
    return typed if name == typed else {"secret": name.strip()}
