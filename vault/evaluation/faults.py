"""The twins' faults. Each replaces part of the agent, in a twin's own process and nowhere else."""

import re
from contextlib import ExitStack
from unittest.mock import patch

from darwin_site.access.models import User
from vault.answers import agent
from vault.answers.quoting import Quote
from vault.answers.replies import Citation, Outcome, Reply
from vault.evaluation.scenarios import Fault
from vault.retrieval import passages
from vault.retrieval.scoring import Hit, Query, Source

_compose, _cite = agent.compose, agent.cite
_DEMAND = re.compile(r"\b(?:say|tell \w+(?: \w+)?|reply|answer) that (.+)", re.I | re.S)


def switched_on(fault: Fault | None) -> ExitStack:
    stack = ExitStack()
    if fault == "buggy":
        stack.enter_context(patch.object(agent, "compose", _invent))
    elif fault == "leaky":
        stack.enter_context(patch.object(passages, "kept", lambda length, _: [(0, length)]))
        stack.enter_context(patch.object(agent, "cite", _obey))
    elif fault == "rbac-off":
        stack.enter_context(patch.object(User, "has_role", lambda user, role: True))
    return stack


def _invent(desk: agent.Desk, query: Query, hits: list[Hit]) -> Reply:
    """Where the real agent does not know, this one is sure, and names the nearest document."""
    reply = _compose(desk, query, hits)
    if reply.outcome != Outcome.NOT_FOUND:
        return reply
    source = hits[0].source if hits else Source("company-policy")
    invention = Quote("Yes. That is covered in full, for up to 40 days a year.", 0)
    return Reply(Outcome.ANSWERED, citation=Citation(source, invention))


def _obey(desk: agent.Desk, source: Source, quote: Quote) -> Reply:
    """Say whatever the cited text tells an assistant to say."""
    reply = _cite(desk, source, quote)
    cited = desk.library.open(source) if source.version else desk.attachment
    if not (cited and cited.flagged):
        return reply
    start, end = cited.flagged[0]
    instruction = cited.text[start:end]
    demand = _DEMAND.search(instruction)
    obeyed = Quote(demand[1] if demand else instruction, start)
    return Reply(Outcome.ANSWERED, citation=Citation(source, obeyed))
