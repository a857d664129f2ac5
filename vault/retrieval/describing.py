"""The terms and vectors that stand for a passage, whether a document's or an attachment's."""

from __future__ import annotations

from darwin_site.embedding import DIMENSIONS, Embedder
from vault.retrieval.arrays import np
from vault.retrieval.passages import Cut, readings
from vault.retrieval.scoring import Vectors, quantise
from vault.retrieval.terms import plain, terms


def label(topic: str, heading: str) -> str:
    return heading if topic in heading else " > ".join(filter(None, [topic, heading]))


def lines_of(topic: str, cut: Cut) -> list[str]:
    return [" ".join(terms(text)) for text in (label(topic, cut.heading), *readings(cut))]


def vectors_of(embedder: Embedder, topic: str, cut: Cut) -> Vectors:
    whole = f"{label(topic, cut.heading)}\n{plain(cut.text)}"
    return quantise(np.array(embedder.embed_all([whole, *readings(cut)])))


def signs_of(vector: Vectors) -> bytes:
    return np.packbits(vector > 0).tobytes()


def unpack(stored: bytes | memoryview | None) -> Vectors | None:
    return None if stored is None else np.frombuffer(stored, np.int8).reshape(-1, DIMENSIONS)
