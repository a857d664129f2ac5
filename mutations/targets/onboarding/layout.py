"""Which of a project's paths a change may touch, and which it must not."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from mutations.targets.onboarding.project import shallowest

INTERFACE = (
    *(".html", ".htm", ".css", ".scss", ".sass", ".less", ".erb", ".haml", ".slim", ".jinja"),
    *(".js", ".jsx", ".ts", ".tsx", ".vue", ".svelte", ".astro", ".njk", ".liquid", ".twig"),
    *(".ejs", ".pug", ".jade", ".hbs"),
)
SOURCE = (*INTERFACE, ".py", ".rb", ".php", ".go", ".mdx")
UNSHIPPED = ("test", "tests", "__tests__", "spec", "e2e", "cypress", "playwright", "docs", "vendor")
NOT_THE_APPLICATION = {
    *("bin", "build", "config", "coverage", "db", "database", "deploy", "dist", "doc", "docker"),
    *("examples", "infra", "bootstrap", "log", "out", "script", "scripts", "storage", "terraform"),
    *("tmp", "tools", "third_party", "benchmarks", "patches", "_site", *UNSHIPPED),
}
# An area, and the words that give it away in the name of a folder or a file.
SENSITIVE = {
    "payments": {"payment", "payments", "billing", "stripe", "paypal", "braintree", "webhooks"},
    "authentication": {
        *("auth", "authentication", "authorization", "oauth", "oauth2", "nextauth", "sso", "saml"),
        *("permissions", "policies", "security", "password", "passwords", "devise", "sessions"),
    },
    "database migrations": {"migrations", "migrate", "alembic", "prisma", "drizzle"},
    "secrets": {"secret", "secrets", "credentials"},
}
# Files that decide what is installed or run, or how it is checked, wherever they lie.
MACHINERY = (
    *("package.json", "package-lock.json", "pnpm-lock.yaml", "*.lock", "bun.lockb", ".npmrc"),
    *("pyproject.toml", "requirements*.txt", "setup.py", "conftest.py", "manage.py"),
    *("settings.py", "settings", "wsgi.py", "asgi.py", "Gemfile", "composer.json", "go.mod"),
    *("Makefile", "Dockerfile*", "*.config.*", "tsconfig*.json", "middleware.*", "*.pem", "*.key"),
)
ALWAYS = ("**/.env*",)
MAX_PATTERNS = 150


def mutable_paths(files: Sequence[str], *, static: bool) -> list[str]:
    """The top folders that hold the application's source, and the pages that lie beside them."""
    folders = {path.split("/")[0] for path in files if "/" in path and path.endswith(SOURCE)}
    own = [name for name in folders if name not in NOT_THE_APPLICATION and _is_plain(name)]
    if static and not own and "docs" in folders:
        own = ["docs"]
    patterns = [f"{name}/**" for name in sorted(own) if not _areas(name)]
    loose = [path for path in files if "/" not in path and _is_plain(path)]
    kinds = (".html", ".css", ".js") if static else (".html", ".css")
    patterns += [f"*{kind}" for kind in kinds if any(path.endswith(kind) for path in loose)]
    patterns += [name for name in ("app.py", "main.py", "app.js", "app.vue") if name in loose]
    return patterns[:MAX_PATTERNS]


def protected_paths(files: Sequence[str]) -> tuple[list[str], list[str]]:
    """Patterns for what is sensitive among `files`, and the areas that they belong to.

    Build files are listed even outside the mutable paths, which people tend to widen.
    """
    found: dict[str, set[str]] = {}
    for path in files:
        if not path.startswith((".", *(f"{name}/" for name in UNSHIPPED))):
            found.update(_sensitive(path))
    names = {name for path in files for name in path.split("/")}
    machinery = [f"**/{one}" for one in MACHINERY if fnmatch.filter(names, one)]
    areas = {area for areas in found.values() for area in areas}
    if len(found) > MAX_PATTERNS:  # wider patterns, since none may be left out
        telling = {word for area in areas for word in SENSITIVE[area]}
        used = (word for word in telling if any(word in path.lower() for path in found))
        found = {f"**/*{word}*": areas for word in used}
    patterns = [*shallowest(found), *machinery, *ALWAYS]
    return patterns, [area for area in SENSITIVE if area in areas]


def _sensitive(path: str) -> Iterator[tuple[str, set[str]]]:
    """The outermost part of `path` that has a telling name, if there is one."""
    names = path.split("/")
    for depth, name in enumerate(names, start=1):
        if areas := _areas(name):
            if name == "migrations":  # each new application brings another
                yield "**/migrations", areas
            elif depth < len(names) or path.endswith((*SOURCE, ".json", ".yml", ".enc")):
                yield _literal("/".join(names[:depth])), areas
            return


@lru_cache(maxsize=10_000)
def _areas(name: str) -> set[str]:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", name)}
    return {area for area, telling in SENSITIVE.items() if words & telling}


def _is_plain(name: str) -> bool:
    return not name.startswith(".") and _literal(name) == name


def _literal(path: str) -> str:
    """A pattern that covers `path`, even if it has characters that a contract refuses."""
    return re.sub(r"[\\{}!*]", "?", path) if len(path) <= 200 else f"{_literal(path[:199])}*"
