"""The manual's links lead somewhere, and its public surface is exactly the product's."""

import argparse
import inspect
import os
import re
import runpy
import shlex
from pathlib import Path

import pytest
from django.core.management import get_commands, load_command_class
from django.urls import URLResolver, get_resolver, resolve
from markdown_it import MarkdownIt

from darwin_site.core.management.base import DarwinCommand
from darwin_site.mcp.server import all_tools

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PACKAGES = ("darwin_site", "mutations", "intake", "harness", "learning", "vault")


def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    inline = (token for block in blocks(page) for token in block.children or ())
    found = (token.attrs.get("href") or token.attrs.get("src") for token in inline)
    for link in found:
        if link and "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name} links to {path.name}#{anchor}"
        for page in PAGES
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken, "\n".join(broken)


def test_the_index_lists_every_page():
    assert {path for path, _ in links(ROOT / "docs/README.md")} >= set(PAGES[1:]) - {
        ROOT / "docs/README.md"
    }


def rows(section):
    """The cells of each table row under one heading of the public surface."""
    text = (ROOT / "docs/public-surface.md").read_text()
    body = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    lines = re.findall(r"^\| (`.*)\|$", body, re.MULTILINE)
    return [
        [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)]
        for line in lines
    ]


def quoted(cell):
    return re.findall("`([^`]+)`", cell)


def listed(section):
    return {name for first, *_ in rows(section) for name in quoted(first)}


def parsers():
    commands = {name: load_command_class(app, name) for name, app in get_commands().items()}
    return {
        name: command.create_parser("darwin", name)
        for name, command in commands.items()
        if isinstance(command, DarwinCommand)
    }


def synopses(words, parser):
    """Each form of a command as the manual writes it, with X for every placeholder."""
    positionals, flags = [], []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for verb, inner in action.choices.items():
                yield from synopses(f"{words} {verb}", inner)
            return
        if action.help == argparse.SUPPRESS or action.dest == "help":
            continue
        value = "|".join(action.choices or "X") + "..." * (action.nargs == "+")
        word = " ".join([*action.option_strings, *[value] * (action.nargs != 0)])
        word = word if action.required else f"[{word}]"
        (flags if action.option_strings else positionals).append(
            word + "..." * isinstance(action, argparse._AppendAction) * (action.nargs is None)
        )
    yield " ".join([words, *positionals, *sorted(flags, key="[--json]".__eq__)])


def test_the_listed_commands_and_flags_are_the_real_ones():
    real = {
        form for name, parser in parsers().items() for form in synopses(f"darwin {name}", parser)
    }
    assert {re.sub(r"\b[A-Z][A-Z_,=0-9]*", "X", form) for form in listed("Commands")} == real


def test_every_example_of_a_command_is_one_that_darwin_takes():
    known = parsers()
    code = (block.content for page in PAGES for block in blocks(page) if block.tag == "code")
    examples = re.findall(r"\bdarwin ([a-z][^\n#<)]*)", "\n".join(code).replace("\\\n", ""))
    tried = [shlex.split(example) for example in examples if "[--" not in example]
    for name, *arguments in tried:
        if name in known:
            known[name].parse_args(arguments)
    assert len(tried) > 40


class Watched(dict):
    """An environment that notes what it is asked for."""

    def __init__(self, variables):
        super().__init__(variables)
        self.asked = set()

    def __getitem__(self, name):
        self.asked.add(name)
        return super().__getitem__(name)

    def get(self, name, default=None):
        self.asked.add(name)
        return super().get(name, default)


def variables_of_settings(monkeypatch):
    sso = {"ISSUER": "https://login.example", "CLIENT_ID": "darwin", "ROLES": "it=admin"}
    watched = Watched(os.environ | {f"DARWIN_OIDC_{name}": value for name, value in sso.items()})
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", watched)
        patch.setattr("environ.Env.ENVIRON", watched)
        runpy.run_path(str(ROOT / "darwin_site/settings.py"))
    return watched.asked


def variables_read_elsewhere():
    """Apart from the code that Darwin copies out, whose variables its own pages list."""
    copied = {"runner", "portable", "onboarding", "samples"}
    by_name = r"(?:environ|variables)(?:\.get\(|\[)|getenv\(|VARIABLE\w* = |\bvariable="
    read = rf'(?:{by_name}|return f(?="DARWIN_TOKEN))"([A-Z_]+)'
    for package in PACKAGES:
        for path in (ROOT / package).rglob("*.py"):
            if copied.isdisjoint(path.relative_to(ROOT).parts):
                yield from re.findall(read, path.read_text())


def test_the_listed_settings_are_the_real_ones(monkeypatch):
    internal = {"DARWIN_LIFELINE", "DJANGO_SETTINGS_MODULE", "CELERY_SKIP_CHECKS"}
    internal |= {"PATH", "GIT_CEILING_DIRECTORIES"}
    real = variables_of_settings(monkeypatch) | set(variables_read_elsewhere())
    assert {name.removesuffix("<NAME>") for name in listed("Settings")} == real - internal


def routes_without_a_login(patterns=None, before=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = before + str(pattern.pattern).removeprefix("^")
        if isinstance(pattern, URLResolver):
            yield from routes_without_a_login(pattern.url_patterns, route)
        elif not getattr(pattern.callback, "login_required", True):
            yield route


@pytest.mark.django_db
def test_the_listed_routes_are_the_real_ones(client):
    promised = {
        (method, path) for *methods, path in map(str.split, listed("Routes")) for method in methods
    }
    described = {
        (method.upper(), path)
        for api in ("/api", "/v1")
        for path, methods in client.get(f"{api}/openapi.json").json()["paths"].items()
        for method in methods
    }
    paths = {path for _, path in described}
    assert {(method, path) for method, path in promised if path in paths} == described

    def route_of(path):
        return resolve(re.sub(r"\{\w+\}", "x", path)).route.removeprefix("^")

    pages = ("admin/", "login/", "logout/", "setup/", "welcome/", "overlay/")
    only_refusing = set(map(route_of, ["/api/", "/api/x", "/v1/", "/v1/x", "/v1/embeddings"]))
    real = {route for route in routes_without_a_login() if not route.startswith(pages)}
    assert {route_of(path) for _, path in promised} == (
        real - only_refusing | {route_of("/login/sso/callback/")}
    )


def test_the_listed_tools_are_the_real_ones(settings):
    settings.MCP_TOOL_PROFILE = "full"
    table = (ROOT / "tests/site/who_may.txt").read_text()
    roles = {
        tool: role for role, tool in re.findall(r"^(\w+) +\S+ +TOOL +(\S+)", table, re.MULTILINE)
    }

    def arguments(tool):
        _user, *public = inspect.signature(tool.function).parameters.values()
        return {one.name + "?" * (one.default is not one.empty) for one in public}

    real = {tool.name: (roles[tool.name], arguments(tool)) for tool in all_tools()}
    promised = {quoted(name)[0]: (role, set(quoted(own))) for name, role, own in rows("MCP tools")}
    assert promised == real
