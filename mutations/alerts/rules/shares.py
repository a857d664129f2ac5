"""Comparing two rates, as angles: arcsin √rate. Chance then depends only on the number of people.

Every process reads stored shares, so this takes arrays without importing NumPy.
"""

import math
from typing import Any, NamedTuple


class Share(NamedTuple):
    good: int
    size: int

    @property
    def rate(self) -> float:
        return self.good / self.size if self.size else 0


def standard_errors(before: Any, after: Any, drift_variance: Any) -> Any:
    """How far `after` lies below `before`. Each is a `Share`, or a pair of arrays."""
    (high, high_variance), (low, low_variance) = angle(*before), angle(*after)
    return (high - low) / (high_variance + low_variance + drift_variance) ** 0.5


def angle(good: Any, size: Any) -> tuple[Any, Any]:
    """With its variance, by Anscombe's form, which also holds for few people and extreme rates."""
    root = ((good + 3 / 8) / (size + 3 / 4)) ** 0.5
    library = math if type(root) is float else root.__array_namespace__()
    return library.asin(root), 1 / (4 * size + 2)
