"""One sentence, and the smallest context that can hold it."""

from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, StringConstraints

from intake.rules import secrecy
from intake.rules.context import (
    ContextBundle,
    Element,
    Evidence,
    Fact,
    Outcome,
    Page,
    Process,
    Sensitivity,
    Status,
    Step,
)
from intake.rules.documents import Document, Id, is_plain_text

MAX_TITLE = 160
MAX_REQUEST = 2_000


def _storable(text: str) -> str:
    if not is_plain_text(text):
        raise ValueError("must be plain text, with no control character")
    if secrecy.looks_like_secret(text):
        raise ValueError("seems to hold a secret, so take that out")
    return text


Prose = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_REQUEST)
]
Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TITLE)]


class Seed(Document):
    schema_version: Literal["0.1"] = "0.1"
    id: Id
    context_id: Id
    initial_request: Annotated[Prose, AfterValidator(_storable)]
    title: Annotated[Title, AfterValidator(_storable)]
    created_at: AwareDatetime
    sensitivity: Sensitivity = Sensitivity.INTERNAL


def build_minimal_context(seed: Seed, *, by: str) -> ContextBundle:
    """The request is the only fact. Nothing is inferred from it."""
    evidence = Evidence(id="evidence_1", source="human", by=by, at=seed.created_at)
    intent = Fact(
        value=seed.initial_request,
        status=Status.PROVIDED,
        evidence_ids=(evidence.id,),
        sensitivity=seed.sensitivity,
    )
    return ContextBundle(
        id=seed.context_id,
        title=seed.title,
        process=Process(
            intent=intent,
            steps=(Step(id="step_0", action_kind="navigate", page_id="page_1"),),
            expected_outcomes=(Outcome(id="main", element_id="element_1"),),
        ),
        pages=(Page(id="page_1"),),
        elements=(Element(id="element_1", page_id="page_1"),),
        evidence=(evidence,),
    )
