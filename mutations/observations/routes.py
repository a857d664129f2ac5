"""Route patterns: which routes one matches, and the name that they then go by."""

import re
from functools import lru_cache

Patterns = tuple[str, ...]


@lru_cache(maxsize=8_192)
def fold(route: str, patterns: Patterns) -> str:
    """The first pattern that the route matches, else the route itself."""
    return next((pattern for pattern in patterns if route_matches(pattern, route)), route)


@lru_cache(maxsize=8_192)
def route_matches(pattern: str, route: str) -> bool:
    """`:name` stands for one segment, and `*` for any run of characters."""
    return bool(_compiled(pattern).fullmatch(route))


@lru_cache(maxsize=1_024)
def _compiled(pattern: str) -> re.Pattern[str]:
    # Each run between stars is matched once, leftmost, so no pattern can take long.
    first, *rest = (_expression(run) for run in (pattern.rstrip("/") or "/").split("*"))
    middle = "".join(f"(?>.*?{run})" for run in rest[:-1])
    last = f".*{rest[-1]}" if rest else ""
    return re.compile(first + middle + last)


def _expression(run: str) -> str:
    return "/".join("[^/]+" if part.startswith(":") else re.escape(part) for part in run.split("/"))
