"""From examples to a student's stored form. As a program, it does that from stdin to stdout."""

import base64
import json
import signal
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from learning.documents import identity
from learning.students import linear
from learning.students.cases import Case, Vector
from learning.students.nearest import Index

MAX_INDEXED = 5_000
SURE = 0.1


@dataclass(frozen=True)
class Example:
    id: int
    case: Case
    output: Any
    shifts_ago: int = 0
    """How often the teacher's answers have shifted since it gave this one."""


def fit(kind: str, examples: Sequence[Example]) -> bytes:
    if kind == "linear":
        return _train(_still_true(examples)).to_bytes()
    current = [one for one in examples if not one.shifts_ago][-MAX_INDEXED:]
    return Index.build([one.id for one in current], [one.case for one in current]).to_bytes()


def _train(examples: Sequence[Example]) -> linear.LinearStudent:
    return linear.train([one.case for one in examples], [one.output for one in examples])


def _still_true(examples: Sequence[Example]) -> list[Example]:
    """Work back through the shifts, dropping the labels that newer examples contradict."""
    kept: list[Example] = []
    for shifts_ago in sorted({one.shifts_ago for one in examples}):
        older = [one for one in examples if one.shifts_ago == shifts_ago]
        stale = _contradicted(_train(older), kept) if kept else set()
        kept += [one for one in older if identity(one.output) not in stale]
    return kept


def _contradicted(former: linear.LinearStudent, newer: Sequence[Example]) -> set[str]:
    """A sure mistake means that a label has changed. An unsure one may be only a new topic."""
    support: defaultdict[str, float] = defaultdict(float)
    for one in newer:
        guess = former.predict(one.case)
        label = identity(guess.output)
        if guess.confidence >= SURE:
            support[label] += guess.confidence * (1 if label == identity(one.output) else -1)
    return {label for label, weight in support.items() if weight < 0}


def pack(vector: "Vector | None") -> bytes | None:
    return None if vector is None else vector.astype("<f2").tobytes()


def unpack(content: bytes | memoryview | None) -> "Vector | None":
    return np.frombuffer(content, dtype="<f2").astype(np.float32) if content else None


def to_lines(examples: Iterable[Example]) -> Iterator[bytes]:
    for one in examples:
        vector = base64.b64encode(pack(one.case.vector) or b"").decode()
        row = [one.id, one.case.text, one.case.fields, vector, one.output, one.shifts_ago]
        yield json.dumps(row).encode() + b"\n"


def from_lines(lines: Iterable[bytes]) -> Iterator[Example]:
    for number, text, fields, vector, output, shifts_ago in map(json.loads, lines):
        case = Case(text, fields, unpack(base64.b64decode(vector)))
        yield Example(number, case, output, shifts_ago)


if __name__ == "__main__":
    signal.alarm(int(sys.argv[2]))  # so that it ends even if the worker that watches it is killed
    sys.stdout.buffer.write(fit(sys.argv[1], list(from_lines(sys.stdin.buffer))))
