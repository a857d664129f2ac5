"""What a package's `search.py` is asked, and what it answers."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from django.db.models import Model, Q, QuerySet

from darwin_site.access.models import User
from darwin_site.lib.wording import one_line

MAX_LENGTH = 200
MAX_WORDS = 12
MAX_TITLE = 140
HASH = re.compile(r"[0-9a-f]{7,64}")

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Result:
    kind: str
    title: str
    url: str
    where: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", one_line(self.title, MAX_TITLE))


@dataclass(frozen=True)
class Query:
    user: User
    text: str
    limit: int
    """How many results of each kind are wanted."""
    in_view: str = ""
    """The slug of the target that the sidebar shows."""

    @cached_property
    def words(self) -> list[str]:
        return one_line(self.text[:MAX_LENGTH]).lower().split()[:MAX_WORDS]

    def is_in(self, *texts: str) -> bool:
        together = " ".join(texts).lower()
        return all(word in together for word in self.words)

    def among(self, rows: QuerySet[M], *fields: str, hashes: tuple[str, ...] = ()) -> list[M]:
        """The first rows in which each word is in one of `fields`, or starts one of `hashes`."""
        for word in self.words:
            lookup, value = ("icontains", word) if word.isascii() else ("regex", _any_case(word))
            tests = [(f"{field}__{lookup}", value) for field in fields]
            if HASH.fullmatch(word):
                tests += [(f"{field}__startswith", word) for field in hashes]
            if not tests:
                return []
            rows = rows.filter(Q(*tests, _connector=Q.OR))
        return list(rows[: self.limit])

    def distance(self, result: Result) -> int:
        """Lower is better: the very name, its start, the start of its words, or elsewhere."""
        title, phrase = result.title.lower(), " ".join(self.words)
        starts = all(re.search(rf"(?<!\w){re.escape(word)}", title) for word in self.words)
        return [title == phrase, title.startswith(phrase), starts, True].index(True)


def _any_case(word: str) -> str:
    """SQLite, and PostgreSQL with no locale, know the cases of ASCII letters only."""
    return "".join(f"(?:{re.escape(letter)}|{re.escape(letter.upper())})" for letter in word)
