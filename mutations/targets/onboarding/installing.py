"""Putting Darwin's files in a repository, and keeping them up to date without losing an edit.

A record holds the hash of each file as Darwin wrote it. One that still matches may be replaced.
"""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from darwin_site.errors import Refusal
from mutations.targets import runner
from mutations.targets.onboarding.workflows import workflows
from mutations.targets.runner.signing import sha256

RUNNER = ".darwin/runner"
RECORD = ".darwin/installed.json"

Outcome = Literal["added", "updated", "up to date", "kept"]


class Record(BaseModel):
    tools: list[str] = []
    files: dict[str, str] = {}


def runner_files() -> dict[str, str]:
    modules = sorted(Path(runner.__file__).parent.glob("*.py"))
    files = {f"{RUNNER}/{module.name}": module.read_text() for module in modules}
    return {**files, f"{RUNNER}/.ignore": "# Keeps ruff and ripgrep out of the runner.\n*\n"}


def fingerprint(content: bytes) -> str:
    return sha256(content.replace(b"\r\n", b"\n"))


def install(top: Path, tools: Collection[str]) -> dict[str, Outcome]:
    """What became of the runner and of each workflow."""
    record = _read_record(top)
    record.tools = sorted({*record.tools, *tools})  # a monorepo's applications share the workflows
    # The runner's modules belong together, so one edit keeps them all as they are.
    parts = {RUNNER: runner_files()} | {
        path: {path: text} for path, text in workflows(record.tools).items()
    }
    for path in (RECORD, *(path for files in parts.values() for path in files)):
        require_no_link(top, path)
    outcomes = {part: _install(top, part, files, record) for part, files in parts.items()}
    write(top, RECORD, json.dumps(record.model_dump(), indent=2, sort_keys=True) + "\n")
    return outcomes


def _install(top: Path, part: str, files: Mapping[str, str], record: Record) -> Outcome:
    wanted = {path: fingerprint(text.encode()) for path, text in files.items()}
    # Names come from the folder, since the record is only as trustworthy as the repository.
    listed = (f"{part}/{file.name}" for file in (top / part).glob("*.py"))
    retired = [path for path in listed if path in record.files and path not in files]
    present = {
        path: fingerprint((top / path).read_bytes())
        for path in (*files, *retired)
        if (top / path).exists()
    }
    if any(found not in (record.files.get(p), wanted.get(p)) for p, found in present.items()):
        return "kept"
    for path in retired:
        (top / path).unlink()
        del record.files[path]
    for path, text in files.items():
        if present.get(path) != wanted[path]:
            write(top, path, text)
    record.files |= wanted
    if present == wanted:
        return "up to date"
    return "updated" if present else "added"


def _read_record(top: Path) -> Record:
    try:
        return Record.model_validate_json((top / RECORD).read_bytes())
    except (FileNotFoundError, ValidationError):
        return Record()  # then whatever differs counts as a person's edit


def require_no_link(top: Path, path: str) -> None:
    if (top / path).resolve() != top / path:
        raise Refusal("link_in_the_way", f"{path} is, or lies in, a symbolic link. Remove that.")


def write(top: Path, path: str, text: str) -> None:
    file, content = top / path, text.encode()
    if not (file.is_file() and file.read_bytes() == content):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
