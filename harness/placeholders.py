"""`{name}` in a contract's text stands for the input of that name."""

import re
from collections.abc import Callable, Mapping
from typing import Any

NAME = r"[A-Za-z][A-Za-z0-9_]{0,63}"
PLACEHOLDER = re.compile(rf"\{{({NAME})\}}")


def names_in(value: Any) -> set[str]:
    """The inputs that a text, or any text inside a JSON value, refers to."""
    if isinstance(value, dict):
        return names_in(list(value.values()))
    if isinstance(value, list):
        return {name for inner in value for name in names_in(inner)}
    return set(PLACEHOLDER.findall(value)) if isinstance(value, str) else set()


def render(text: str, inputs: Mapping[str, str], escape: Callable[[str], str] = str) -> str:
    """Fill in one pass, so that braces in an input's value stay text."""
    return PLACEHOLDER.sub(
        lambda found: escape(inputs[found[1]]) if found[1] in inputs else found[0], text
    )
