"""The versions of its languages that a contract asks for, found among those that are installed."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .errors import RunnerError

PROBE_SECONDS = 20
CLAUSE = re.compile(r"(>=|<=|==|!=|~=|~>|[<>=^~])? *v?(\d{1,4}(?:\.\d{1,4}){0,2})(?:\.[x*])*[, ]*")

Version = tuple[int, ...]


@dataclass(frozen=True)
class Language:
    title: str
    programs: tuple[str, ...]
    """The first is the interpreter. The others come with it."""
    probe: tuple[str, str]
    """The arguments that make it print its version and its real path."""
    managed: Mapping[str, str]
    """Where each manager keeps versions, under the variable that moves it or its usual folder."""
    system: tuple[str, ...]
    install: str


LANGUAGES = {
    "python": Language(
        "Python",
        ("python3", "python"),
        ("-Ic", "import sys;print('%d.%d.%d'%sys.version_info[:3],sys.executable)"),
        {
            "PYENV_ROOT ~/.pyenv": "versions/*/bin/python3",
            "UV_PYTHON_INSTALL_DIR ~/.local/share/uv/python": "*/bin/python3",
        },
        ("opt/hostedtoolcache/Python/*/*/bin/python3", "opt/homebrew/opt/python@*/bin/python3.*"),
        "uv, pyenv",
    ),
    "node": Language(
        "Node.js",
        ("node", "npm", "npx"),
        ("-p", "process.versions.node+' '+process.execPath"),
        {
            "NVM_DIR ~/.nvm": "versions/node/*/bin/node",
            "FNM_DIR ~/.local/share/fnm": "node-versions/*/installation/bin/node",
            "VOLTA_HOME ~/.volta": "tools/image/node/*/bin/node",
        },
        ("opt/hostedtoolcache/node/*/*/bin/node", "opt/homebrew/opt/node@*/bin/node"),
        "nvm, fnm, Volta",
    ),
    "ruby": Language(
        "Ruby",
        ("ruby", "gem", "bundle"),
        ("-e", "puts RUBY_VERSION+' '+RbConfig.ruby"),
        {"RBENV_ROOT ~/.rbenv": "versions/*/bin/ruby"},
        ("opt/hostedtoolcache/Ruby/*/*/bin/ruby", "opt/homebrew/opt/ruby@*/bin/ruby"),
        "rbenv",
    ),
    "php": Language(
        "PHP",
        ("php",),
        ("-r", "echo PHP_VERSION,' ',PHP_BINARY;"),
        {},
        ("opt/homebrew/opt/php@*/bin/php",),
        "the system's packages",
    ),
}
ANY_LANGUAGE = ("MISE_DATA_DIR ~/.local/share/mise", "ASDF_DATA_DIR ~/.asdf")
VARIABLES = tuple(place.split()[0] for language in LANGUAGES.values() for place in language.managed)


def is_requirement(text: str) -> bool:
    return all(
        choice.strip() and not CLAUSE.sub("", choice.strip()) for choice in re.split(r"\|\|?", text)
    )


def satisfies(version: Version, requirement: str) -> bool:
    """As pip, npm and Bundler write them: `3.12`, `>=3.10,<3.13`, `^20 || ^22`, `~> 3.3`."""
    return any(
        all(_holds(version, sign, _version(wanted)) for sign, wanted in CLAUSE.findall(choice))
        for choice in re.split(r"\|\|?", requirement)
    )


def _holds(version: Version, sign: str, wanted: Version) -> bool:
    head = version[: len(wanted)]
    fixed = {"^": 1, "~": 2, "~=": len(wanted) - 1, "~>": len(wanted) - 1}
    if sign in fixed:
        return head >= wanted and head[: fixed[sign]] == wanted[: fixed[sign]]
    signs = {">=": head >= wanted, ">": head > wanted, "<=": head <= wanted, "<": head < wanted}
    return (signs | {"!=": head != wanted}).get(sign, head == wanted)


def _version(text: str) -> Version:
    return tuple(map(int, text.split(".")))


def link_languages(wanted: Mapping[str, str], folder: Path, path: str) -> list[Path]:
    """Link each language's programs into `folder`, and give the folders that they really lie in."""
    homes = []
    for name, requirement in wanted.items():
        language = LANGUAGES[name]
        interpreter = _choose(name, requirement, path)
        for program in language.programs:
            real = interpreter if language.programs[0].startswith(program) else None
            if (real := real or interpreter.with_name(program)).exists():
                (folder / program).symlink_to(real)
        homes.append(interpreter.parent)
    return homes


def _choose(name: str, requirement: str, path: str) -> Path:
    """The one on PATH if it will do. Else the oldest series, which pinned packages best support."""
    language = LANGUAGES[name]
    found = _probe(language, filter(None, [shutil.which(language.programs[0], path=path)]))
    if not any(satisfies(version, requirement) for version in found):
        found = _probe(language, _installed(name, path)) | found
    if suitable := [version for version in found if satisfies(version, requirement)]:
        return found[max(version for version in suitable if version[:2] == min(suitable)[:2])]
    versions = ", ".join(".".join(map(str, version)) for version in sorted(found)) or "none"
    raise RunnerError(
        "language_missing",
        f"The target file asks for {language.title} {requirement}, and this machine has "
        f"{versions}. Install it with {language.install}, mise or asdf, or change `languages`.",
    )


def _installed(name: str, path: str) -> Iterator[str]:
    language = LANGUAGES[name]
    program = language.programs[0]
    patterns = [(Path(folder), f"{program}*") for folder in path.split(os.pathsep) if folder]
    patterns += [(Path("/"), pattern) for pattern in language.system]
    shared = dict.fromkeys(ANY_LANGUAGE, f"installs/{name}*/*/bin/{program}")
    for place, pattern in {**language.managed, **shared}.items():
        variable, usual = place.split()
        folder = os.environ.get(variable) or os.path.expanduser(usual)  # noqa: PTH111
        patterns.append((Path(folder), pattern))
    for root, pattern in patterns:
        with suppress(OSError):
            for file in sorted(root.glob(pattern)) if root.name != "shims" else ():
                if re.fullmatch(rf"{program}[\d.]*", file.name):
                    yield str(file)


def _probe(language: Language, programs: Iterable[str]) -> dict[Version, Path]:
    """Asked outside any checkout, so that nothing of a repository's is read or run."""
    found: dict[Version, Path] = {}
    for program in programs:
        with suppress(OSError, subprocess.TimeoutExpired):
            done = subprocess.run(
                [program, *language.probe],
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=PROBE_SECONDS,
            )
            if said := re.match(r"(\d+\.\d+\.\d+)\S* (/.+)", os.fsdecode(done.stdout)):
                found.setdefault(_version(said[1]), Path(said[2]).resolve())
    return found
