"""After a merge: waiting until production itself reports it."""

from datetime import datetime

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from mutations.delivery.models import Execution
from mutations.delivery.states import State
from mutations.targets import mirrors
from mutations.targets.models import Deployment
from mutations.targets.services import check_production


def verification_key(execution: Execution) -> str:
    return f"verification:{execution.public_id}"


def queue(actor: Actor, execution: Execution) -> None:
    from mutations.delivery import tasks

    tasks.verify.enqueue(
        actor,
        on=execution.target,
        key=verification_key(execution),
        title=f"Verifying the deployment of “{execution}”",
        execution_id=execution.public_id,
    )


def ask_production(execution: Execution, *, now: datetime) -> str:
    """Record what production runs, and say that in a sentence."""
    target = execution.target
    try:
        live = check_production(System.DARWIN, target, now=now)
        if not target.open_repository().find(live.commit_sha):
            mirrors.fetch(target)
    except Refusal as refusal:
        return refusal.message
    return f"It reports commit {live.commit_sha[:12]} as version {live}."


def confirm_release(execution: Execution) -> bool:
    """Mark the execution released if production has ever reported it.

    The history counts, as a quick second deployment may already have replaced the first.
    """
    target = execution.target
    for deployment in target.deployments.filter(verified_at__gte=execution.created_at).reverse():
        if target.measures_by_period:
            is_it = _contains_merge(deployment, execution)
        else:
            is_it = deployment.commit_sha == execution.merged_sha and _is_its_version(deployment)
        if is_it:
            _mark_released(System.DARWIN, execution, deployment)
            return True
    return False


def later_deployment(execution: Execution) -> Deployment | None:
    """What production runs, if that is a later commit that contains the merged one."""
    if execution.state != State.DEPLOYMENT_VERIFYING:
        return None
    current = execution.target.deployments.current()
    is_other = current and current.commit_sha != execution.merged_sha
    return current if current and is_other and _contains_merge(current, execution) else None


def accept_later_deployment(actor: Actor, execution: Execution, *, commit: str) -> None:
    require(actor, Role.REVIEWER, "accept a deployment", on=execution.target)
    deployment = later_deployment(execution)
    if deployment is None or deployment.commit_sha != commit:
        raise Refusal("deployment_changed", "Production no longer reports that commit.")
    _mark_released(actor, execution, deployment)


def _contains_merge(deployment: Deployment, execution: Execution) -> bool:
    try:
        repository = execution.target.open_repository()
        return repository.is_ancestor(execution.merged_sha, deployment.commit_sha)
    except Refusal:  # production may run a commit that this repository has never seen
        return False


def _is_its_version(deployment: Deployment) -> bool:
    target = deployment.target
    if not target.names_own_versions:
        return deployment.app_version == deployment.commit_sha[:12]
    # Cohorts are told apart by version, so one that another commit has used will not do.
    namesakes = target.deployments.filter(app_version=deployment.app_version)
    return not namesakes.exclude(commit_sha=deployment.commit_sha).exists()


def _mark_released(actor: Actor, execution: Execution, deployment: Deployment) -> None:
    from mutations import lifecycle

    with audit.atomic():
        if execution.move(State.RELEASED, deployment=deployment):
            if (undone := execution.reverts) and undone.move(State.ROLLED_BACK):
                audit.record(actor, "execution.rolled_back", undone)
            lifecycle.after_release(execution)
            audit.record(actor, "execution.released", execution, commit=deployment.commit_sha)
