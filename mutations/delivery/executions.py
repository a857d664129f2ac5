"""What people do to an execution, short of releasing it."""

from darwin_site.access.actors import Actor, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.jobs.models import Job
from mutations.delivery import rounds
from mutations.delivery.models import Execution, Implementer
from mutations.delivery.release import release_key
from mutations.delivery.states import IN_REVIEW, MERGED, SHIPPING, WORKING, State
from mutations.portfolio.models import Manifest
from mutations.targets.models import Target

_GIVEN_UP = {
    State.RELEASING: "The merge was interrupted. Look at the default branch to see if it happened.",
    State.DEPLOYMENT_VERIFYING: "It was merged, but production never reported it.",
}


def start_execution(actor: Actor, manifest: Manifest, *, patch: str | None) -> Execution:
    """Implement `manifest` with a person's patch, or else with the target's coding agent.

    A manifest has one execution at a time. Starting it again retries one that failed.
    """
    require(actor, Role.OPERATOR, "start an execution")
    implementer, instruction = _choose_implementer(manifest.target, patch)
    changes = manifest.executions.live().filter(reverts=None)
    if not changes.exclude(state=State.FAILED).exists():
        require_current_base(manifest)
    with audit.atomic():
        execution, _ = changes.get_or_create(
            manifest=manifest, target=manifest.target, defaults={"started_by": person(actor)}
        )
        if execution.state in (State.PREPARED, State.FAILED):
            rounds.begin_round(actor, execution, implementer, instruction=instruction)
        elif not execution.rounds.filter(instruction=instruction).exists():
            raise Refusal("already_started", "This manifest already has an execution.")
    return execution


def require_current_base(manifest: Manifest) -> None:
    branch = manifest.contents.repository.default_branch
    tip = rounds.forge_of(manifest.target).head(branch)
    if tip != manifest.base_sha:
        raise Refusal(
            "base_moved",
            f"This manifest was made for {manifest.base_sha[:12]}, but {branch} is now at "
            f"{tip[:12]}. Renew it on the present base, from the manifest's page.",
        )


def prepare_rollback(actor: Actor, execution: Execution) -> Execution:
    """Open the inverse change for review. Asking again retries a rollback that failed."""
    require(actor, Role.REVIEWER, "roll back")
    if execution.reverts_id or execution.state not in MERGED:
        raise Refusal("not_released", "Only a merged change can be rolled back.")
    with audit.atomic():
        rollback, _ = execution.rollbacks.live().get_or_create(
            reverts=execution,
            manifest=execution.manifest,
            target=execution.target,
            defaults={"started_by": person(actor)},
        )
        if rollback.state in (State.PREPARED, State.FAILED):
            rounds.begin_round(actor, rollback, Implementer.REVERT)
    return rollback


def restart_preview(actor: Actor, execution: Execution) -> None:
    require(actor, Role.OPERATOR, "start a preview")
    if execution.state not in IN_REVIEW:
        raise Refusal("not_in_review", "Only a change in review has a preview.")
    with audit.atomic():
        rounds.queue_preview(actor, execution.current_round)
        audit.record(actor, "execution.preview_requested", execution)


def reject(actor: Actor, execution: Execution, reason: str) -> None:
    require(actor, Role.REVIEWER, "reject a change")
    _drop(actor, execution, State.REJECTED, reason)


def cancel(actor: Actor, execution: Execution) -> None:
    """Withdraw a change, or give up on a release that has stalled."""
    with audit.atomic():
        # Locked, so that a release cannot be approved between the check and the move.
        state = Execution.objects.select_for_update(no_key=True).get(pk=execution.pk).state
        is_shipping = state in SHIPPING
        role = Role.REVIEWER if execution.reverts_id or is_shipping else Role.OPERATOR
        require(actor, role, "cancel this")
        if is_shipping and Job.objects.active().filter(key=release_key(execution)).exists():
            raise Refusal("wrong_state", "It is being released, so it cannot be cancelled now.")
        _drop(actor, execution, State.CANCELLED, _GIVEN_UP.get(State(state), ""))


def unfinished_work(target: Target) -> str:
    """Why `target` cannot be deleted: a runner, a preview or a merge may be under way."""
    busy = target.executions.filter(state__in=[*WORKING, *IN_REVIEW, State.RELEASING]).first()
    return f"Release, reject or cancel “{busy}” first." if busy else ""


def _drop(actor: Actor, execution: Execution, state: State, reason: str) -> None:
    with audit.atomic():
        if execution.move(state, problem=reason, dropped_by=person(actor)):
            rounds.end_previews(execution)
            audit.record(actor, f"execution.{state}", execution)
        elif execution.state != state:
            now = execution.get_state_display().lower()
            raise Refusal("wrong_state", f"It cannot be {state}, as its state is now: {now}.")


def _choose_implementer(target: Target, patch: str | None) -> tuple[Implementer, str]:
    if patch is not None:
        return Implementer.PATCH, patch
    if not target.implementer_command:
        raise Refusal(
            "no_implementer",
            f"{target} has no coding agent. Give a patch, or have an admin set one under Setup.",
        )
    return Implementer.COMMAND, target.implementer_command
