"""The version of each language that a project says it runs on."""

import re
from collections.abc import Iterator

from mutations.onboarding.project import Project, table
from mutations.runner.languages import is_requirement

PIN_FILES = {
    "python": (".python-version",),
    "node": (".nvmrc", ".node-version"),
    "ruby": (".ruby-version",),
    "php": (".php-version",),
}
MISE_FILES = ("mise.toml", ".mise.toml")
# How much of a pin counts. Any patch release will do, except for Bundler, which insists.
PARTS = {"python": 2, "node": 1, "ruby": 3, "php": 2}
NODE_CODENAMES = {"gallium": "16", "hydrogen": "18", "iron": "20", "jod": "22", "krypton": "24"}


def version_of(project: Project, language: str) -> str:
    """What developers pin comes first, then the range that the package allows, then the host's."""
    pins = (_series(language, text) for text in _pins(project, language))
    ranges = (text.strip() for text in _ranges(project, language) if isinstance(text, str))
    hosts = (_series(language, text) for text in _hosts(project, language))
    usable = (text for texts in (pins, ranges, hosts) for text in texts if len(text) <= 200)
    return next(filter(is_requirement, usable), "")


def _series(language: str, pin: str) -> str:
    pin = NODE_CODENAMES.get(pin.lower().removeprefix("lts/"), pin)
    found = re.match(rf"(?:v|c?{language}[-@])?(\d+(?:\.\d+)*)", pin)
    return ".".join(found[1].split(".")[: PARTS[language]]) if found else ""


def _pins(project: Project, language: str) -> Iterator[str]:
    def nearest(name: str) -> str:
        return f"{project.above(name) or ''}{name}"

    for name in PIN_FILES[language]:
        yield from re.findall(r"(?m)^[ \t]*([^#\s]+)", project.text(nearest(name)))[:1]
    tools = project.text(nearest(".tool-versions"))
    yield from re.findall(rf"(?m)^{language}(?:js)?[ \t]+(\S+)", tools)
    for name in MISE_FILES:
        choice = table(project.document(nearest(name)), "tools").get(language, "")
        yield from re.findall(r"\d[\d.]*", str(choice))[:1]
    if language == "node":
        yield str(table(project.document("package.json"), "volta").get("node", ""))


def _ranges(project: Project, language: str) -> Iterator[object]:
    match language:
        case "python":
            pyproject = project.document("pyproject.toml")
            yield table(project.document("Pipfile"), "requires").get("python_version")
            yield table(pyproject, "project").get("requires-python")
            yield table(pyproject, "tool", "poetry", "dependencies").get("python")
        case "node":
            yield table(project.document("package.json"), "engines").get("node")
        case "ruby":
            for line in re.findall(r"""(?m)^ruby +(["'].*)""", project.text("Gemfile")):
                yield ",".join(re.findall(r"""["']([<>~= ]*\d[\d.]*)["']""", line))
        case "php":
            wanted = table(project.document("composer.json"), "require").get("php", "")
            yield str(wanted).replace("~", "~>")  # Composer's tilde is Bundler's, and not npm's


def _hosts(project: Project, language: str) -> Iterator[str]:
    yield from re.findall(rf"^{language}-\S+", project.text("runtime.txt"))
    image = rf"(?mi)^FROM +(?:--\S+ +)?(?:\S+/)?{language}:(\d[\d.]*)"
    yield from re.findall(image, project.text("Dockerfile"))
