"""The routes that a project declares, as a start for what the model is told."""

import re
from collections.abc import Iterator

from mutations.targets.onboarding.project import Project

MAX_ROUTES = 60
MAX_FILES_READ = 2_000
SCRIPT = r"\.(?:[jt]sx?|mdx?|vue|astro)"
# Frameworks in which a file's path is its route.
BY_PATH = {
    "Next.js": rf"(?:src/)?(?:app/(.*?)/?page{SCRIPT}|pages/(?!_)(.*){SCRIPT})",
    "Nuxt": rf"(?:app/|src/)?pages/(.*){SCRIPT}",
    "Astro": rf"src/pages/(.*){SCRIPT}",
    "SvelteKit": r"src/routes/(.*?)/?\+page\.svelte",
    "a static site": r"(?:(?:public|site|www|docs|src)/)?(?:(.*/)?index\.html|(.*\.html))",
}
DECLARED = {
    (".js", ".jsx", ".ts", ".tsx", ".vue"): (
        r"""(?:<Route\b[^>]*?\bpath=\{?|\bpath: *|\b(?:app|router)\.get\( *)["'](/[^"']*)["']"""
    ),
    (".py",): r"""@\w+\.(?:route|get)\( *["'](/[^"']*)["']""",
    ("routes/web.php",): r"""Route::(?:get|view)\( *["']([^"']*)["']""",
}
DJANGO = re.compile(r"""\bpath\(\s*r?["']([^"']*)["']\s*,\s*(include\(\s*\(?\s*["']?([\w.]+))?""")
RAILS = re.compile(r"""(?m)^  (root\b|get +["']([^"']+)["']|resources? +:(\w+))""")
PARAMETER = re.compile(r"\[+(?:\.\.\.)?(\w+)[^/]*\]|<(?:\w+:)?(\w+)>|\{(\w+)[^/]*\}")
NOT_A_PAGE = re.compile(r"/(api|admin|static|__\w+|tests?|up|healthz?|404|500)(\.html|/.*)?")


def routes_of(project: Project, framework: str) -> list[str]:
    if pattern := BY_PATH.get(framework):
        hits = filter(None, (re.fullmatch(pattern, path) for path in project.files))
        found = [re.sub(r"(^|/)index$", "", "".join(hit.groups(""))) for hit in hits]
    elif framework == "Django":
        found = [route for root in _django_roots(project) for route in _django(project, root)]
    elif framework == "Rails":
        found = list(_rails(project.text("config/routes.rb")))
    else:
        found = list(_declared(project))
    routes = {route for route in map(_tidy, found) if re.fullmatch(r"[\w/:.@-]{1,200}", route)}
    pages = (route for route in routes if not NOT_A_PAGE.fullmatch(route))
    return sorted(sorted(pages, key=lambda route: (route.count("/"), route))[:MAX_ROUTES])


def _tidy(route: str) -> str:
    """Parameters as `:name`, and without the folders that only group files."""
    route = PARAMETER.sub(lambda found: ":" + "".join(found.groups("")), route)
    names = (name for name in route.split("/") if name and not re.fullmatch(r"\(.*\)|@.*", name))
    return "/" + "/".join(names)


def _declared(project: Project) -> Iterator[str]:
    for endings, pattern in DECLARED.items():
        for path in project.named(*endings)[:MAX_FILES_READ]:
            if not re.search("test|spec|config", path):
                yield from re.findall(pattern, project.text(path))


def _rails(text: str) -> Iterator[str]:
    """Those at the top level, since nested ones need Ruby to be understood."""
    for whole, path, resource in RAILS.findall(text):
        yield path or resource
        if whole.startswith("resources"):
            yield f"{resource}/:id"


def _django_roots(project: Project) -> list[str]:
    settings = [path for path in project.named(".py") if "settings" in path][:20]
    named = re.findall(r"""ROOT_URLCONF *= *["']([\w.]+)""", " ".join(map(project.text, settings)))
    return named[:1]


def _django(project: Project, module: str, parents: tuple[str, ...] = ()) -> Iterator[str]:
    files = project.named(f"/{module.replace('.', '/')}.py")
    if not files or module in parents or len(parents) > 3:
        return
    for route, include, included in DJANGO.findall(project.text(files[0]))[:MAX_ROUTES]:
        if include:
            yield from (route + rest for rest in _django(project, included, (*parents, module)))
        else:
            yield route
