"""Where a control is written, from the name that it had in the browser."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from mutations.targets.locating.code import Clue, Code, Place

MAX_PLACES = 3
ON_THE_PAGE = 25
"""Added for a file of the route's own, since many forms have a field called "email"."""
CLOSE_BEHIND = 15

_QUOTE = "[\"'`]"
_NAMING = r"(?:darwin[-_]?id|test[-_]?id|data-test|data-attr|\bid|\bname)"
# How JavaScript, Django, Ruby, JSX, Svelte and PHP put a value into a string.
_HOLE_OPENS = rf"(?:[$#]?\{{|<%|<\?|%s|{_QUOTE}\s?[+.~])"
_HOLE_CLOSES = rf"(?:\}}|%>|\?>|[+.~]\s?{_QUOTE})"


class _Spelling(NamedTuple):
    certainty: int
    word: str
    """Any file that matches holds this, which is much quicker to look for."""
    pattern: str


def find_control(code: Code, clue: Clue, *, near: Collection[str]) -> list[Place]:
    best: dict[str, tuple[int, Place]] = {}
    for spelling in sorted(_spellings(clue), reverse=True):
        pattern = re.compile(spelling.pattern, re.IGNORECASE | re.MULTILINE)
        for path, text in code.containing([spelling.word]):
            if path not in best and (found := pattern.search(text)):
                score = spelling.certainty + ON_THE_PAGE * (path in near)
                best[path] = score, code.place(path, found.end() - 1)
    ranked = sorted(best.values(), key=lambda one: (-one[0], one[1]))[:MAX_PLACES]
    return [place for score, place in ranked if score >= ranked[0][0] - CLOSE_BEHIND]


def _spellings(clue: Clue) -> Iterator[_Spelling]:
    if words := (clue.label or "").split():
        text = r"\s+".join(map(re.escape, words))
        yield _Spelling(70, max(words, key=len), rf"(?:>\s{{0,80}}|{_QUOTE}){text}\s*[<\"'`]")
    name = clue.control or ""
    if not (words := re.findall(r"[^\W_]+", name.replace(":id", ""))):
        return
    exact, longest = re.escape(name), max(words, key=len)
    yield _Spelling(100, name, rf"{_NAMING}\W{{1,5}}(?<![.#-]){exact}[\"'` >]")
    yield _Spelling(80, name, rf"{_QUOTE}#?{exact}{_QUOTE}")
    if len(words) > 1:
        # The tracker writes both "Add to cart" and user[email] with hyphens.
        loose = r"[\W_]{0,2}".join(words)
        yield _Spelling(65, longest, rf"{_QUOTE}{loose}\]?{_QUOTE}")
    yield from _assembled(name)
    yield from _form_fields(name)


def _assembled(name: str) -> Iterator[_Spelling]:
    """Such as `nav-${page}` or `{{ row.kind }}-delete`. The more is fixed, the surer."""
    for gap in re.finditer(r"[-_.]", name):
        start, end = name[: gap.end()], name[gap.start() :]
        for fixed, pattern in (
            (start, rf"{_QUOTE}{re.escape(start)}{_HOLE_OPENS}"),
            (end, rf"{_HOLE_CLOSES}{re.escape(end)}{_QUOTE}"),
        ):
            if len(fixed) > 3:
                yield _Spelling(40 + 20 * len(fixed) // len(name), fixed, pattern)


def _form_fields(name: str) -> Iterator[_Spelling]:
    """Django makes id_email, and Rails user_email, from a field that the source calls email."""
    if found := re.fullmatch(r"id_(?:.*-)?(\w+?)(?:_\d+)?", name):
        field = found[1]
        yield _Spelling(60, field, rf"^ +{field} ?= ?(?:forms\.|\w+Field\()|form\.{field}\b")
        yield _Spelling(50, field, rf"\bfields ?= ?[\[(][^\])]{{0,600}}{_QUOTE}{field}{_QUOTE}")
        return
    for gap in re.finditer(r"[-_](?=(\w+)$)", name):
        yield _Spelling(55, f":{gap[1]}", rf"\b(?:f|\w{{0,30}}form)\.\w+[ (]:{gap[1]}\b")
