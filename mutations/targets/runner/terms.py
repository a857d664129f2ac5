"""The terms of a job: a manifest, checked against its hash and the repository's own contract."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from .changes import Change
from .failure import Failure
from .git import Git
from .paths import CONTRACT_FILE, PathRules, within
from .policy import Policy, refuse_lookalikes
from .signing import sha256
from .store import Store

MANIFEST_FORMAT = 1


@dataclass(frozen=True)
class Rules:
    """What a manifest and a contract both state."""

    target_id: str
    default_branch: str
    policy: Policy
    setup_commands: list[str]
    validation_commands: list[str]

    @classmethod
    def read(
        cls,
        document: dict[str, Any],
        identity: dict[str, Any],
        allowed: list[str],
        folder: str = "",
    ) -> Self:
        limits = document["limits"]
        paths = PathRules(
            [within(folder, pattern) for pattern in allowed],
            [within(folder, pattern) for pattern in document.get("protectedPaths", [])],
        )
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
    folder: str
    brief: str
    manifest: Rules
    contract: Rules


def verify(repository: Git, text: str, expected_hash: str, onto: str | None) -> Terms:
    """`onto` replaces the manifest's base, for a change that meets a branch which has moved."""
    if sha256(text.encode()) != expected_hash:
        raise Failure("manifest_hash_mismatch", "The manifest is not the one that was approved.")
    try:
        document = _of_a_known_format(json.loads(text))
        manifest = Rules.read(document, document["repository"], document["allowedPaths"])
        approved_base, brief = document["baseSha"], document["brief"]
        folder = document["repository"].get("folder", "")
    except (ValueError, KeyError, TypeError) as error:
        raise Failure("invalid_manifest", f"The manifest cannot be read: {error!r}") from None

    base = exact_commit(repository, onto or approved_base)
    contract = _contract_at(repository, base, folder)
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
    return Terms(base, folder, brief, manifest, contract)


def enforce(
    terms: Terms, store: Store, tree: str, changes: Sequence[Change], *, rollback: bool
) -> None:
    """Refuse `changes`, which turn the base into `tree`, unless the terms allow them."""
    # The manifest may be narrower than the contract, and a newer contract than the manifest.
    policies = (terms.manifest.policy, terms.contract.policy)
    for policy in policies:
        policy.enforce_on_rollback(changes)
    if not rollback:
        for policy in policies:
            policy.enforce(changes)
        refuse_lookalikes(changes, store.git.records("ls-tree", "-rtz", "--name-only", tree))


def exact_commit(repository: Git, sha: str) -> str:
    if repository.find_commit(sha) != sha:
        raise Failure("unknown_commit", f"The repository has no commit whose SHA is {sha[:80]!r}.")
    return sha


def _of_a_known_format(document: dict[str, Any]) -> dict[str, Any]:
    """A repository keeps its copy of the runner for years. It must not skip a newer rule."""
    if document["formatVersion"] != MANIFEST_FORMAT:
        raise Failure(
            "runner_outdated",
            "This runner does not know the manifest's format. Run `darwin init`, and commit.",
        )
    return document


def _contract_at(repository: Git, sha: str, folder: str) -> Rules:
    path = within(folder, CONTRACT_FILE)
    try:
        document = json.loads(repository.run("cat-file", "blob", f"{sha}:{path}"))
        return Rules.read(document, document, document["mutablePaths"], folder)
    except (Failure, ValueError, KeyError, TypeError) as error:
        raise Failure(
            "invalid_contract", f"{path} cannot be read at {sha[:12]}: {error!r}"
        ) from None
