"""An example as a student learns it, and as it travels to the process that fits one."""

import base64
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from learning.students.cases import Case, Vector


@dataclass(frozen=True)
class Example:
    id: int
    case: Case
    output: Any
    shifts_ago: int = 0
    """How often the teacher's answers have shifted since it gave this one."""


def pack(vector: "Vector | None") -> bytes | None:
    return None if vector is None else vector.astype("<f2").tobytes()


def unpack(content: bytes | memoryview | None) -> "Vector | None":
    import numpy as np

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
