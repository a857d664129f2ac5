"""Routers that list their routes: React Router, Vue, Angular, Django, Flask, Express and Rails."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from mutations.targets.locating.code import Code, Place, stem
from mutations.targets.locating.patterns import NAMED, Pattern, fit, read_pattern

MAX_ROUTES = 2
MAX_HANDLERS = 3
MAX_DECLARATION = 300

_DECLARATION = re.compile(
    r"""(?: \bpath(?:=\{?|:[ ]?) | \b(?:re_path|path|url|route)\(\s{0,40}r?
          | (?P<decorator>@\w+\.(?:get|route)\(|@Get(?:Mapping)?\()
          | (?:\b(?:app|router)\.|Route::)get\( | ^[ ]*(?:get|live)[ ]
          | ^[ ]*\[?(?=["']/[^"'\n]{0,200}["'][:,]) )
        ["'`](?P<path>[^"'`\s]{0,200})["'`]
      | <Route[ ]index\b | \bindex:[ ]true | ^[ ]*(?P<root>root)[ ]""",
    re.VERBOSE | re.MULTILINE,
)
_MARKS = ["path", "route", "get", "url(", '"/', "'/", "root ", "live "]
_GROUP = re.compile(r"\((?:[^()]|\([^()]*\))*\)")
_OWN_LIST = re.compile(r"include\([\s(]*[\w\[]")
_END = re.compile(r"\n\n|\),?\n")
_RAILS_ACTION = re.compile(r"[\"']([\w/]+)#(\w+)[\"']")
# An identifier, but neither a keyword argument nor the module in `views.detail`.
_HANDLER = re.compile(r"\b([A-Za-z_]\w{2,})\b(?![=:]|\.(?!as_view))")


class Route(NamedTuple):
    place: Place
    pattern: Pattern
    rest: str
    """What follows the pattern, where the handler is named."""
    is_decorator: bool


def find_declared(
    code: Code, routes: Sequence[Route], segments: Sequence[str]
) -> tuple[list[Place], list[Place]]:
    """The route's handlers with their templates, and where it is declared."""
    scored = [
        (score, route)
        for route in routes
        if (score := _score(route, segments, routes)) is not None and "include(" not in route.rest
    ]
    top = max((score for score, _ in scored), default=0)
    best = [(route, _handlers(code, route)) for score, route in scored if score == top]
    # A list of links looks like a table of routes, but leads to no code.
    best = ([one for one in best if one[1]] or best)[:MAX_ROUTES]
    return [place for _, places in best for place in places], [route.place for route, _ in best]


def read_routes(code: Code) -> list[Route]:
    routes = []
    for path, text in code.containing(_MARKS):
        declared = list(_DECLARATION.finditer(text))
        for found, following in zip_longest(declared, declared[1:]):
            end = min(following.start() if following else len(text), found.end() + MAX_DECLARATION)
            written = _GROUP.sub(":group", found["path"] or "").lstrip("^#").rstrip("$")
            pattern = read_pattern(written.removesuffix("/?").split("/"))
            rest = _END.split(text[found.end() : end])[0]
            place = code.place(path, found.end())
            routes.append(Route(place, pattern, rest, bool(found["decorator"])))
    return routes


def _score(route: Route, segments: Sequence[str], routes: Sequence[Route]) -> int | None:
    """A nested or included route matches only the end, so something must explain the rest."""
    scores = []
    for start in range(len(segments) + 1):
        score = fit(route.pattern, segments[start:])
        if score is None or score < 0:
            continue
        parents = _parents(route, routes)
        if not start:
            is_included = route.place.path.endswith(".py") and any(one.pattern for one in parents)
            scores.append(score + (not is_included))
            continue
        known = {*re.split(r"[/.]", route.place.path), *(n for one in parents for n in one.pattern)}
        prefix = [name for name in segments[:start] if not name.startswith(":")]
        explained = len(known.intersection(prefix))
        support = NAMED * explained - (len(prefix) - explained)
        if start < len(segments) and (explained or score >= NAMED):
            scores.append(score + support)
        elif start == len(segments) and _is_index(route, parents, segments):
            scores.append(support + 1)
    best = max(scores, default=None)
    return best if best is not None and (best > 1 or not segments) else None


def _parents(route: Route, routes: Sequence[Route]) -> list[Route]:
    """The routes that may hold this one: in Django those that include it, else earlier ones."""
    path = route.place.path
    if not path.endswith(".py"):
        return [one for one in routes if one.place.path == path and one.place < route.place]
    module = f"{stem(posixpath.dirname(path))}.{stem(path)}"
    return [
        one
        for one in routes
        if module in one.rest or (one.place.path == path and _OWN_LIST.search(one.rest))
    ]


def _is_index(route: Route, parents: Sequence[Route], segments: Sequence[str]) -> bool:
    """Whether an empty pattern stands for this address, as its parent's own page."""
    if not parents:
        return segments[-1] in re.split(r"[/.]", route.place.path)
    return any(
        fit(parent.pattern, segments[-len(parent.pattern) :]) is not None
        for parent in (parents if route.place.path.endswith(".py") else parents[-1:])
    )


def _handlers(code: Code, route: Route) -> list[Place]:
    origin = route.place.path
    if action := _RAILS_ACTION.search(route.rest.partition("\n")[0]):
        files = (f"views/{action[1]}/{action[2]}.", f"controllers/{action[1]}_controller.")
        return [Place(path, 1) for file in files for path in code.texts if file in path]
    if route.is_decorator:
        handlers = [Place(origin, route.place.line + 1)]
    else:
        handlers = [Place(path, 1) for path in code.references(origin, route.rest)]
        handlers += _named(code, origin, route.rest)
    handlers = list(dict.fromkeys(handlers))[:MAX_HANDLERS]
    templates = [
        Place(path, 1)
        for handler in handlers
        if handler.path.endswith(".py")
        for path in code.references(handler.path, code.block(handler))
    ]
    return [*templates[:MAX_HANDLERS], *handlers]


def _named(code: Code, origin: str, text: str) -> Iterator[Place]:
    for name in _HANDLER.findall(re.sub(r"([\"']).*?\1", "", text)):
        # A file's own import is surer than a search, and follows a name given only here.
        imported = re.search(
            rf"(?:import[^;\"']{{0,300}}\b{name}\b[^;\"']{{0,300}}|const {name} = [^;\"']{{0,80}})"
            r"([\"'].{1,200}?[\"'])",
            "" if origin.endswith(".py") else code.texts[origin],
        )
        if imported:
            yield from (Place(path, 1) for path in code.references(origin, imported[1]))
        elif (place := code.definition(origin, name)) and _may_use(origin, place):
            yield place


def _may_use(origin: str, place: Place) -> bool:
    """JavaScript uses only what it imports. Other languages reach a module's names unseen."""
    suffix = posixpath.splitext(origin)[1]
    is_script = suffix.endswith(("js", "ts", "sx"))
    return place.path == origin or (not is_script and place.path.endswith(suffix))
