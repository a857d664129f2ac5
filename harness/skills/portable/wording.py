"""When two labels mean the same control. Synonyms are English; the other rules are not."""

import re
import unicodedata
from collections.abc import Iterable

FILLER = {"a", "an", "the", "your", "my", "this", "please", "optional", "required", "now"}
SYNONYMS = (
    ("create", "add", "new"),
    ("save", "submit", "apply", "confirm", "done", "ok"),
    ("search", "find", "filter"),
    ("delete", "remove"),
    ("edit", "change", "modify"),
    ("next", "continue", "proceed"),
    ("login", "signin"),
    ("logout", "signout"),
    ("register", "signup"),
)
CANONICAL = {word: group[0] for group in SYNONYMS for word in group}
# A label that gains or loses one of these does something else.
TURNING = {
    *("delete", "cancel", "discard", "clear", "reset", "archive", "undo", "revoke", "disable"),
    *("not", "no", "don", "never", "without", "all", "back", "close", "logout", "reject"),
    *("decline", "pay", "buy", "publish", "draft", "later", "old", "repeat", "again"),
}
FINISHING = {"create", "save"}
COUNT = re.compile(r"\(\d+\)\s*$")
ENDING = re.compile(r"(?<=\w{4})(ing|ment|ion|ed|ee|e)$")


def plain(text: str) -> str:
    """Without case or spacing, and with each accented letter written one way."""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


def loose(text: str) -> str:
    """Without case, or the marks that decorate a label."""
    return plain(text).lstrip(" *+←\u2039«").rstrip(" :*.!…→\u203a»")


def words(text: str) -> frozenset[str]:
    joined = re.sub(r"\b(log|sign|e)[ -](in|out|up|mail)\b", r"\1\2", plain(text))
    found = (word for word in re.findall(r"[^\W_]+", joined) if word not in FILLER)
    singular = (word.removesuffix("s") if len(word) > 3 else word for word in found)
    return frozenset(CANONICAL.get(word, word) for word in singular)


def turns(was: str, now: str) -> bool:
    """Whether the difference changes what the control does, or which numbered thing it is."""
    return any(word in TURNING or word.isdigit() for word in words(was) ^ words(now))


def is_rewording(was: str, now: str) -> bool:
    """One label is the other with synonyms, or with up to two more words, or with a count."""
    if not COUNT.search(was):
        now = COUNT.sub("", now)
    old, new = words(was), words(now)
    nested = bool(old and new) and (old <= new or new <= old)
    return nested and len(old ^ new) <= 2 and not turns(was, now)


def is_related(was: str, now: str) -> bool:
    """A looser test, for a control that has also kept an attribute such as its id."""
    old, new = ({_stem(word) for word in words(label)} for label in (was, now))
    nested = bool(old and new) and (old <= new or new <= old)
    return (nested or len(old & new) * 2 > len(old | new)) and not turns(was, now)


def is_same_about(was: str, now: str, values: Iterable[str]) -> bool:
    """For a label that holds inputs: each is there unchanged, and the rest means the same."""
    for value in values:
        if value not in now:
            return False
        was, now = was.replace(value, " "), now.replace(value, " ")
    return bool(words(was)) and words(was) == words(now)


def _stem(word: str) -> str:
    return "save" if word in FINISHING else ENDING.sub("", word)
