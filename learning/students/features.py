"""Words, pairs of words and runs of characters, hashed so that a student keeps no text."""

import re
from dataclasses import dataclass
from itertools import pairwise
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from learning.students.cases import Case

MAX_WORDS = 400
MAX_SPELLED_WORDS = 100
MAX_FIELDS = 40
RUN_LENGTHS = (2, 3, 4, 5)
MAX_CUES = 1_000
FIELD_WEIGHT = 0.5
CUE_WEIGHT = 0.3

_WORD = re.compile(r"\w{1,30}|[^\w\s]")


@dataclass(frozen=True)
class Terms:
    """A case's distinct terms. Each block of them is scaled to its own length."""

    hashes: NDArray[np.uint32]
    counts: NDArray[np.float32]
    blocks: NDArray[np.uint8]
    lengths: list[float]
    """Zero for a block of cues, whose weight must not depend on how many there are."""

    def weighted(self, rarity: NDArray[np.float32]) -> NDArray[np.float32]:
        """TF-IDF, so that a long field cannot drown a short one."""
        values = (1 + np.log(self.counts)) * rarity
        actual = np.sqrt(np.bincount(self.blocks, values**2))[self.blocks]
        wanted = np.take(self.lengths, self.blocks)
        return np.where(wanted, values * wanted / actual, CUE_WEIGHT).astype(np.float32)


def terms_of(case: Case) -> Terms:
    words = _words(case.text)
    blocks = [("words", _phrases(words)), ("characters", _runs(words[:MAX_SPELLED_WORDS]))]
    lengths = [1.0, 1.0]
    for name, value in list(case.fields.items())[-MAX_FIELDS:]:
        if isinstance(value, str):
            own = _words(value)
            blocks.append((f"field {name}", [*_phrases(own), "=" + " ".join(own)]))
        else:
            blocks.append((f"cues {name}", value[:MAX_CUES]))
        lengths.append(FIELD_WEIGHT if isinstance(value, str) else 0.0)
    hashed = [
        crc32(term.encode(), seed)
        for name, terms in blocks
        for seed in [crc32(name.encode())]
        for term in terms
    ]
    block_of = np.repeat(np.arange(len(blocks), dtype=np.uint8), [len(one) for _, one in blocks])
    hashes, first, counts = np.unique(
        np.array(hashed, dtype=np.uint32), return_index=True, return_counts=True
    )
    return Terms(hashes, counts.astype(np.float32), block_of[first], lengths)


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())[:MAX_WORDS]


def _phrases(words: list[str]) -> list[str]:
    return [*words, *map(" ".join, pairwise(words))]


def _runs(words: list[str]) -> list[str]:
    return [
        padded[start : start + length]
        for padded in (f" {word} " for word in words)
        for length in RUN_LENGTHS
        for start in range(len(padded) - length + 1)
    ]
