"""Keeping an execution true to its pull request, which people may change at any time."""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime

from django.db import IntegrityError
from django.utils import timezone

from darwin_site.access.actors import Actor, System
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from mutations.delivery import descriptions
from mutations.delivery.forges.base import (
    TRAILER,
    Forge,
    Proposal,
    PullRequest,
    Requirement,
    TryLater,
)
from mutations.delivery.forges.factory import forge_of
from mutations.delivery.models import Execution, MergeRequest, Round
from mutations.delivery.services import publication, rounds, verification
from mutations.delivery.states import WORKING, State
from mutations.targets.repository import Repository, as_refusal

MAX_COMMITS = 500


_WEB = ("https://", "http://")


def reconcile(
    execution: Execution, forge: Forge, proposal: Proposal, *, now: datetime
) -> PullRequest | None:
    """Act on a merge, a close or a new head. Return the pull request if there was none."""
    pull = forge.pull_request(proposal)
    if pull.state == "merged" and pull.into == proposal.into:
        _record_merge(execution, forge, pull, now=now)
    elif pull.state != "open":
        _record_close(execution, pull)
    elif execution.state in WORKING or not (head := _new_head(forge, proposal, pull)):
        return pull
    else:
        _review_afresh(execution, forge, proposal, head)
    return None


def read_requirements(execution: Execution, forge: Forge, proposal: Proposal) -> list[Requirement]:
    missing = [
        requirement if requirement.url.startswith(_WEB) else replace(requirement, url="")
        for requirement in forge.requirements(proposal)
    ]
    execution.current_round.amend(requirements=[asdict(requirement) for requirement in missing])
    return missing


def closing_key(execution: Execution) -> str:
    return f"closing:{execution.public_id}"


def queue_close(actor: Actor, execution: Execution) -> None:
    from mutations.delivery import tasks

    tasks.close_pull_request.enqueue(
        actor,
        on=execution.target,
        key=closing_key(execution),
        title="Closing the pull request",
        execution_id=execution.public_id,
    )


def close(execution: Execution) -> None:
    proposal, forge = execution.proposal(), forge_of(execution.target)
    if proposal is None:
        return
    forge.close(proposal, descriptions.closing_comment(execution))
    pull = forge.pull_request(proposal)
    if pull.state == "merged" and pull.into == proposal.into:  # it was too late
        _record_merge(execution, forge, pull, now=timezone.now())


def _new_head(forge: Forge, proposal: Proposal, pull: PullRequest) -> str | None:
    if pull.head == proposal.head:
        return None
    # A pull request can lag behind its branch, so git has the last word.
    head = forge.head(proposal.branch)
    return head if head != proposal.head else None


def _review_afresh(execution: Execution, forge: Forge, proposal: Proposal, head: str) -> None:
    repository = execution.target.open_repository()
    is_added_to = repository.find(proposal.head) and repository.is_ancestor(proposal.head, head)
    reason = (
        f"Somebody {'committed' if is_added_to else 'force-pushed'} to the review branch, "
        f"moving it from {proposal.head[:12]} to {head[:12]}, so it is reviewed afresh."
    )
    base = forge.head(proposal.into)
    rounds.recheck(System.DARWIN, execution, head=head, base=base, reason=reason)


def _record_close(execution: Execution, pull: PullRequest) -> None:
    from mutations import lifecycle

    by = f" by {pull.ended_by}" if pull.ended_by else ""
    if pull.state == "merged":
        what = f"The pull request was merged{by} into {pull.into}, not into {execution.into}."
    elif pull.number:
        what = f"The pull request was closed on the forge{by}."
    else:
        what = "The review branch was deleted."
    with audit.atomic():
        if execution.move(
            State.REJECTED, problem_code="closed_on_forge", problem=what, released_by=None
        ):
            rounds.stop_work(execution)
            lifecycle.after_rejection(execution)
            audit.record(System.DARWIN, "execution.closed_on_forge", execution)


def _record_merge(execution: Execution, forge: Forge, pull: PullRequest, *, now: datetime) -> None:
    """Record a merge as it really happened, whoever made it."""
    forge.fetch()
    repository, commit = execution.target.open_repository(), pull.merge_commit
    if not (commit and repository.find(commit)):
        raise TryLater("merge_not_visible", "The forge does not show its merge commit yet.", 0)
    checked = execution.rounds.filter(head_sha=pull.head).exclude(opened_at=None).first()
    has_trailer = _has_trailer(repository, commit, execution)
    onto = _merged_onto(repository, commit, pull.head, execution.working_base)
    caveat = _merge_caveat(execution, checked, pull, onto)
    try:
        with audit.atomic():
            execution.lock()
            if execution.merged_sha:
                return
            is_ours = has_trailer or execution.merge_request == MergeRequest.QUEUED
            execution.move(
                State.DEPLOYMENT_VERIFYING,
                merged_sha=commit,
                merged_onto=onto,
                merged_at=now,
                merged_by=pull.ended_by[:200],
                merged_on_forge=not is_ours,
                merge_caveat=caveat,
                merge_request="",
                released_by=execution.released_by if is_ours else None,
                dropped_by=None,
            )
            rounds.stop_work(execution)
            verification.queue(execution.released_by or System.DARWIN, execution)
            action = "execution.merged" if is_ours else "execution.merged_on_forge"
            audit.record(System.DARWIN, action, execution, commit=commit, as_checked=not caveat)
    except IntegrityError:  # it was dropped, and its manifest has another execution by now
        with audit.atomic():
            execution.amend(problem=f"It was merged on the forge all the same, as {commit[:12]}.")
            audit.record(System.DARWIN, "execution.merged_on_forge", execution, commit=commit)
    if is_ours:
        with suppress(Refusal):  # only tidying: the round keeps the patch
            forge.delete_branch(execution.branch, pull.head)


def _merge_caveat(execution: Execution, checked: Round | None, pull: PullRequest, onto: str) -> str:
    if checked is None:
        caveat = f"The head that was merged, {pull.head[:12]}, was not one that Darwin reviewed."
    elif onto != checked.base_sha:
        caveat = (
            f"It was validated on {checked.base_sha[:12]}, but {execution.into} had moved to "
            f"{onto[:12]} when it merged. Darwin has not validated the two together."
        )
        if execution.merge_request == MergeRequest.QUEUED:
            caveat += " The forge's merge queue ran whatever checks the branch requires."
    else:
        return ""
    try:
        publication.inspect_merge(execution, onto, pull.merge_commit)
    except Refusal as refusal:
        return f"{caveat} {refusal.message}"
    return caveat


@as_refusal()
def _has_trailer(repository: Repository, commit: str, execution: Execution) -> bool:
    lines = repository.git.text("cat-file", "commit", commit).splitlines()
    return f"{TRAILER}: {execution.public_id}" in lines


@as_refusal()
def _merged_onto(repository: Repository, commit: str, head: str, base: str) -> str:
    """The default branch just before the merge, which a rebase spreads over several commits."""
    if commit == head and repository.is_ancestor(base, commit):
        return base
    if repository.find(head):
        originals = _authorship(repository, f"{base}..{head}")
        # Counted, because a bot's commits can agree in author, second and subject.
        unmatched = Counter(originals.values())
        for sha, authorship in _authorship(repository, "--first-parent", commit).items():
            if sha != commit and (sha in originals or not unmatched[authorship]):
                return sha
            if not unmatched[authorship]:
                break
            unmatched[authorship] -= 1
    return repository.resolve(f"{commit}^")


def _authorship(repository: Repository, *span: str) -> dict[str, str]:
    """What a rebase keeps of each commit, newest first."""
    options = (f"--max-count={MAX_COMMITS}", "--format=%H %at %ae %s")
    lines = repository.git.text("rev-list", *options, *span, "--").split("\n")[1::2]
    return dict(line.split(" ", 1) for line in lines)
