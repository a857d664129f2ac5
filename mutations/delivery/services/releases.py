"""Releasing: merge exactly the head that was reviewed, once."""

from datetime import datetime

from darwin_site.access.actors import Actor, System, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.jobs.models import Job
from mutations.delivery import descriptions
from mutations.delivery.forges.base import Forge, Proposal, Requirement
from mutations.delivery.forges.factory import forge_of
from mutations.delivery.models import Execution, Implementer, MergeRequest
from mutations.delivery.services import publication, pull_requests, rounds, verification
from mutations.delivery.states import IN_REVIEW, SHIPPING, WORKING, State

MAX_REVALIDATIONS = 3

_MOVED = ("head_moved", "base_moved", "unknown_branch")
_NOT_MERGED = ("merge_conflict", "merge_refused", "working_tree_busy")
_IN_QUEUE = "It is in the forge's merge queue."


def release(actor: Actor, execution: Execution, *, head: str) -> None:
    """`head` is the commit that the reviewer's page showed. A second press changes nothing."""
    require(actor, Role.REVIEWER, "release", on=execution.target)
    with audit.atomic():
        execution.lock()
        if reason := release_blocker(actor, execution):
            raise Refusal("release_blocked", reason)
        reviewed = execution.current_round
        if not head or head != reviewed.head_sha:
            raise Refusal(
                "head_moved", "The change is no longer the one that you reviewed. Review it again."
            )
        if execution.move(State.RELEASING, released_by=person(actor)):
            _queue(actor, execution)
            audit.record(actor, "execution.release_approved", execution, head=head)
        elif execution.state not in (*SHIPPING, State.RELEASED) and not _is_revalidating(execution):
            raise Refusal("not_in_review", "Only a change in review can be released.")


def release_blocker(actor: Actor, execution: Execution) -> str:
    from mutations import lifecycle

    target = execution.target
    if not (target.production_url or target.version_url):
        return "With no production address, the release could not be verified. Add it in Setup."
    if needs_somebody_else(actor, execution):
        return "You started this change, so somebody else must release it."
    blocker = lifecycle.release_blocker(execution) if execution.state in IN_REVIEW else None
    return blocker.reason if blocker else ""


def needs_somebody_else(actor: Actor, execution: Execution) -> bool:
    user = person(actor)
    if not (execution.target.needs_second_person and user):
        return False
    return execution.rounds.filter(started_by=user).exists()


def stop(actor: Actor, execution: Execution) -> None:
    """Take back a release that is still waiting, and return to the review."""
    require(actor, Role.REVIEWER, "stop a release", on=execution.target)
    with audit.atomic():
        execution.lock()
        if execution.state != State.RELEASING or execution.merge_request:
            raise Refusal("wrong_state", "Only a release that is waiting to merge can be stopped.")
        execution.move(State.PULL_REQUEST_OPEN, released_by=None)
        audit.record(actor, "execution.release_stopped", execution)


def resume(actor: Actor, execution: Execution) -> None:
    """Carry on with an approved release that timed out or was interrupted."""
    require(actor, Role.REVIEWER, "resume a release", on=execution.target)
    if execution.state not in SHIPPING:
        raise Refusal("not_releasing", "There is no release to resume.")
    with audit.atomic():
        if execution.state == State.RELEASING:
            _queue(actor, execution)
        else:
            verification.queue(actor, execution)
        audit.record(actor, "execution.release_resumed", execution)


def release_key(execution: Execution) -> str:
    """Names the job that merges or, once that is done, the one that verifies."""
    if execution.merged_sha:
        return verification.verification_key(execution)
    return f"merge:{execution.public_id}"


def _queue(actor: Actor, execution: Execution) -> None:
    from mutations.delivery import tasks

    tasks.merge.enqueue(
        actor,
        on=execution.target,
        key=release_key(execution),
        title=f"Releasing “{execution}”",
        execution_id=execution.public_id,
    )


def _is_revalidating(execution: Execution) -> bool:
    return execution.state in WORKING and execution.current_round.keeps_approval


def is_merge_pending(execution: Execution) -> bool:
    return execution.state == State.RELEASING or _is_revalidating(execution)


def try_to_merge(execution: Execution, *, now: datetime) -> str:
    """Take the next step, and say what is still awaited.

    Every attempt begins by reading the pull request, so it finds an earlier one's merge.
    """
    if execution.state != State.RELEASING or not (proposal := execution.proposal()):
        return ""
    forge = forge_of(execution.target)
    pull = pull_requests.reconcile(execution, forge, proposal, now=now)
    if pull is None:
        return ""
    if pull.queued:
        execution.amend(merge_request=MergeRequest.QUEUED)
        return _IN_QUEUE
    if execution.merge_request == MergeRequest.QUEUED:
        # It also leaves the queue by merging, which it may have done since it was read as open.
        if pull_requests.reconcile(execution, forge, proposal, now=now) is None:
            return ""
        return _back_to_review(execution, "left_queue", "It was taken out of the merge queue.")
    execution.amend(merge_request="")
    if pull.into != proposal.into:
        cause = f"The pull request now goes into {pull.into}. Point it at {proposal.into} again."
        return _back_to_review(execution, "wrong_base_branch", cause)
    return _merge_if_clear(execution, forge, proposal, now)


def _merge_if_clear(execution: Execution, forge: Forge, proposal: Proposal, now: datetime) -> str:
    from mutations import lifecycle

    missing = pull_requests.read_requirements(execution, forge, proposal)
    if blocker := lifecycle.release_blocker(execution):
        if blocker.is_passing:
            return blocker.reason
        return _back_to_review(execution, "release_blocked", blocker.reason)
    failed = [requirement for requirement in missing if requirement.failed]
    must_update = any(requirement.kind == "out_of_date" for requirement in missing)
    if missing and not (failed or must_update):
        return "Waiting for the forge. It merges once these requirements are met."
    # Before a failure too, which may be a conflict whose files the forge does not name.
    tip = forge.head(proposal.into)
    if must_update or (tip != proposal.base and (failed or not forge.queue_validates(proposal))):
        return _validate_again(execution, proposal, tip, must_update=must_update)
    if failed:
        return _back_to_review(execution, "requirement_failed", _listed(failed))

    paths = forge.changed_files(proposal)
    try:
        publication.inspect_listed_paths(execution, tip, paths)
    except Refusal as refusal:
        return _back_to_review(execution, refusal.code, refusal.message)
    return _ask_to_merge(execution, forge, proposal, tip, now)


def _ask_to_merge(
    execution: Execution, forge: Forge, proposal: Proposal, tip: str, now: datetime
) -> str:
    # From here on nobody can stop the release, as the merge may happen whatever we hear back.
    approved = Execution.objects.filter(
        pk=execution.pk, state=State.RELEASING, round_number=execution.round_number
    )
    if not approved.update(merge_request=MergeRequest.SENT):
        return ""
    try:
        commit = forge.squash_merge(proposal, descriptions.commit_message(execution))
    except Refusal as refusal:
        if refusal.code not in (*_MOVED, *_NOT_MERGED):
            raise
        execution.amend(merge_request="")
        is_unchanged = pull_requests.reconcile(execution, forge, proposal, now=now)
        if not is_unchanged or refusal.code in _MOVED or forge.head(proposal.into) != tip:
            return refusal.message
        return _back_to_review(execution, refusal.code, refusal.message)
    if commit is None:
        execution.amend(merge_request=MergeRequest.QUEUED)
        return _IN_QUEUE
    pull_requests.reconcile(execution, forge, proposal, now=now)
    return "Waiting for the forge to confirm the merge."


def _validate_again(
    execution: Execution, proposal: Proposal, tip: str, *, must_update: bool
) -> str:
    moved = f"{proposal.into} has moved to {tip[:12]}"
    if not must_update and _revalidations(execution) >= MAX_REVALIDATIONS:
        cause = (
            f"The merge passed validation {MAX_REVALIDATIONS} times, and each time "
            f"{proposal.into} had moved again. Release it when {proposal.into} is quieter, or "
            "merge it yourself: Darwin then records that, and verifies the deployment."
        )
        return _back_to_review(execution, "base_keeps_moving", cause)
    if must_update:
        reason = (
            f"{moved}, and the forge merges only a branch that is up to date. "
            "That makes a new head, which needs a new release."
        )
    else:
        reason = f"{moved}, so the merge is validated again. If it passes, the release goes on."
    with audit.atomic():
        execution.lock()
        if execution.state == State.RELEASING and execution.proposal() == proposal:
            rounds.begin_round(
                System.DARWIN,
                execution,
                Implementer.UPDATE if must_update else Implementer.RECHECK,
                base_sha=tip,
                source_sha=proposal.head,
                head_sha="" if must_update else proposal.head,
                keeps_approval=not must_update,
                reason=reason,
            )
    return reason


def _revalidations(execution: Execution) -> int:
    """How many the present release has had."""
    releasing = Job.objects.newest(release_key(execution))
    since = releasing.created_at if releasing else execution.created_at
    return execution.rounds.filter(keeps_approval=True, created_at__gt=since).count()


def _back_to_review(execution: Execution, code: str, cause: str) -> str:
    problem = f"Nothing was merged. {cause}"
    with audit.atomic():
        if execution.move(
            State.PULL_REQUEST_OPEN,
            released_by=None,
            merge_request="",
            problem_code=code,
            problem=problem,
        ):
            audit.record(System.DARWIN, "execution.release_refused", execution, code=code)
    return problem


def _listed(requirements: list[Requirement]) -> str:
    return " ".join(f"{requirement.text.removesuffix('.')}." for requirement in requirements)
