"""What people do to an execution, short of releasing it."""

from datetime import datetime
from typing import Any

from django.db.models import Q
from django.utils import timezone

from darwin_site.access.actors import Actor, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.jobs.models import Job
from mutations.delivery.forges.factory import forge_of
from mutations.delivery.models import AGENTS, CHANGES_REQUESTED, NO_NEW_WORK, Execution, Implementer
from mutations.delivery.services import previews, pull_requests, rounds
from mutations.delivery.services.releases import release_key
from mutations.delivery.services.rounds import recheck
from mutations.delivery.states import IN_REVIEW, MERGED, SHIPPING, UNMERGED, WORKING, State
from mutations.portfolio.models import Analysis, Manifest
from mutations.portfolio.services import newer_base, renew
from mutations.targets.models import CodingAgent, Target
from mutations.targets.repository import read_contract

_GIVEN_UP = {
    State.RELEASING: "The release had stalled, and was given up.",
    State.DEPLOYMENT_VERIFYING: "It was merged, but production never reported it.",
}


def start_execution(
    actor: Actor,
    manifest: Manifest,
    *,
    patch: str | None = None,
    branch: str = "",
    note: str = "",
    by_agent: bool = False,
) -> Execution:
    """Implement `manifest` with a person's patch or branch, or else with the coding agent.

    Its mutations have one execution at a time. Starting them again retries one that failed, under
    a manifest that is renewed if the default branch has moved. `by_agent` is for a patch that came
    with the actor's token, which cannot start again what a person has dropped.
    """
    require(actor, Role.OPERATOR, "start a change", on=manifest.target)
    implementer, instruction = _choose_implementer(manifest.target, patch, branch)
    implementer = Implementer.SUBMITTED if by_agent else implementer
    if (earlier := change_of(manifest)) is None:
        require_current_base(manifest)
    elif earlier.state == State.FAILED:
        manifest = _for_another_try(actor, earlier, manifest)
    require_branch(manifest.target, branch)
    with audit.atomic():
        _lock_bundle(manifest)
        manifest.require_standing()
        if by_agent and not change_of(manifest) and manifest.executions.exists():
            raise Refusal("wrong_state", "A person has just rejected or cancelled this change.")
        execution = change_of(manifest) or _new_change(actor, manifest)
        execution.lock()
        if execution.state in (State.PREPARED, State.FAILED):
            fields = _take_up(actor, execution, manifest)
            if fields and not branch:  # a branch is always taken as it would merge now
                fields["base_sha"] = manifest.base_sha
            rounds.begin_round(
                actor, execution, implementer, instruction=instruction, note=note, **fields
            )
        elif not execution.rounds.filter(implementer=implementer, instruction=instruction).exists():
            raise Refusal("already_started", "This manifest already has an execution.")
    return execution


def require_branch(target: Target, branch: str) -> None:
    if branch:
        forge_of(target).head(branch)


def _lock_bundle(manifest: Manifest) -> None:
    """Two manifests of one bundle may be started at once, which no constraint sees."""
    Analysis.objects.select_for_update(no_key=True).values("pk").get(pk=manifest.analysis_id)


def withdrawal_blocker(manifest: Manifest) -> str:
    if manifest.contents.flag and manifest.contents.flag.is_clean_up:
        return "An experiment needs its clean-up."
    has_begun = change_of(manifest) or manifest.executions.exists()
    return "A change has been made from it. Cancel that instead." if has_begun else ""


def withdraw(actor: Actor, manifest: Manifest, *, now: datetime) -> None:
    """Take back an approval on which nobody has begun, with its renewals. No agent can use it."""
    require(actor, Role.OPERATOR, "withdraw an approval", on=manifest.target)
    with audit.atomic():
        _lock_bundle(manifest)
        if reason := withdrawal_blocker(manifest):
            raise Refusal("wrong_state", f"This approval cannot be withdrawn. {reason}")
        alike = manifest.analysis.manifests.filter(bundle=manifest.bundle, executions=None)
        if alike.filter(withdrawn_at=None).update(withdrawn_at=now):
            audit.record(actor, "manifest.withdrawn", manifest)


def _new_change(actor: Actor, manifest: Manifest) -> Execution:
    from mutations import lifecycle

    execution = manifest.executions.create(target=manifest.target, started_by=person(actor))
    lifecycle.after_start(execution)
    return execution


def change_of(manifest: Manifest) -> Execution | None:
    """Its own, or an unfinished one that was begun from the same mutations on another base."""
    live = Execution.objects.of_bundle(manifest).live().once_each()
    return live.filter(Q(manifest=manifest) | Q(state__in=UNMERGED)).first()


def base_of_retry(execution: Execution) -> str | None:
    """The commit that a failed change moves on to, since that is where its cause is mended.

    One that a reviewer sent back had passed, so only a changed contract moves it.
    """
    if not (tip := newer_base(execution.manifest)):
        return None
    return tip if not execution.awaits_changes or _has_other_contract(execution, tip) else None


def _has_other_contract(execution: Execution, tip: str) -> bool:
    repository, base = execution.target.open_repository(), execution.manifest.base_sha
    if not repository.find(base):
        return True
    return read_contract(repository, base) != read_contract(repository, tip)


def _for_another_try(actor: Actor, failed: Execution, asked: Manifest) -> Manifest:
    tip = forge_of(failed.target).head(failed.into)
    if asked.base_sha == tip:
        return asked
    manifest = failed.manifest
    return renew(actor, manifest, now=timezone.now()) if base_of_retry(failed) else manifest


def _take_up(actor: Actor, execution: Execution, manifest: Manifest) -> dict[str, Any]:
    """Put the change under `manifest`. Returns what its next round records of that."""
    if (before := execution.manifest) == manifest:
        return {}
    if manifest.executions.live().filter(reverts=None).exists():
        raise Refusal("already_started", "The renewed manifest already has an execution.")
    execution.amend(manifest=manifest)
    audit.record(actor, "execution.renewed", execution, hash=manifest.hash)
    return {"renewed_from": before}


def require_current_base(manifest: Manifest) -> None:
    branch = manifest.contents.repository.default_branch
    tip = forge_of(manifest.target).head(branch)
    if tip != manifest.base_sha:
        raise Refusal(
            "base_moved",
            f"This manifest was made for {manifest.base_sha[:12]}, but {branch} is now at "
            f"{tip[:12]}. Renew it on the present base.",
        )


def agent_of(target: Target) -> tuple[Implementer, str] | None:
    if target.coding_agent != CodingAgent.COMMAND:
        return Implementer(target.coding_agent), ""
    return (Implementer.COMMAND, target.implementer_command) if target.implementer_command else None


def reviser_of(execution: Execution) -> tuple[Implementer, str] | None:
    """The coding agent, if the change is its work. A person revises their own."""
    made = execution.rounds.exclude(implementer__in=NO_NEW_WORK)
    is_agents = made.values_list("implementer", flat=True).first() in AGENTS
    return agent_of(execution.target) if is_agents else None


def request_changes(actor: Actor, execution: Execution, *, head: str, note: str) -> None:
    """`head` is the commit that the reviewer's page showed."""
    require(actor, Role.REVIEWER, "ask for changes", on=execution.target)
    with audit.atomic():
        execution.lock()
        reviewed = execution.current_round
        if execution.state not in IN_REVIEW or execution.reverts_id:
            raise Refusal("not_in_review", "Changes can be asked only of a mutation in review.")
        if head != reviewed.head_sha:
            raise Refusal("head_moved", "The change is no longer the one that you reviewed.")
        reviewed.amend(change_request=note, changes_requested_by=person(actor))
        audit.record(actor, "execution.changes_requested", execution, head=head)
        if agent := reviser_of(execution):
            # Asking is part of reviewing, so it does not make the reviewer a starter.
            rounds.begin_round(actor, execution, agent[0], instruction=agent[1], started_by=None)
        else:
            execution.move(State.FAILED, problem_code=CHANGES_REQUESTED, problem=note)
            previews.end_previews(execution)


def check_again(actor: Actor, execution: Execution) -> None:
    """Validate the review branch as it is, after a failure that may not have been its fault."""
    role = Role.REVIEWER if execution.reverts_id else Role.OPERATOR
    require(actor, role, "check this again", on=execution.target)
    if execution.state != State.FAILED or execution.proposal() is None:
        raise Refusal("wrong_state", "Only a failed change with a review branch is checked again.")
    forge = forge_of(execution.target)
    head, base, manifest = forge.head(execution.branch), forge.head(execution.into), None
    if not execution.reverts_id and _has_other_contract(execution, base):
        manifest = renew(actor, execution.manifest, now=timezone.now())
    with audit.atomic():
        execution.lock()
        if execution.state == State.FAILED:
            fields = _take_up(actor, execution, manifest) if manifest else {}
            recheck(actor, execution, head=head, base=base, **fields)


def prepare_rollback(actor: Actor, execution: Execution) -> Execution:
    """Open the inverse change for review. Asking again retries a rollback that failed."""
    require(actor, Role.REVIEWER, "roll back", on=execution.target)
    if execution.reverts_id or execution.state not in (*MERGED, State.ROLLED_BACK):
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


def resolve_rollback(actor: Actor, rollback: Execution, *, patch: str) -> None:
    """Go on with a person's inverse of the change, where git's own conflicts or fails a check."""
    require(actor, Role.REVIEWER, "roll back", on=rollback.target)
    with audit.atomic():
        rollback.lock()
        if not rollback.reverts_id or rollback.state != State.FAILED:
            raise Refusal("wrong_state", "Only a rollback that has failed takes a patch.")
        rounds.begin_round(actor, rollback, Implementer.PATCH, instruction=patch)


def restart_preview(actor: Actor, execution: Execution) -> None:
    require(actor, Role.OPERATOR, "start a preview", on=execution.target)
    if execution.state not in IN_REVIEW:
        raise Refusal("not_in_review", "Only a change in review has a preview.")
    with audit.atomic():
        previews.queue_preview(actor, execution.current_round)
        audit.record(actor, "execution.preview_requested", execution)


def reject(actor: Actor, execution: Execution, reason: str) -> None:
    require(actor, Role.REVIEWER, "reject a change", on=execution.target)
    with audit.atomic():
        execution.lock()
        if execution.state not in (*IN_REVIEW, State.REJECTED):
            raise _wrong_state(execution, State.REJECTED)
        _drop(actor, execution, State.REJECTED, reason)


def cancel(actor: Actor, execution: Execution) -> None:
    """Withdraw a change, or give up on a release that has stalled."""
    with audit.atomic():
        execution.lock()
        is_shipping = execution.state in SHIPPING
        role = Role.REVIEWER if execution.reverts_id or is_shipping else Role.OPERATOR
        require(actor, role, "cancel this", on=execution.target)
        if is_shipping and Job.objects.active().filter(key=release_key(execution)).exists():
            raise Refusal("wrong_state", "It is being released, so it cannot be cancelled now.")
        _drop(actor, execution, State.CANCELLED, _GIVEN_UP.get(State(execution.state), ""))


def unfinished_work(target: Target) -> str:
    """Why `target` cannot be deleted: a runner, a preview or a merge may be under way."""
    busy = target.executions.filter(state__in=[*WORKING, *IN_REVIEW, State.RELEASING]).first()
    return f"Release, reject or cancel “{busy}” first." if busy else ""


def _drop(actor: Actor, execution: Execution, state: State, reason: str) -> None:
    from mutations import lifecycle

    if execution.move(state, problem=reason, dropped_by=person(actor)):
        rounds.stop_work(execution)
        is_open = execution.pull_request_number or execution.merge_request
        if is_open and not execution.merged_sha:
            pull_requests.queue_close(actor, execution)
        if state is State.REJECTED:
            lifecycle.after_rejection(execution)
        else:
            lifecycle.after_cancellation(execution)
        audit.record(actor, f"execution.{state}", execution)
    elif execution.state != state:
        raise _wrong_state(execution, state)


def _wrong_state(execution: Execution, wanted: State) -> Refusal:
    now = execution.get_state_display().lower()
    return Refusal("wrong_state", f"It cannot be {wanted}, as its state is now: {now}.")


def _choose_implementer(target: Target, patch: str | None, branch: str) -> tuple[Implementer, str]:
    if patch is not None:
        return Implementer.PATCH, patch
    if branch:
        return Implementer.BRANCH, branch
    if agent := agent_of(target):
        return agent
    raise Refusal(
        "no_implementer",
        f"{target} has no coding agent. Give a patch, or have an admin set one under Setup.",
    )
