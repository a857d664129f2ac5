"""Releasing: merge exactly what was reviewed, then wait until production reports it."""

from contextlib import suppress
from datetime import datetime, timedelta

from django.utils import timezone

from darwin_site.access.actors import Actor, System, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.jobs.kinds import job
from darwin_site.jobs.lifecycle import Run, RunAgain
from mutations.delivery import hooks, rounds
from mutations.delivery.forges import Proposal
from mutations.delivery.models import Execution, Implementer
from mutations.delivery.states import SHIPPING, State
from mutations.targets.deployments import check_production
from mutations.targets.models import Deployment

VERIFY_FOR = timedelta(minutes=30)
POLL_FASTEST, POLL_SLOWEST = timedelta(seconds=2), timedelta(seconds=30)

_UNDONE = "It was merged, then rolled back before production reported it."
_MOVED = ("head_moved", "base_moved")
_NOT_MERGED = ("merge_conflict", "merge_refused", "unknown_branch", "working_tree_busy")


def release(actor: Actor, execution: Execution, *, head: str) -> None:
    """`head` is the commit that the reviewer's page showed. A second press changes nothing."""
    require(actor, Role.REVIEWER, "release")
    if reason := release_blocker(actor, execution):
        raise Refusal("release_blocked", reason)
    if not head or head != execution.current_round.head_sha:
        raise Refusal(
            "head_moved", "The change is no longer the one that you reviewed. Review it again."
        )
    with audit.atomic():
        if execution.move(State.RELEASING, released_by=person(actor)):
            _queue(actor, execution)
            audit.record(actor, "execution.release_approved", execution, head=head)
        elif execution.state not in (*SHIPPING, State.RELEASED):
            raise Refusal("not_in_review", "Only a change in review can be released.")


def release_blocker(actor: Actor, execution: Execution) -> str:
    target, user = execution.target, person(actor)
    if not (target.production_url or target.version_url):
        return "With no production address, the release could not be verified. Add it in Setup."
    if target.needs_second_person and user and execution.rounds.filter(started_by=user).exists():
        return "You started this change, so somebody else must release it."
    return ""


def resume(actor: Actor, execution: Execution) -> None:
    """Carry on with an approved release that timed out or was interrupted."""
    require(actor, Role.REVIEWER, "resume a release")
    if execution.state not in SHIPPING:
        raise Refusal("not_releasing", "There is no release to resume.")
    with audit.atomic():
        _queue(actor, execution)
        audit.record(actor, "execution.release_resumed", execution)


def later_deployment(execution: Execution) -> Deployment | None:
    """What production runs, if that is a later commit that contains the merged one."""
    current = execution.target.deployments.current()
    if (
        execution.state != State.DEPLOYMENT_VERIFYING
        or current is None
        or current.commit_sha == execution.merged_sha
    ):
        return None
    try:
        repository = execution.target.open_repository()
        return current if repository.is_ancestor(execution.merged_sha, current.commit_sha) else None
    except Refusal:  # production may run a commit that this repository has never seen
        return None


def accept_later_deployment(actor: Actor, execution: Execution, *, commit: str) -> None:
    require(actor, Role.REVIEWER, "accept a deployment")
    deployment = later_deployment(execution)
    if deployment is None or deployment.commit_sha != commit:
        raise Refusal("deployment_changed", "Production no longer reports that commit.")
    _mark_released(actor, execution, deployment)


def release_key(execution: Execution) -> str:
    return f"release:{execution.public_id}"


def _queue(actor: Actor, execution: Execution) -> None:
    ship.enqueue(
        actor,
        key=release_key(execution),
        title=f"Releasing “{execution}”",
        execution_id=execution.public_id,
    )


@job("delivery.ship")
def ship(run: Run, *, execution_id: str) -> None:
    execution, now = Execution.objects.get(public_id=execution_id), timezone.now()
    if execution.state == State.RELEASING:
        _merge(execution, now)
    if execution.state == State.DEPLOYMENT_VERIFYING and (waiting := _verify(execution, now)):
        waited = now - run.job.created_at
        if waited > VERIFY_FOR:
            raise Refusal("deployment_timeout", f"{waiting} Resume once it has been deployed.")
        raise RunAgain(min(max(waited / 10, POLL_FASTEST), POLL_SLOWEST), waiting)


def _merge(execution: Execution, now: datetime) -> None:
    reviewed, forge = execution.current_round, rounds.forge_of(execution.target)
    try:
        into = execution.manifest.contents.repository.default_branch
        proposal = Proposal(
            reviewed.branch, into, reviewed.head_sha, reviewed.base_sha, execution.public_id
        )
        sha = forge.squash_merge(proposal, rounds.commit_message(execution))
    except Refusal as refusal:
        # After any other failure the merge may have happened, so only resuming is safe.
        if refusal.code not in (*_MOVED, *_NOT_MERGED):
            raise
        _back_to_review(execution, reviewed.branch, refusal)
        return
    with audit.atomic():
        if execution.move(State.DEPLOYMENT_VERIFYING, merged_sha=sha, merged_at=now):
            rounds.end_previews(execution)
            audit.record(System.DARWIN, "execution.merged", execution, commit=sha)
    with suppress(Refusal):  # only tidying: the round keeps the patch
        forge.delete_branch(reviewed.branch, reviewed.head_sha)


def _back_to_review(execution: Execution, branch: str, refusal: Refusal) -> None:
    reason = f"Nothing was merged. {refusal.message}"
    with audit.atomic():
        audit.record(System.DARWIN, "execution.release_refused", execution, code=refusal.code)
        if refusal.code in _MOVED:
            rounds.begin_round(
                System.DARWIN, execution, Implementer.BRANCH, reason=reason, branch=branch
            )
        else:
            execution.move(
                State.PULL_REQUEST_OPEN, released_by=None, problem_code=refusal.code, problem=reason
            )


def _verify(execution: Execution, now: datetime) -> str:
    """Mark the execution released, or say what it is waiting for."""
    target, sha = execution.target, execution.merged_sha
    try:
        live = check_production(System.DARWIN, target, now=now)
        seen = f"It reports commit {live.commit_sha[:12]} as version {live}."
    except Refusal as refusal:
        seen = refusal.message
    # The history counts too, as a quick second deployment may already have replaced this one.
    for deployment in target.deployments.filter(commit_sha=sha).reverse():
        if _is_its_version(deployment):
            _mark_released(System.DARWIN, execution, deployment)
            return ""
    return f"Production does not report commit {sha[:12]} with its version yet. {seen}"


def _is_its_version(deployment: Deployment) -> bool:
    target = deployment.target
    if not target.names_own_versions:
        return deployment.app_version == deployment.commit_sha[:12]
    # Cohorts are told apart by version, so one that another commit has used will not do.
    namesakes = target.deployments.filter(app_version=deployment.app_version)
    return not namesakes.exclude(commit_sha=deployment.commit_sha).exists()


def _mark_released(actor: Actor, execution: Execution, deployment: Deployment) -> None:
    with audit.atomic():
        if execution.move(State.RELEASED, deployment=deployment):
            if (undone := execution.reverts) and undone.move(State.CANCELLED, problem=_UNDONE):
                audit.record(actor, "execution.cancelled", undone)
            for hook in hooks.on_released:
                hook(execution)
            audit.record(actor, "execution.released", execution, commit=deployment.commit_sha)
