"""`darwin.target.json`: what a repository lets Darwin change, and how a change is checked."""

import codecs
import operator
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PrivateAttr, ValidationError
from pydantic.alias_generators import to_camel

from darwin_site.errors import Refusal, first_problem
from darwin_site.lib.files import strict_json
from mutations.runner.languages import is_requirement
from mutations.runner.policy import CONTRACT_FILE, PathRules, within

MAX_CONTRACT_BYTES = 100_000
NOT_IN_A_BRANCH = re.compile(r"[\s~^:?*\[\\]|\.\.|@\{|//|^[-./]|[./]$")


def _inside_the_repository(pattern: str) -> str:
    names = pattern.removesuffix("/").split("/")
    if {"", ".", ".."} & set(names) or "\\" in pattern:
        raise ValueError("give a path from the target file's own folder, such as src/**")
    # Patterns in another tool's dialect would match nothing, and so protect nothing.
    if pattern.startswith("!") or re.search(r"\{.*,.*\}", pattern):
        raise ValueError("the only wildcards are *, ? and **; list each path by itself")
    if any("**" in name and name != "**" for name in names):
        raise ValueError("** stands alone between slashes, as in src/**/*.js")
    return pattern


def _branch_name(name: str) -> str:
    if NOT_IN_A_BRANCH.search(name):
        raise ValueError("give the name of a git branch")
    return name


def _requirement(text: str) -> str:
    if not is_requirement(text):
        raise ValueError("give a version or a range, such as 3.12, >=3.10,<3.13 or ^20 || ^22")
    return text


Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f]*$", min_length=1, max_length=200)]
Prose = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=2_000)]
Command = Annotated[Prose, Field(min_length=1)]
Lines = Annotated[list[Line], Field(max_length=200)]
Patterns = Annotated[
    list[Annotated[Line, AfterValidator(_inside_the_repository)]], Field(max_length=200)
]
Commands = Annotated[list[Command], Field(max_length=20)]


class _Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
    )


class ApplicationProfile(_Section):
    """What the model is told about the application. Further keys are passed on as they are."""

    model_config = ConfigDict(extra="allow")

    routes: Lines = []
    mutable_areas: Lines = []
    protected_areas: Lines = []


class Limits(_Section):
    maximum_changed_files: Annotated[int, Field(ge=1, le=1_000, strict=True)]
    maximum_changed_lines: Annotated[int, Field(ge=1, le=100_000, strict=True)]


class PreviewSettings(_Section):
    command: Command


class DatabaseSettings(_Section):
    engine: Literal["postgresql"]
    variable: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=80)] = (
        "DATABASE_URL"
    )


Languages = dict[
    Literal["python", "node", "ruby", "php"], Annotated[Line, AfterValidator(_requirement)]
]


class TargetContract(_Section):
    schema_version: Literal[1]
    target_id: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=80)]
    name: Line
    purpose: Prose
    default_branch: Annotated[Line, AfterValidator(_branch_name)]
    application: ApplicationProfile = ApplicationProfile()
    mutable_paths: Annotated[Patterns, Field(min_length=1)]
    protected_paths: Patterns = []
    context_paths: Patterns = []
    # Left out when empty, so that a contract without them keeps its hash.
    languages: Languages = Field({}, exclude_if=operator.not_)
    database: DatabaseSettings | None = Field(None, exclude_if=operator.not_)
    setup_commands: Commands = []
    validation_commands: Commands
    preview: PreviewSettings | None = None
    limits: Limits
    _folder: str = PrivateAttr("")

    @property
    def folder(self) -> str:
        """Where the contract lies and its commands start: "" for the top of the repository."""
        return self._folder

    def found_in(self, folder: str) -> Self:
        """The same contract, with its paths given from the top of the repository."""
        lists = ("mutable_paths", "protected_paths", "context_paths")
        moved = self.model_copy(
            update={name: [within(folder, path) for path in getattr(self, name)] for name in lists}
        )
        moved._folder = folder
        return moved

    @property
    def workspace(self) -> dict[str, Any]:
        """What the runner needs to prepare a checkout."""
        parts = self.model_dump(include={"languages", "database", "setup_commands"})
        return {"folder": self.folder, **parts}

    @property
    def path_rules(self) -> PathRules:
        return PathRules(self.mutable_paths, self.protected_paths)


def parse_contract(text: str | bytes) -> TargetContract:
    if isinstance(text, bytes):
        text = text.removeprefix(codecs.BOM_UTF8)  # which some editors on Windows add
    try:
        contract = TargetContract.model_validate_json(text, by_name=False)
        strict_json.parse(text)
    except ValueError as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else str(error)
        if isinstance(error, strict_json.RepeatedKey):
            problem = f"{error.key[:80]!r} is given twice"
        raise Refusal("invalid_contract", f"{CONTRACT_FILE} is not valid. {problem}") from None
    return contract
