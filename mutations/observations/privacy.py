"""What may be kept of text that comes from the public and reaches pages and prompts.

Traffic repeats a few names and routes endlessly, so each check remembers its answers.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise, starmap
from typing import Annotated
from urllib.parse import unquote

from pydantic import Field, TypeAdapter, ValidationError

from darwin_site.hashing import sha256
from mutations.observations import tokens
from mutations.targets.study import Name

MAX_NAME = 80
MAX_ROUTE = 200
MAX_ADDRESS = 2_048

# Pydantic's `\w`, unlike Python's, takes the combining marks that many scripts need.
_NAME: TypeAdapter[str] = TypeAdapter(Name)
_SEGMENT: TypeAdapter[str] = TypeAdapter(Annotated[str, Field(pattern=r"^[\w.:-]+$")])

_HOST = re.compile(r"^[a-z][a-z0-9+.-]*://[^/?#]*", re.IGNORECASE)
_ID = re.compile(
    r"""^[\d.:-]+$                          # a number, a date or an IP address
      | \d{5}
      | [0-9a-f]{8}-[0-9a-f]{4}-
      | (?=[a-f]*\d)[0-9a-f]{8}
      | (?-i:^[A-Z]+-\d+$)                  # PROJ-12, but not step-2""",
    re.IGNORECASE | re.VERBOSE,
)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_LONG_NUMBER = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}|\d{5,}")
_PLACEHOLDERS = frozenset({":id", ":email", ":token"})


@lru_cache(maxsize=8_192)
def is_name(text: str) -> bool:
    return _fits(_NAME, text)


@lru_cache(maxsize=8_192)
def to_name(text: str) -> str:
    """Any text in the narrow alphabet, as the tracker writes it: "Added to Cart" gains hyphens."""
    words = " ".join(map(_clean_word, text[:MAX_ADDRESS].split()))
    kept = "".join(character if _is_in_names(character) else " " for character in words)
    name = clean_name("-".join(kept.split()))[:MAX_NAME]
    return name if is_name(name) else f"unnamed-{sha256(ascii(text))[:6]}"


@lru_cache(maxsize=8_192)
def clean_name(name: str) -> str:
    """A name with placeholders for ids and tokens. It never grows."""
    before = None
    while name != before:  # A placeholder changes how its neighbours read.
        before = name
        name = _LONG_NUMBER.sub(":id", tokens.hide_in_name(_UUID.sub(":id", name))).lstrip(".:/-")
    return name


@lru_cache(maxsize=8_192)
def clean_route(address: str) -> str:
    """The path, with placeholders for ids, emails and tokens. Only a `#/route` fragment stays."""
    location, _, fragment = _HOST.sub("", address).partition("#")
    route = _clean_path(location)
    if fragment.startswith(("/", "!/")):
        route += "#" + _clean_path(fragment.removeprefix("!"))
    if len(route) > MAX_ROUTE:
        route = route[: route.rindex("/", 0, MAX_ROUTE)].rstrip("#").rstrip("/") or "/"
    return route


def _is_in_names(character: str) -> bool:
    return character in "_$.:/-" or unicodedata.category(character).startswith(("L", "M", "Nd"))


def _clean_word(word: str) -> str:
    if "://" in word or word.startswith("/"):
        return clean_route(re.sub(r"^.*?://[^/?#]*", "", word))
    if "@" in word[1:]:
        return ":email"
    return re.split(r"\?(?=.)", word, maxsplit=1)[0]


def _clean_path(path: str) -> str:
    parts = re.split(r"[?#]", path, maxsplit=1)[0].split("/")
    segments = ["", *(unquote(part) for part in parts if part)]
    return "/" + "/".join(starmap(_clean_segment, pairwise(segments)))


@lru_cache(maxsize=8_192)
def _clean_segment(previous: str, segment: str) -> str:
    if segment in _PLACEHOLDERS:
        return segment
    if "@" in segment[1:]:
        return ":email"
    if _ID.search(segment) or not _fits(_SEGMENT, segment):
        return ":id"
    announced = previous not in _PLACEHOLDERS and tokens.is_announced(previous, segment)
    if announced or tokens.is_token(segment):
        return ":token"
    return ":id" if tokens.is_short_code(segment) else segment


def _fits(shape: TypeAdapter[str], text: str) -> bool:
    try:
        shape.validate_python(text)
    except ValidationError:
        return False
    return True
