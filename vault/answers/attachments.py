"""A text that one conversation is answered from. It never enters the vault."""

import os
import stat
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from django.conf import settings

from darwin_site import embedding
from darwin_site.errors import Refusal
from vault.instructions import Span, find_instructions
from vault.limits import MAX_FILE_BYTES, MAX_TOPIC_LENGTH
from vault.retrieval import describing, passages
from vault.retrieval.scoring import Candidate, Hit, Query, Source, Statistics, rank
from vault.text import normalise, one_line

MAX_LENGTH = 300_000
MAX_EMBEDDED = 6
"""An attachment is embedded while the caller waits, so only its likeliest passages are."""


@dataclass(frozen=True)
class Attachment:
    name: str
    text: str

    @property
    def source(self) -> Source:
        return Source(f"attachment:{self.name}" if self.name else "attachment")

    @cached_property
    def flagged(self) -> list[Span]:
        return find_instructions(self.text)

    @cached_property
    def passages(self) -> list[Candidate]:
        return [
            Candidate(self.source, cut, describing.lines_of("", cut), None)
            for cut in passages.cut(self.text, self.flagged)
        ]

    def find(self, query: Query) -> list[Hit]:
        held = [" ".join(passage.lines).split() for passage in self.passages]
        holding = Counter(term for terms in held for term in set(terms))
        mean_length = max(1, sum(map(len, held)) / max(len(held), 1))
        statistics = Statistics(len(held), mean_length, holding)
        hits = rank(query, self.passages, statistics)[:MAX_EMBEDDED]
        if not (embedder := embedding.embedder()):
            return hits
        embedded = [
            replace(hit.passage, vectors=describing.vectors_of(embedder, "", hit.passage.cut))
            for hit in hits
        ]
        return rank(query, embedded, statistics)


def from_text(text: str, name: str = "") -> Attachment:
    if not (text := normalise(text)):
        raise Refusal("empty_attachment", "The attachment has no text.")
    if len(text) > MAX_LENGTH:
        raise Refusal(
            "attachment_too_long",
            f"An attachment may have {MAX_LENGTH:,} characters. Add a longer text as a document.",
        )
    return Attachment(one_line(name)[-MAX_TOPIC_LENGTH:], text)


def from_file(name: str, content: bytes) -> Attachment:
    from vault.files.reading import read_file

    return from_text(read_file(name, content), name)


def from_path(path: str) -> Attachment:
    """One refusal covers every failure, so that it shows nothing of what lies outside."""
    try:
        folder = Path(settings.DARWIN_ATTACHMENT_FOLDER).resolve()
        found = (folder / path).resolve(strict=True)
        content = _read(found) if found.is_relative_to(folder) else None
    except (OSError, ValueError, RuntimeError):
        content = None
    if content is None:
        raise Refusal(
            "unknown_attachment",
            "document_path must name a file inside DARWIN_ATTACHMENT_FOLDER.",
        )
    return from_file(found.name, content)


def _read(path: Path) -> bytes | None:
    # A link put in its place since it was checked is not followed, and a pipe is not waited for.
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        is_file = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        return file.read(MAX_FILE_BYTES + 1) if is_file else None
