"""What a model may be told. Every text in a prompt passes through here."""

import re
from collections.abc import Collection, Iterable, Iterator
from urllib.parse import parse_qsl, unquote, urlsplit

from intake.rules.catalogue import START_URL
from intake.rules.context import ContextBundle, Sensitivity

HIDDEN = "[hidden]"
SHORTEST_TELLING = 6

# The first plan is asked for before the starting URL is known, so no address at all is sent.
_ADDRESS = re.compile(
    r"://|%2f|\w\.[^\W\d_]{2}|\d\.\d+\.\d+\.\d|localhost|[^\W\d]:\d{2}|\[::|^\W?/\w|\?\w+=",
    re.IGNORECASE,
)


class Disclosure:
    def __init__(
        self,
        context: ContextBundle,
        allowed: Collection[Sensitivity],
        earlier_urls: Iterable[str] = (),
    ) -> None:
        self._context, self._allowed = context, allowed
        urls = filter(None, [context.fact(START_URL).value, *earlier_urls])
        self._url_parts = {part.casefold() for url in urls for part in _telling_parts(url)}
        withheld = {
            self._without_addresses(fact.value)
            for _, fact in context.facts()
            if fact.value and fact.sensitivity not in allowed
        }
        self._withheld = sorted(withheld, key=len, reverse=True)

    def of(self, path: str) -> str | None:
        """The fact's value on one line, or None if it is unknown or may not be told."""
        fact = self._context.fact(path)
        if fact.value is None or path == START_URL or fact.sensitivity not in self._allowed:
            return None
        text = self._without_addresses(fact.value)
        for value in self._withheld:
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", HIDDEN, text, flags=re.IGNORECASE)
        return text

    def _without_addresses(self, text: str) -> str:
        return " ".join(HIDDEN if self._is_address(word) else word for word in text.split())

    def _is_address(self, word: str) -> bool:
        folded = unquote(word).casefold()
        return bool(_ADDRESS.search(word)) or any(part in folded for part in self._url_parts)


def _telling_parts(url: str) -> Iterator[str]:
    """What would give the address away if it were pasted in pieces. Plain words would not."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    yield f"{host}/"
    values = [value for _, value in parse_qsl(parts.query)]
    pieces = [*host.split("."), *unquote(parts.path).split("/"), parts.query, parts.fragment]
    for piece in (parts.path.strip("/"), *pieces, *values):
        is_word = piece.isalpha() and piece[1:].islower() and piece not in values
        if len(piece) >= SHORTEST_TELLING and not is_word:
            yield unquote(piece)
