"""How closely a question matches the topic of a confidential document."""

from __future__ import annotations

from dataclasses import dataclass

from vault.retrieval.scoring import Query, Vectors, cosines
from vault.retrieval.terms import is_near, terms


@dataclass(frozen=True)
class Topic:
    terms: frozenset[str]
    vectors: Vectors | None

    @classmethod
    def of(cls, topic: str, vectors: Vectors | None = None) -> Topic:
        named = set(terms(topic))
        # "Salary bands 2026" is asked about without its year.
        return cls(frozenset({term for term in named if not term.isdigit()} or named), vectors)


@dataclass(frozen=True)
class TopicMatch:
    share: float
    """Of the topic's terms, those that the question has."""
    likeness: float


def match(topic: Topic, query: Query) -> TopicMatch:
    asked = {word for term in query.shares for form in query.forms(term) for word in form.split()}
    shared = [
        term for term in topic.terms if term in asked or any(is_near(term, each) for each in asked)
    ]
    likeness = 0.0
    if topic.vectors is not None and query.vector is not None:
        [likeness] = cosines(topic.vectors, query.vector)
    return TopicMatch(len(shared) / max(len(topic.terms), 1), likeness)
