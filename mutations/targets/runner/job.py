"""One job: verify the terms, obtain a change, enforce the policy, validate."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from . import codex
from .changes import Change, list_changes, make_patch
from .failure import Failure
from .git import Git
from .output import MASK, SHORTEST_SECRET
from .revision import brief_with
from .room import Check, Room
from .store import Store, scratch_folder
from .terms import Terms, enforce, exact_commit, verify

COMMAND_SECONDS = 600
IMPLEMENTER_SECONDS = 1_800
MAX_LISTED_CHANGES = 1_000
CREDENTIAL = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)

Implementer = Callable[[Room, Mapping[str, str], float], Check]


@dataclass
class Result:
    ok: bool = False
    code: str = ""
    message: str = ""
    base_sha: str = ""
    patch: str = ""
    files: list[Change] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    report: str = ""
    sandboxed: bool = False


class Job:
    def __init__(
        self,
        request: dict[str, Any],
        tell: Callable[[dict[str, Any]], None],
        interrupted: Callable[[], bool],
    ) -> None:
        self.request = request
        self.source: dict[str, Any] = request["implementer"]
        self.revision: dict[str, Any] = request.get("revision") or {}
        self.variables: dict[str, str] = request.get("implementerVariables", {})
        self.repository = Git(Path(request["repository"]).resolve(), personal=True)
        self.tell = tell
        self.interrupted = interrupted
        self.result = Result()

    def run(self) -> bool:
        try:
            text, digest = self.request["manifest"], self.request["manifestHash"]
            terms = verify(self.repository, text, digest, self.source.get("onto"))
            self.result.base_sha = terms.base
            with scratch_folder(self.request.get("folder")) as scratch:
                store = Store(self.repository.folder, scratch)
                self.tell({"stage": "implementing"})
                tree = self._obtain(terms, store, scratch / "implement")
                self._enforce(terms, store, tree)
                if self.request.get("validate", True):  # on Actions, another machine does it
                    self.tell({"stage": "validating"})
                    self._validate(terms, store, tree, scratch / "validate")
            self.result.ok = True
        except Failure as failure:
            self.result.code, self.result.message = failure.code, failure.message
        self._report()
        return self.result.ok

    def _obtain(self, terms: Terms, store: Store, folder: Path) -> str:
        match self.source:
            case {"command": str(command)}:
                return self._implement(partial(_run_command, command), terms, store, folder)
            case {"agent": "codex"}:
                codex.require(self.variables)
                return self._implement(codex.implement, terms, store, folder)
            case {"patch": str(patch)}:
                return store.apply(patch, terms.base)
            case {"head": str(head)}:
                return store.merge(exact_commit(self.repository, head), terms.base)
            case {"commit": str(commit)}:
                since = self.source.get("since", "")
                if not self.repository.is_ancestor(
                    exact_commit(self.repository, commit), terms.base
                ):
                    raise Failure("not_released", f"{terms.base[:12]} lacks {commit[:12]}.")
                return store.revert(
                    commit, terms.base, since and exact_commit(self.repository, since)
                )
        raise Failure("invalid_request", "Give a command, a patch, a head or a commit to revert.")

    def _implement(self, implement: Implementer, terms: Terms, store: Store, folder: Path) -> str:
        room = self._room(folder, store, terms.base, terms)
        self._set_up(room, terms)
        self.result.checks.clear()  # validation sets up again, and that is the record that counts
        prepared = store.record(room.checkout, since=terms.base)

        applied = self._resume(room, store, prepared)
        room.brief.write_bytes(brief_with(terms.brief, self.revision, applied=applied).encode())
        seconds = self.request.get("implementerSeconds", IMPLEMENTER_SECONDS)
        work = implement(room, {**self.variables, "DARWIN_BRIEF": str(room.brief)}, seconds)
        self.result.report = work.output
        self._report()

        tree = store.record(room.checkout, since=prepared)
        if prepared != store.tree(terms.base):  # what set-up wrote is not the implementer's work
            tree = store.apply(make_patch(store, prepared, tree), terms.base)
        if not work.passed:
            self._keep(store, terms.base, tree)
            code = "implementer_timeout" if work.exit_code is None else "implementer_failed"
            raise Failure(code, f"The implementer did not finish: {work.verdict}")
        return tree

    def _resume(self, room: Room, store: Store, prepared: str) -> bool:
        """Put the previous round's edits in place: after set-up, since they may be refused ones."""
        try:
            previous = store.apply(self.revision.get("patch", ""), prepared)
        except Failure:
            return False
        if previous != prepared:
            store.update(room.checkout, prepared, previous)
        return previous != prepared

    def _enforce(self, terms: Terms, store: Store, tree: str) -> None:
        changes = self._keep(store, terms.base, tree)
        rollback = "commit" in self.source or bool(self.source.get("rollback"))
        enforce(terms, store, tree, changes, rollback=rollback)

    def _keep(self, store: Store, base: str, tree: str) -> list[Change]:
        """Record the change before judging it, so that a refused one can still be read."""
        changes = list_changes(store, base, tree)
        self.result.files = changes[:MAX_LISTED_CHANGES]
        self.result.patch = make_patch(store, base, tree)
        self._refuse_credentials()
        self._report()
        return changes

    def _refuse_credentials(self) -> None:
        added = "\n".join(line for line in self.result.patch.split("\n") if line.startswith("+"))
        leaked = [
            (name, value)
            for group in ("implementerVariables", "validationVariables")
            for name, value in self.request.get(group, {}).items()
            if CREDENTIAL.search(name) and len(value) >= SHORTEST_SECRET and value in added
        ]
        for _, value in leaked:
            self.result.patch = self.result.patch.replace(value, MASK)
        if leaked:
            raise Failure("secret_in_patch", f"The change holds the value of {leaked[0][0]}.")

    def _validate(self, terms: Terms, store: Store, tree: str, folder: Path) -> None:
        room = self._room(folder, store, store.commit(tree, terms.base, "Proposed change"), terms)
        self._set_up(room, terms)
        checks = [self._check(room, command) for command in terms.contract.validation_commands]
        if failed := [check.verdict for check in checks if not check.passed]:
            raise Failure("validation_failed", f"Validation failed: {' '.join(failed)}")

    def _room(self, folder: Path, store: Store, commit: str, terms: Terms) -> Room:
        room = Room(folder, store, commit, terms.folder, self.request, self.interrupted)
        self.result.sandboxed = room.sandboxed
        return room

    def _set_up(self, room: Room, terms: Terms) -> None:
        for command in terms.contract.setup_commands:
            if not (check := self._check(room, command)).passed:
                raise Failure("setup_failed", f"Set-up failed: {check.verdict}")

    def _check(self, room: Room, command: str) -> Check:
        seconds = self.request.get("commandSeconds", COMMAND_SECONDS)
        check = room.run(command, self.request.get("validationVariables", {}), seconds)
        self.result.checks.append(check)
        self._report()
        if self.interrupted():
            raise Failure("interrupted", "The runner was told to stop.")
        return check

    def _report(self) -> None:
        """Sent after every step, so that a runner that is killed loses nothing it had made."""
        self.tell({"result": asdict(self.result, dict_factory=_camel_cased)})


def _run_command(command: str, room: Room, variables: Mapping[str, str], seconds: float) -> Check:
    return room.run(command, variables, seconds, stdin=room.brief)


def _camel_cased(members: list[tuple[str, Any]]) -> dict[str, Any]:
    return {re.sub("_(.)", lambda found: found[1].upper(), key): value for key, value in members}
