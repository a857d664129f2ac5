"""Finding the code behind a friction, from the route and the control that telemetry names.

It reads source as text and runs none of it, so it follows conventions and can miss.
"""

from collections.abc import Sequence

from mutations.targets.locating.code import Clue, Code, Place
from mutations.targets.locating.controls import find_control
from mutations.targets.locating.declared_routes import Route, find_declared, read_routes
from mutations.targets.locating.page_files import find_page_files

__all__ = ["Clue", "Code", "Place", "locate"]

MAX_PARTS = 5


def locate(code: Code, clues: Sequence[Clue]) -> list[list[Place]]:
    """For each clue: its control, its route's own files, then the parts that those use."""
    routes = read_routes(code)
    return [_places(code, routes, clue) for clue in clues]


def _places(code: Code, routes: Sequence[Route], clue: Clue) -> list[Place]:
    # A fragment that is a route belongs to the page's own router.
    segments = [name for name in clue.route.rpartition("#")[2].split("/") if name]
    pages, routers = find_page_files(code, segments), list[Place]()
    if not pages:
        pages, routers = find_declared(code, routes, segments)
    pages = pages or find_page_files(code, segments, is_static=True)
    used = [path for page in pages for path in code.references(page.path, code.block(page))]
    controls = find_control(code, clue, near={*(page.path for page in pages), *used})
    parts = [Place(path, 1) for path in list(dict.fromkeys(used))[:MAX_PARTS]]
    first: dict[str, Place] = {}
    for place in (*controls, *pages, *routers, *parts):
        first.setdefault(place.path, place)
    return list(first.values())
