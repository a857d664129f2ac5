"""From examples to a student's stored form. As a program, it does that from stdin to stdout."""

import base64
import json
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from learning.documents import identity
from learning.students import linear
from learning.students.cases import Case, Vector
from learning.students.nearest import Index

MAX_INDEXED = 5_000


@dataclass(frozen=True)
class Example:
    id: int
    case: Case
    output: Any
    is_doubted: bool = False
    """The teacher gave it before its answers shifted."""


def fit(kind: str, examples: Sequence[Example]) -> bytes:
    if kind == "linear":
        return _train(_still_true(examples)).to_bytes()
    current = [one for one in examples if not one.is_doubted][-MAX_INDEXED:]
    return Index.build([one.id for one in current], [one.case for one in current]).to_bytes()


def _train(examples: Sequence[Example]) -> linear.LinearStudent:
    return linear.train([one.case for one in examples], [one.output for one in examples])


def _still_true(examples: Sequence[Example]) -> Sequence[Example]:
    """Keep an old example only if the teacher still mostly gives its label where it used to."""
    if not (doubted := [one for one in examples if one.is_doubted]):
        return examples
    former = _train(doubted)
    votes: dict[str, int] = {}
    for one in examples:
        if not one.is_doubted:
            label = identity(former.predict(one.case).output)
            votes[label] = votes.get(label, 0) + (1 if label == identity(one.output) else -1)
    return [one for one in examples if not one.is_doubted or votes.get(identity(one.output), 0) > 0]


def pack(vector: "Vector | None") -> bytes | None:
    return None if vector is None else vector.astype("<f2").tobytes()


def unpack(content: bytes | memoryview | None) -> "Vector | None":
    return np.frombuffer(content, dtype="<f2").astype(np.float32) if content else None


def to_lines(examples: Iterable[Example]) -> Iterator[bytes]:
    for one in examples:
        vector = base64.b64encode(pack(one.case.vector) or b"").decode()
        row = [one.id, one.case.text, one.case.fields, vector, one.output, one.is_doubted]
        yield json.dumps(row).encode() + b"\n"


def from_lines(lines: Iterable[bytes]) -> Iterator[Example]:
    for number, text, fields, vector, output, is_doubted in map(json.loads, lines):
        case = Case(text, fields, unpack(base64.b64decode(vector)))
        yield Example(number, case, output, is_doubted)


if __name__ == "__main__":
    signal.alarm(int(sys.argv[2]))  # so that it ends even if the worker that watches it is killed
    sys.stdout.buffer.write(fit(sys.argv[1], list(from_lines(sys.stdin.buffer))))
