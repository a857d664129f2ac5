"""The part of a target's source that a model is shown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from darwin_site.errors import Refusal
from darwin_site.hashing import digest
from mutations.targets.contract import Contract
from mutations.targets.git import Repository
from mutations.targets.runner.paths import matches

MAX_SNAPSHOT_BYTES = 120_000
MAX_FILES = 100
MAX_LISTED_FILES = 1_000
MAX_MENTIONS = 40
SHORTEST_MENTION = 3

SECRET_NAME = re.compile(
    r"""(^|/)(
        \.env(rc)?(\.(?!(example|sample|template)$)[^/]*)? | \.(netrc|npmrc|pypirc|pgpass|htpasswd)
        | id_(rsa|dsa|ecdsa|ed25519) | (credentials|secrets?)(\.(json|ya?ml|toml|ini))?
        | [^/]*\.(env|pem|key|p12|pfx|jks|keystore|tfstate|tfvars)
    )$""",
    re.IGNORECASE | re.VERBOSE,
)
SECRET_TEXT = re.compile(
    r"""-----BEGIN[A-Z ]{0,30}PRIVATE[ ]KEY
    | \b(AKIA|ASIA)[0-9A-Z]{16}\b
    | \b(gh[pousr]_|github_pat_|glpat-|xox[abpr]-|[sr]k_live_)[\w-]{20}
    | \bsk-(proj-|ant-|svcacct-)[\w-]{32} | \bsk-[A-Za-z0-9]{32}""",
    re.VERBOSE,
)

Reason = Literal["missing", "secret", "binary", "too_large"]


class SourceFile(NamedTuple):
    path: str
    text: str


class Omission(NamedTuple):
    path: str
    reason: Reason


class Snapshot(BaseModel):
    """`files` are in order of importance: the context first, then the mentions by rank."""

    model_config = ConfigDict(frozen=True)

    base_sha: str
    files: list[SourceFile]
    mutable_files: list[str]
    mutable_file_count: int
    omitted: list[Omission]
    source_hash: str


def take_snapshot(
    repository: Repository,
    sha: str,
    contract: Contract,
    *,
    mentions: Sequence[str] = (),
    limit: int = MAX_SNAPSHOT_BYTES,
) -> Snapshot:
    """Files are taken whole or not at all, and `omitted` says why not."""
    sha = repository.resolve(sha)
    sizes = repository.files(sha)
    rules = contract.path_rules
    mutable = [path for path in sorted(sizes) if rules.allows(path)]

    context: list[str] = []
    omitted = []
    for pattern in contract.context_paths:
        context += (found := sorted(path for path in sizes if matches(pattern, path)))
        if not found:
            omitted.append(Omission(pattern, "missing"))
    mentioned = _mentioned(repository, sha, mentions, among=mutable)

    files: list[SourceFile] = []
    for path in dict.fromkeys([*context, *mentioned]):
        fits = sizes[path] <= limit and len(files) < MAX_FILES
        outcome = _load(repository, sha, path) if fits else Omission(path, "too_large")
        if isinstance(outcome, SourceFile):
            files.append(outcome)
            limit -= sizes[path]
        elif outcome.reason == "secret" and path in context:
            raise Refusal(
                "secret_in_context",
                f"{path} looks like a secret, so no model may see it. Take it out of contextPaths.",
            )
        else:
            omitted.append(outcome)

    listed = mutable[:MAX_LISTED_FILES]
    return Snapshot(
        base_sha=sha,
        files=files,
        mutable_files=listed,
        mutable_file_count=len(mutable),
        omitted=omitted[:MAX_LISTED_FILES],
        source_hash=digest({"files": [list(file) for file in files], "mutableFiles": listed}),
    )


def _mentioned(
    repository: Repository, sha: str, mentions: Sequence[str], *, among: Iterable[str]
) -> Iterator[str]:
    candidates = set(among)
    for mention in mentions[:MAX_MENTIONS]:
        # Source code spells a route's parameters in its own way, so look for the fixed part.
        literal = max(re.split(r"/(?::\w+|\*)", mention), key=len)
        if len(literal) >= SHORTEST_MENTION and literal.isprintable():
            yield from sorted(candidates.intersection(repository.files_containing(sha, literal)))


def _load(repository: Repository, sha: str, path: str) -> SourceFile | Omission:
    if SECRET_NAME.search(path):
        return Omission(path, "secret")
    try:
        text = repository.read(sha, path).decode()
    except UnicodeDecodeError:
        return Omission(path, "binary")
    if "\0" in text:
        return Omission(path, "binary")
    return Omission(path, "secret") if SECRET_TEXT.search(text) else SourceFile(path, text)
