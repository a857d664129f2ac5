"""An application's source as text, and the ways in which its files name one another."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

MAX_BLOCK_LINES = 150

_SOURCE = re.compile(
    r"""\.([cm]?[jt]sx?|vue|svelte|astro|html?|py|rb|erb|haml|slim|php|twig|jinja2?|j2|njk|liquid
    |hbs|ejs|pug|mdx|exs?|heex|go|tmpl|templ|java|kt|jsp|cs|cshtml|razor|rs|elm|dart)$""",
    re.VERBOSE,
)
_NOT_THE_APPLICATION = re.compile(
    r"""(^|/)(node_modules|bower_components|vendor|dist|\.next|migrations)/
    | (^|/)(__tests__|__mocks__|cypress|e2e)/
    | ^(?!(.*/)?(app|pages|routes)/)(.*/)?(tests?|spec)/
    | (^|/)(test_[^/]*|tests)\.py$ | [._](test|spec|stories|cy|min|d)\.\w+$""",
    re.VERBOSE,
)
_REFERENCE = re.compile(
    r"""["'](?P<file>[\w@~$./\[\]()-]{1,200}(?:\.[a-z]{2,6}|/[\w-]{1,80}))["']
    | \brender[ (](?:partial:[ ])?["'](?P<partial>\w{1,80})["']""",
    re.VERBOSE,
)
_DEFINITION = re.compile(
    r"^(?:export )?(?:default )?(?:async )?(?:def|class|function|func|const) (\w+)", re.MULTILINE
)


class Clue(NamedTuple):
    route: str
    control: str | None = None
    label: str | None = None
    """What the team calls the control."""


class Place(NamedTuple):
    path: str
    line: int


def is_source(path: str) -> bool:
    """Tests name the same controls, and bundles repeat them, but neither is where a change goes."""
    return bool(_SOURCE.search(path)) and not _NOT_THE_APPLICATION.search(path)


def stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


class Code:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = dict(sorted(texts.items()))

    def containing(self, words: Iterable[str]) -> Iterator[tuple[str, str]]:
        """The path and text of each file that holds any of these, in any letter case."""
        wanted = [word.lower() for word in words]
        for path, lowered in self._lowered.items():
            if any(word in lowered for word in wanted):
                yield path, self.texts[path]

    def place(self, path: str, offset: int) -> Place:
        return Place(path, self.texts[path].count("\n", 0, offset) + 1)

    def block(self, place: Place) -> str:
        """The Python definition that starts here. In other languages, a file is one page."""
        if not place.path.endswith(".py"):
            return self.texts[place.path]
        lines = islice(self.texts[place.path].split("\n"), place.line, place.line + MAX_BLOCK_LINES)
        return "\n".join(takewhile(lambda line: not line[:1].isalpha(), lines))

    def references(self, origin: str, text: str) -> Iterator[str]:
        """The files that `text` imports, renders or includes."""
        for found in _REFERENCE.finditer(text):
            name = found["file"] or f"./_{found['partial']}"
            if (path := self._resolve(origin, name)) and path != origin:
                yield path

    def definition(self, origin: str, name: str) -> Place | None:
        """Where `name` is defined, or else the file that is named after it."""
        places = self._definitions.get(name) or [
            Place(path, 1) for path in self._by_name.get(name, [])
        ]
        return max(places, key=lambda place: _nearness(origin, place.path), default=None)

    def _resolve(self, origin: str, name: str) -> str | None:
        if name.startswith("."):
            ending = posixpath.normpath(posixpath.join(posixpath.dirname(origin), name))
        else:
            ending = re.sub(r"^([@~]|\$lib)?/", "", name)
        shape = re.compile(rf"(^|/){re.escape(ending)}(/index)?(\.\w+){{0,2}}$")
        paths = [path for path in self._by_name.get(stem(ending), []) if shape.search(path)]
        return max(paths, key=lambda path: _nearness(origin, path), default=None)

    @cached_property
    def _lowered(self) -> dict[str, str]:
        return {path: text.lower() for path, text in self.texts.items()}

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self.texts:
            paths[stem(path)].append(path)
            if stem(path) == "index":
                paths[stem(posixpath.dirname(path))].append(path)
        return paths

    @cached_property
    def _definitions(self) -> dict[str, list[Place]]:
        places = defaultdict(list)
        for path, text in self.texts.items():
            line, counted = 1, 0
            for found in _DEFINITION.finditer(text):
                line += text.count("\n", counted, found.start())
                counted = found.start()
                places[found[1]].append(Place(path, line))
        return places


def _nearness(origin: str, path: str) -> int:
    return len(posixpath.commonpath([origin, path]))
