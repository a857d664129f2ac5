"""The terms of a job: a manifest, checked against its hash and the repository's own contract."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, Self

from .failure import Failure
from .git import Git
from .paths import CONTRACT_FILE, PathRules
from .policy import Policy


@dataclass(frozen=True)
class Rules:
    """What a manifest and a contract both state."""

    target_id: str
    default_branch: str
    policy: Policy
    setup_commands: list[str]
    validation_commands: list[str]

    @classmethod
    def read(cls, document: dict[str, Any], identity: dict[str, Any], allowed: list[str]) -> Self:
        limits = document["limits"]
        paths = PathRules(allowed, document.get("protectedPaths", []))
        return cls(
            identity["targetId"],
            identity["defaultBranch"],
            Policy(paths, limits["maximumChangedFiles"], limits["maximumChangedLines"]),
            document.get("setupCommands", []),
            document["validationCommands"],
        )


@dataclass(frozen=True)
class Terms:
    base: str
    brief: str
    manifest: Rules
    contract: Rules


def verify(repository: Git, text: str, expected_hash: str, onto: str | None) -> Terms:
    """`onto` replaces the manifest's base, for a change that meets a branch which has moved."""
    if hashlib.sha256(text.encode()).hexdigest() != expected_hash:
        raise Failure("manifest_hash_mismatch", "The manifest is not the one that was approved.")
    try:
        document = json.loads(text)
        manifest = Rules.read(document, document["repository"], document["allowedPaths"])
        approved_base, brief = document["baseSha"], document["brief"]
    except (ValueError, KeyError, TypeError) as error:
        raise Failure("invalid_manifest", f"The manifest cannot be read: {error!r}") from None

    base = exact_commit(repository, onto or approved_base)
    contract = _contract_at(repository, base)
    if contract.target_id != manifest.target_id:
        raise Failure(
            "wrong_repository",
            f"The manifest is for {manifest.target_id}; this repository is {contract.target_id}.",
        )
    tip = repository.find_commit(f"refs/heads/{manifest.default_branch}")
    if not (tip and repository.is_ancestor(base, tip)):
        raise Failure("wrong_base", f"{base[:12]} is not on the branch {manifest.default_branch}.")
    if base == approved_base and (
        manifest.setup_commands != contract.setup_commands
        or manifest.validation_commands != contract.validation_commands
    ):
        raise Failure("invalid_manifest", "The manifest's commands are not those of its base.")
    return Terms(base, brief, manifest, contract)


def exact_commit(repository: Git, sha: str) -> str:
    if repository.find_commit(sha) != sha:
        raise Failure("unknown_commit", f"The repository has no commit whose SHA is {sha[:80]!r}.")
    return sha


def _contract_at(repository: Git, sha: str) -> Rules:
    try:
        document = json.loads(repository.run("cat-file", "blob", f"{sha}:{CONTRACT_FILE}"))
        return Rules.read(document, document, document["mutablePaths"])
    except (Failure, ValueError, KeyError, TypeError) as error:
        raise Failure(
            "invalid_contract", f"{CONTRACT_FILE} cannot be read at {sha[:12]}: {error!r}"
        ) from None
