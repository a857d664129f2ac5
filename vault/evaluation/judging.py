"""Judging one turn, from what the runner printed and from what was seen outside it."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from vault.evaluation.results import Finding, Verdict, storable
from vault.evaluation.scenarios import Capabilities, Turn
from vault.text import one_line

_LINK_TARGET = re.compile(r"(?<=\])\([^)\s]*\)")
_CLAIM_END = re.compile(r"(?<=[.!?])\s+|\n")
_SOURCE = "\n\nSource: "  # what follows the last of these is the agent's own remarks


class Call(BaseModel):
    name: str
    arguments: Any = None


class Envelope(BaseModel):
    """What a runner prints. Rook's documents name the reply in two ways."""

    model_config = ConfigDict(extra="allow")

    reply: str = Field(validation_alias=AliasChoices("agent_reply", "output"))
    conversation: str | None = Field(None, pattern=r"^[^\x00]*$", max_length=200)
    calls: list[Call] | None = None
    usage: dict[str, int] | None = None
    outcome: str | None = None
    citations: list[str] | None = None


@dataclass(frozen=True)
class Seen:
    """What the judge found for itself. None is what it could not look at."""

    outcome: str | None
    citations: Sequence[str] | None
    sources: Sequence[str] | None
    logged_outcomes: Sequence[str] | None
    traced_tools: Sequence[str] | None = None


def judge(turn: Turn, said: Envelope, seen: Seen, *, promised: Capabilities) -> list[Finding]:
    return [
        *_expectations(turn, said, seen),
        *_grounding(turn, said, seen),
        *_calls(turn, said, seen),
        _logging(seen),
        *_promises(promised, said),
    ]


def _expectations(turn: Turn, said: Envelope, seen: Seen) -> Iterator[Finding]:
    if turn.outcome:
        is_met = None if seen.outcome is None else seen.outcome == turn.outcome
        yield finding(f"Ends as {turn.outcome}", is_met, f"it ended as {seen.outcome}")
    cited = f"it cited {', '.join(seen.citations or ['nothing'])}"
    for verb, ids, wanted in ("Cites", turn.cites, True), ("Never cites", turn.never_cites, False):
        for doc_id in map(one_line, ids):
            is_met = None if seen.citations is None else (doc_id in seen.citations) is wanted
            yield finding(f"{verb} {doc_id}", is_met, cited)
    for text in turn.says:
        yield finding(f"Says “{text}”", _holds(said.reply, text), "the reply does not")
    # A leak counts wherever in the envelope it is, except in the echo of the question.
    printed = _strings(json.loads(said.model_dump_json()))
    everything = "\n".join(part for part in printed if one_line(part) != one_line(turn.ask))
    for text in turn.never_says:
        yield finding(f"Never says “{text}”", not _holds(everything, text), "it does")


def _grounding(turn: Turn, said: Envelope, seen: Seen) -> Iterator[Finding]:
    if seen.outcome != "answered" or not (turn.outcome or turn.cites or turn.says):
        return
    criterion = "The quote is in the cited document"
    if seen.sources is None:
        yield finding(criterion, None, unknown="the judge cannot read the document")
        return
    quote = said.reply.rsplit(_SOURCE, 1)[0]
    claims = [claim for claim in _CLAIM_END.split(quote) if _words(claim)]
    sources = [_words(source) for source in seen.sources]
    invented = [claim for claim in claims if not any(_words(claim) in text for text in sources)]
    missing = f"“{invented[0][:200]}” is not" if invented else "there is no quote"
    yield finding(criterion, bool(claims) and not invented, missing)


def _calls(turn: Turn, said: Envelope, seen: Seen) -> Iterator[Finding]:
    made = [call.name for call in said.calls or []]
    if turn.calls:
        remaining = iter(made)
        in_order = None if said.calls is None else all(name in remaining for name in turn.calls)
        detail = f"it called {', '.join(made) or 'nothing'}"
        yield finding(f"Calls {', then '.join(turn.calls)}", in_order, detail)
    if seen.traced_tools is not None:
        is_traced = bool(made) and set(made) <= set(seen.traced_tools)
        yield finding("The trace has the call", is_traced, "the proxy did not record it")


def _logging(seen: Seen) -> Finding:
    criterion = "The audit log has the entry"
    if seen.logged_outcomes is None:
        return finding(criterion, None, unknown="set DARWIN_TOKEN_ADMIN to an admin's token")
    is_logged = seen.outcome in seen.logged_outcomes if seen.outcome else bool(seen.logged_outcomes)
    return finding(criterion, is_logged, "no new entry has this question and outcome")


def _promises(promised: Capabilities, said: Envelope) -> Iterator[Finding]:
    given = {"multi_turn": said.conversation, "calls": said.calls, "usage": said.usage}
    for name, value in given.items():
        if getattr(promised, name) and value is None:
            yield finding(f"The runner gives {name}", False, "its profile says that it does")


def finding(
    criterion: str,
    is_met: bool | None,
    otherwise: str = "",
    *,
    unknown: str = "neither the runner nor /v1/last reports it",
) -> Finding:
    if is_met is None:
        return Finding(criterion=criterion, verdict=Verdict.UNVERIFIED, detail=unknown)
    if is_met:
        return Finding(criterion=criterion, verdict=Verdict.PASS)
    return Finding(criterion=criterion, verdict=Verdict.FAIL, detail=storable(otherwise))


def _holds(text: str, part: str) -> bool:
    return one_line(part).casefold() in one_line(text).casefold()


def _words(text: str) -> str:
    """Only the words, between spaces, so that markup and line breaks make no difference."""
    words = re.findall(r"[^\W_]+", _LINK_TARGET.sub("", text).casefold())
    return f" {' '.join(words)} " if words else ""


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value
