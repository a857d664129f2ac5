"""Putting a round on the execution's one branch and pull request, if it is within the policy.

Darwin inspects each change itself, since the runner may have run on another machine.
"""

from collections.abc import Sequence
from dataclasses import asdict

from mutations.delivery import descriptions
from mutations.delivery.forges.commits import store_for
from mutations.delivery.forges.factory import forge_of
from mutations.delivery.models import CHECKS_ONLY, Execution, Implementer, Round
from mutations.delivery.states import DROPPED
from mutations.runner.git import Change, list_changes, make_patch
from mutations.runner.job import MAX_LISTED_CHANGES
from mutations.runner.policy import JobSpec, enforce, verify
from mutations.targets.repository import as_refusal


def publish(round_: Round) -> None:
    """Nothing reaches the forge unless it is within the policy."""
    execution, forge = round_.execution, forge_of(round_.execution.target)
    _inspect_round(round_)
    if round_.head_sha:  # it was pushed by a colleague, or before a crash
        return
    earlier = execution.proposal()
    head = forge.publish(
        execution.branch,
        round_.base_sha,
        round_.patch,
        descriptions.commit_message(execution),
        after=earlier.head if earlier else "",
    )
    round_.amend(head_sha=head)


def open_pull_request(round_: Round) -> None:
    execution, forge = round_.execution, forge_of(round_.execution.target)
    if not execution.pull_request_number and (proposal := execution.proposal()):
        title, body = descriptions.title(execution), descriptions.pull_request_body(execution)
        pull = forge.open_pull_request(proposal, title, body)
        execution.amend(pull_request_number=pull.number, pull_request_url=pull.url)
    # Whoever cancelled it meanwhile saw no pull request to close.
    execution.refresh_from_db()
    if execution.state in DROPPED and (proposal := execution.proposal()):
        forge.close(proposal, descriptions.closing_comment(execution))


def _inspect_round(round_: Round) -> None:
    """Work out with git what the round would merge, show that, and hold it to the policy."""
    execution, base = round_.execution, round_.base_sha
    with store_for(execution.target.open_repository()) as store:
        if round_.implementer in (Implementer.BRANCH, *CHECKS_ONLY):
            tree = store.merge(round_.source_sha, base)
        else:
            tree = store.apply(round_.patch, base)
        changes = list_changes(store, base, tree)
        files = [asdict(change) for change in changes[:MAX_LISTED_CHANGES]]
        round_.amend(files=files, patch=make_patch(store, base, tree))
        is_inverse = bool(execution.reverts_id) and round_.implementer != Implementer.PATCH
        enforce(_spec(execution, base), store, tree, changes, rollback=is_inverse)


def inspect_merge(execution: Execution, onto: str, commit: str) -> None:
    """Refuse a merge that has happened, to learn which rule it broke."""
    with store_for(execution.target.open_repository()) as store:
        tree, rollback = store.tree(commit), bool(execution.reverts_id)
        changes = list_changes(store, onto, tree)
        enforce(_spec(execution, onto), store, tree, changes, rollback=rollback)


@as_refusal()
def inspect_listed_paths(execution: Execution, base: str, paths: Sequence[str]) -> None:
    """The forge's own list of a pull request's files must have no forbidden one either."""
    if not paths:
        return
    spec, changes = _spec(execution, base), [Change(path, "modified", 0, 0) for path in paths]
    for policy in (spec.manifest.policy, spec.contract.policy):
        if execution.reverts_id:
            policy.enforce_on_rollback(changes)
        else:
            policy.enforce(changes)


def _spec(execution: Execution, base: str) -> JobSpec:
    manifest = execution.manifest
    return verify(
        execution.target.open_repository().git, manifest.canonical, manifest.text_hash, base
    )
