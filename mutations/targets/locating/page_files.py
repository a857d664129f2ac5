"""Routers in which a file's path is its route: Next.js, Nuxt, SvelteKit, Remix, Astro and Rails."""

import re
from collections.abc import Iterator, Sequence

from mutations.targets.locating.code import Code, Place
from mutations.targets.locating.patterns import ONE, Pattern, fit, read_pattern

MAX_PAGES = 3

_ROUTED = re.compile(
    r"""(?:^|/)app/(?P<app>(?:.*/)?)page\.(?:[jt]sx?|mdx)$
    | (?:^|/)routes/(?P<kit>(?:.*/)?)\+page(?:\.server)?\.\w+$
    | (?:^|/)routes/(?P<flat>.*?)(?:/route)?\.[jt]sx$
    | (?:^|/)pages/(?!api/|_app\.|_document\.)(?P<pages>.*)\.(?:[jt]sx?|vue|astro|mdx)$""",
    re.VERBOSE,
)
_NOT_IN_THE_ADDRESS = re.compile(r"\([^$].*\)|[@_].*|index")
_RAILS_VIEW = re.compile(r"(.*?app/)views/(.+)/(\w+)\.(?:html\.)?(?:erb|haml|slim)")
_RAILS_ACTIONS: dict[str, list[Pattern]] = {"index": [()], "new": [("new",)], "show": [(ONE,), ()]}


def find_page_files(code: Code, segments: Sequence[str], *, is_static: bool = False) -> list[Place]:
    """`is_static` takes any HTML file for a page, which is right only where no router is found."""
    scored = []
    for path in code.texts:
        for pattern, is_nested in _static(path) if is_static else _routed(path):
            for start in range(len(segments) if is_nested else 1):
                score = fit(pattern, segments[start:])
                # A page that takes every address says nothing about this one.
                if score is not None and (score > 0 or not segments):
                    scored.append((score, path))
    top = max(scored, default=(0, ""))[0]
    paths = list(dict.fromkeys(path for score, path in scored if score == top))[:MAX_PAGES]
    return [*(Place(path, 1) for path in paths), *_controllers(code, paths)]


def _routed(path: str) -> Iterator[tuple[Pattern, bool]]:
    """Each pattern, and whether it may follow a prefix that the path does not show."""
    if found := _ROUTED.search(path):
        kind = str(found.lastgroup)
        names = re.split(r"[/.]" if kind == "flat" else "/", found[kind])
        kept = (name for name in names if not _NOT_IN_THE_ADDRESS.fullmatch(name))
        yield read_pattern(name.removesuffix("_") for name in kept), False
    elif view := _RAILS_VIEW.fullmatch(path):
        resource, action = tuple(view[2].split("/")), view[3]
        for rest in _RAILS_ACTIONS.get(action, [(ONE, action), (action,)]):
            # Only a singular resource, such as /profile, is shown without an id.
            if rest or action == "index" or not view[2].endswith("s"):
                yield resource + rest, True


def _static(path: str) -> Iterator[tuple[Pattern, bool]]:
    if path.endswith((".html", ".htm", ".php")):
        *folders, name = path.split("/")
        bare = name.rpartition(".")[0]
        for start in range(min(len(folders), 2) + 1):
            yield (*folders[start:], name), False
            yield (*folders[start:], *([] if bare == "index" else [bare])), False


def _controllers(code: Code, paths: Sequence[str]) -> Iterator[Place]:
    for view in filter(None, map(_RAILS_VIEW.fullmatch, paths)):
        path = f"{view[1]}controllers/{view[2]}_controller.rb"
        if path in code.texts:
            yield code.place(path, max(0, code.texts[path].find(f"def {view[3]}")))
