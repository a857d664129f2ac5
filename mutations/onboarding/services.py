"""Preparing a repository: its contract and, for GitHub Actions, a runner and workflows.

Darwin's files are kept up to date, but one that a person has edited is never replaced.
"""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from darwin_site.errors import Refusal
from mutations import runner
from mutations.onboarding.draft import draft_contract
from mutations.onboarding.project import Project
from mutations.onboarding.protection import Coverage, ProtectedArea, Protection, find_sensitive
from mutations.onboarding.stacks import stack_of
from mutations.onboarding.workflows import workflows
from mutations.runner.policy import ALWAYS_PROTECTED, CONTRACT_FILE, within
from mutations.runner.signing import sha256
from mutations.targets.rules.contract import MAX_CONTRACT_BYTES, TargetContract, parse_contract
from mutations.targets.rules.remotes import is_remote, parse_remote

RUNNER = ".darwin/runner"
RECORD = ".darwin/installed.json"

FileStatus = Literal["added", "updated", "up to date", "kept"]


MAKES_A_DATABASE = re.compile(r"migrat|alembic|drizzle|seed|\bdb\b|database", re.IGNORECASE)


@dataclass(frozen=True)
class Preparation:
    project: Project
    framework: str
    contract: TargetContract
    files: dict[str, FileStatus]
    protection: Protection

    @cached_property
    def coverage(self) -> dict[ProtectedArea, Coverage]:
        """By the contract as it stands, which may be older than the code or written by hand."""
        return {
            kind: self.protection.cover(kind, self.contract.path_rules) for kind in ProtectedArea
        }

    @property
    def other_patterns(self) -> list[str]:
        """What is protected beside the kinds."""
        told = {pattern for cover in self.coverage.values() for pattern in cover.protected}
        return [
            one for one in (*self.contract.protected_paths, *ALWAYS_PROTECTED) if one not in told
        ]

    @property
    def repository(self) -> str:
        """Its address on a forge, or else its path. One that holds a credential is never shown."""
        with suppress(Refusal):
            if is_remote(self.project.origin):
                return parse_remote(self.project.origin).url
        return str(self.project.top)

    @property
    def lacks_a_database(self) -> bool:
        preview, setup = self.contract.preview, self.contract.setup_commands
        if not preview or ProtectedArea.MIGRATIONS not in self.protection.kinds:
            return False
        return not any(map(MAKES_A_DATABASE.search, [*setup, preview.command]))

    @property
    def warnings(self) -> list[str]:
        """What a person should settle in the contract before relying on it."""
        contract = self.contract
        exposed = ", ".join(kind for kind, cover in self.coverage.items() if cover.open)
        wide = ", ".join(one for one in self.protection.widened if one in contract.protected_paths)
        parts = self.project.matching("*/package.json", "*/pyproject.toml", "*/manage.py")
        folders = ", ".join(dict.fromkeys(path.partition("/")[0] for path in parts))
        checks = {
            f"If the application is in one of {folders}, run this on that folder instead.": (
                self.framework or not folders
            ),
            f"A change may touch {exposed}. Add the open paths to protectedPaths.": not exposed,
            f"Exact paths would be too many, so these lock ordinary files too: {wide}.": not wide,
            "mutablePaths covers no file. List the application's source folders.": any(
                map(contract.path_rules.allows, self.project.files)
            ),
            "validationCommands is empty, so nothing would test a change.": (
                contract.validation_commands
            ),
            "purpose is empty. Tell the model what the application is for.": contract.purpose,
            "There is no preview command. A review then shows only your host's own preview.": (
                contract.preview
            ),
            "The preview makes no database. Unless the application does that as it starts, "
            "create a throwaway one in its command.": not self.lacks_a_database,
        }
        return [warning for warning, settled in checks.items() if not settled]


def prepare_repository(path: Path, *, actions: bool | None = None) -> Preparation:
    """A contract that is already there is checked, and never rewritten."""
    try:
        project = Project.at(path)
        stack = stack_of(project)
        contract_path = within(project.folder, CONTRACT_FILE)
        _require_no_link(project.top, contract_path)
        exists = project.has(CONTRACT_FILE)
        protection = Protection(find_sensitive(project.files, project.text), project.files)
        draft = "" if exists else draft_contract(project, stack, protection)
        contract = parse_contract(draft or _read_contract(project.top / contract_path))
        wanted = _may_use_actions(project) if actions is None else actions
        files = _install(project.top, stack.tools) if wanted else {}
        if draft:
            _write(project.top, contract_path, draft)
    except OSError as error:
        raise Refusal("unwritable_file", f"{error.filename}: {error.strerror}.") from error
    status: FileStatus = "up to date" if exists else "added"
    return Preparation(
        project, stack.framework, contract, {contract_path: status, **files}, protection
    )


def _may_use_actions(project: Project) -> bool:
    """One that already has the runner has asked for it, and keeps it up to date."""
    if any((project.top / path).exists() for path in (RECORD, RUNNER)):
        return True
    # Without any credential, which would have the address refused.
    origin = re.sub(r"(?<=//)[^/]*@", "", project.origin)
    with suppress(Refusal):
        return is_remote(origin) and parse_remote(origin).kind == "github"
    return False


def _read_contract(file: Path) -> bytes:
    if (size := file.stat().st_size) > MAX_CONTRACT_BYTES:
        message = f"{CONTRACT_FILE} has {size:,} bytes; the limit is {MAX_CONTRACT_BYTES:,}."
        raise Refusal("file_too_large", message)
    return file.read_bytes()


class InstalledFiles(BaseModel):
    """The hash of each file as Darwin wrote it. One that still matches may be replaced."""

    tools: list[str] = []
    files: dict[str, str] = {}


def runner_files() -> dict[str, str]:
    modules = sorted(Path(runner.__file__).parent.glob("*.py"))
    files = {f"{RUNNER}/{module.name}": module.read_text() for module in modules}
    return {**files, f"{RUNNER}/.ignore": "# Keeps ruff and ripgrep out of the runner.\n*\n"}


def _fingerprint(content: bytes) -> str:
    return sha256(content.replace(b"\r\n", b"\n"))


def _install(top: Path, tools: Collection[str]) -> dict[str, FileStatus]:
    """Write or update the runner and the workflows, and say what became of each."""
    record = _read_record(top)
    record.tools = sorted({*record.tools, *tools})  # a monorepo's applications share the workflows
    # The runner's modules belong together, so one edit keeps them all as they are.
    parts = {RUNNER: runner_files()} | {
        path: {path: text} for path, text in workflows(record.tools).items()
    }
    for path in (RECORD, *(path for files in parts.values() for path in files)):
        _require_no_link(top, path)
    statuses = {part: _install_part(top, part, files, record) for part, files in parts.items()}
    _write(top, RECORD, json.dumps(record.model_dump(), indent=2, sort_keys=True) + "\n")
    return statuses


def _install_part(
    top: Path, part: str, files: Mapping[str, str], record: InstalledFiles
) -> FileStatus:
    wanted = {path: _fingerprint(text.encode()) for path, text in files.items()}
    # Names come from the folder, since the record is only as trustworthy as the repository.
    listed = (f"{part}/{file.name}" for file in (top / part).glob("*.py"))
    retired = [path for path in listed if path in record.files and path not in files]
    present = {
        path: _fingerprint((top / path).read_bytes())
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
            _write(top, path, text)
    record.files |= wanted
    if present == wanted:
        return "up to date"
    return "updated" if present else "added"


def _read_record(top: Path) -> InstalledFiles:
    try:
        return InstalledFiles.model_validate_json((top / RECORD).read_bytes())
    except (FileNotFoundError, ValidationError):
        return InstalledFiles()  # then whatever differs counts as a person's edit


def _require_no_link(top: Path, path: str) -> None:
    if (top / path).resolve() != top / path:
        raise Refusal("link_in_the_way", f"{path} is, or lies in, a symbolic link. Remove that.")


def _write(top: Path, path: str, text: str) -> None:
    file, content = top / path, text.encode()
    if not (file.is_file() and file.read_bytes() == content):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
