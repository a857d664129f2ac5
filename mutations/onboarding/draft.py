"""A first contract, for a person to read and correct: its paths, routes and context."""

import json
import re
from collections.abc import Iterator, Sequence

from django.utils.text import slugify

from darwin_site.lib.secrets import holds_secret
from darwin_site.lib.wording import one_line
from mutations.onboarding.project import UNSHIPPED, Project, table
from mutations.onboarding.protection import ProtectedArea, Protection, literal
from mutations.onboarding.stacks import Stack
from mutations.runner.policy import PathRules
from mutations.targets.rules.contract import parse_contract
from mutations.targets.rules.files import looks_secret

INTERFACE = (
    *(".html", ".htm", ".css", ".scss", ".sass", ".less", ".erb", ".haml", ".slim", ".jinja"),
    *(".js", ".jsx", ".ts", ".tsx", ".vue", ".svelte", ".astro", ".njk", ".liquid", ".twig"),
    *(".ejs", ".pug", ".jade", ".hbs"),
)
SOURCE = (*INTERFACE, ".py", ".rb", ".php", ".go", ".mdx")
NOT_THE_APPLICATION = {
    *("bin", "build", "config", "coverage", "db", "database", "deploy", "dist", "doc", "docker"),
    *("examples", "infra", "bootstrap", "log", "out", "script", "scripts", "storage", "terraform"),
    *("tmp", "tools", "third_party", "benchmarks", "patches", "_site", *UNSHIPPED),
}
MAX_MUTABLE_PATTERNS = 150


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
FLAT_ROUTE = rf"app/routes/([^/]+?)(?:/route)?{SCRIPT}"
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
NOT_A_PAGE = re.compile(
    r"/(api|(\w+-)?admin|static|__\w+|tests?|up|healthz?|(test)?(404|500)|\w+\.(ico|xml|txt))"
    r"(\.html|/.*)?"
)


LIMITS = {"maximumChangedFiles": 6, "maximumChangedLines": 400}
WIDTH = 100
NO_SOURCE = "src/**"
# Where an application's pages are joined together, which helps with any change.
CONTEXT = (
    *("/app/layout.tsx", "/app/layout.jsx", "/app/layout.js", "/pages/_app.tsx", "/pages/_app.js"),
    *("/src/App.tsx", "/src/App.jsx", "/src/App.js", "/src/App.vue", "/src/App.svelte", "/app.vue"),
    *("/routes/+layout.svelte", "/app/root.tsx", "/app/app.routes.ts", "/config/routes.rb"),
    *("/layouts/application.html.erb", "/base.html", "/routes/web.php"),
)
MAX_CONTEXT_FILES = 3
MAX_CONTEXT_CHARACTERS = 12_000


def draft_contract(project: Project, stack: Stack, protection: Protection) -> str:
    name, purpose = _introduction(project)
    static = stack.framework == "a static site"
    protected = protection.patterns
    mutable = _mutable_paths(project.files, protected, static=static) or [NO_SOURCE]
    areas = [kind for kind in protection.kinds if kind != ProtectedArea.BUILD]
    variable = stack.database.variable
    contract = {
        "schemaVersion": 1,
        "targetId": slugify(name)[:50].strip("-_") or "application",
        "name": name,
        "purpose": purpose,
        "defaultBranch": project.default_branch,
        "application": {"routes": _routes(project, stack.framework), "protectedAreas": areas},
        "mutablePaths": mutable,
        "protectedPaths": protected,
        "contextPaths": _context(project, PathRules(mutable, protected)),
        **({"languages": stack.languages} if stack.languages else {}),
        **({"database": {"engine": "postgresql", "variable": variable}} if variable else {}),
        "setupCommands": stack.setup,
        "validationCommands": stack.validation,
        **({"preview": {"command": stack.preview}} if stack.preview else {}),
        "limits": LIMITS,
    }
    text = f"{_laid_out(contract, indent='')}\n"
    parse_contract(text)
    return text


def _laid_out(value: object, indent: str, lead: int = 0) -> str:
    """JSON that a reviewer takes in at a glance: on one line where it fits, else on filled ones."""
    flat, inner = json.dumps(value, ensure_ascii=False), f"{indent}  "
    if isinstance(value, dict) and len(value) > 1 and len(indent) + lead + len(flat) >= WIDTH:
        lines = [f'"{key}": {_laid_out(each, inner, len(key) + 4)},' for key, each in value.items()]
    elif isinstance(value, list) and len(indent) + lead + len(flat) >= WIDTH:
        lines = []
        for each in (f"{json.dumps(each, ensure_ascii=False)}," for each in value):
            if lines and " " not in each and len(f"{inner}{lines[-1]} {each}") <= WIDTH:
                lines[-1] += f" {each}"
            else:
                lines.append(each)
    else:
        return flat
    body = "".join(f"\n{inner}{line}" for line in lines).removesuffix(",")
    return f"{flat[0]}{body}\n{indent}{flat[-1]}"


def _introduction(project: Project) -> tuple[str, str]:
    pyproject = project.document("pyproject.toml")
    about = [
        table(pyproject, "project"),
        table(pyproject, "tool", "poetry"),
        project.document("package.json"),
    ]

    def first(key: str) -> str:
        texts = (one[key] for one in about if isinstance(one.get(key), str))
        return next(filter(None, map(one_line, texts)), "")

    name = first("name").rpartition("/")[2] or one_line(project.path.name) or "application"
    return name[:80], (first("description") or _first_paragraph(project.text("README.md")))[:500]


def _first_paragraph(markdown: str) -> str:
    paragraphs = map(one_line, re.split(r"\n\s*\n|^#.*", markdown, flags=re.MULTILINE))
    prose = (text for text in paragraphs if re.match(r"\w.{20}", text))
    return next((text for text in prose if not holds_secret(text)), "")  # a model is told it


def _context(project: Project, rules: PathRules) -> list[str]:
    def suits(path: str) -> bool:
        text = project.text(path)
        plain = re.fullmatch(r"[\w/.+-]{1,200}", path) and not rules.protects(path)
        return bool(
            plain and 0 < len(text) <= MAX_CONTEXT_CHARACTERS and not looks_secret(path, text)
        )

    return list(filter(suits, project.named(*CONTEXT)))[:MAX_CONTEXT_FILES]


def _mutable_paths(files: Sequence[str], protected: Sequence[str], *, static: bool) -> list[str]:
    """The top folders that hold the application's source, and the pages that lie beside them."""
    folders = {path.split("/")[0] for path in files if "/" in path and path.endswith(SOURCE)}
    own = list(filter(_is_plain, folders - NOT_THE_APPLICATION - set(protected)))
    if static and not own and "docs" in folders:
        own = ["docs"]
    patterns = [f"{name}/**" for name in sorted(own)]
    loose = [path for path in files if "/" not in path and _is_plain(path)]
    kinds = (".html", ".css", ".js") if static else (".html", ".css")
    patterns += [f"*{kind}" for kind in kinds if any(path.endswith(kind) for path in loose)]
    patterns += [name for name in ("app.py", "main.py", "app.js", "app.vue") if name in loose]
    return patterns[:MAX_MUTABLE_PATTERNS]


def _is_plain(name: str) -> bool:
    return not name.startswith(".") and literal(name) == name


def _routes(project: Project, framework: str) -> list[str]:
    """The routes that a project declares, as a start for what the model is told."""
    if pattern := BY_PATH.get(framework):
        hits = filter(None, (re.fullmatch(pattern, path) for path in project.files))
        found = [re.sub(r"(^|/)index$", "", "".join(hit.groups(""))) for hit in hits]
    elif framework == "Django":
        found = [route for root in _django_roots(project) for route in _django(project, root)]
    elif framework == "React Router":
        hits = filter(None, (re.fullmatch(FLAT_ROUTE, path) for path in project.files))
        found = [_flat_route(hit[1]) for hit in hits]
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


def _flat_route(name: str) -> str:
    """`_shop.notes_.$id` is /notes/:id."""
    names = (part.rstrip("_") for part in name.split(".") if not part.startswith("_"))
    return "/".join(names).replace("$", ":")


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
