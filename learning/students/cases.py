"""What a student is shown, and what it says."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from learning.documents import as_text, leaves

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vector: TypeAlias = "NDArray[np.float32]"
Fields: TypeAlias = Mapping[str, str | list[str]]
"""Named texts, and named lists of cues that are each taken whole."""
Embed: TypeAlias = Callable[[str], "Vector | None"]


@dataclass(frozen=True)
class Case:
    text: str
    """The input's values, which are also what is embedded."""
    fields: Fields
    """A journey's context, and the members of a structured input."""
    vector: "Vector | None" = None


@dataclass(frozen=True)
class Guess:
    output: Any
    confidence: float
    """From 0 to 1. It ranks answers and is no probability: calibration gives it a meaning."""


def case_of(document: Any, fields: Fields | None = None, vector: "Vector | None" = None) -> Case:
    values: dict[str, list[str]] = {}
    for path, value in leaves(document):
        name = ".".join(["input", *(key for key in path if isinstance(key, str))])
        values.setdefault(name, []).append(as_text(value))
    members = {name: "\n".join(values[name]) for name in sorted(values)}
    named = members if len(members) > 1 else {}
    return Case("\n".join(members.values()), {**named, **(fields or {})}, vector)
