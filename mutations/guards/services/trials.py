"""When and where a target's skills are replayed, and the sign-in that they share."""

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from mutations.delivery.forges.factory import forge_of
from mutations.delivery.models import Execution
from mutations.delivery.services import rounds
from mutations.delivery.states import IN_REVIEW, State
from mutations.guards import gate
from mutations.guards.models import Comparison, Place, SignIn, Trial, TrialStatus
from mutations.guards.queries import Guard, due, eligible_contracts, for_site, guards_of
from mutations.guards.tasks import run_trial
from mutations.targets.models import Target


def try_own_preview(execution: Execution, actor: Actor = System.DARWIN) -> Trial | None:
    round_ = execution.current_round
    guards = due(round_)[Place.PREVIEW]
    head, base = round_.head_sha, round_.base_sha
    return _begin(actor, execution, guards, place=Place.PREVIEW, commit=head, compared_with=base)


def try_host_preview(execution: Execution, actor: Actor = System.DARWIN) -> Trial | None:
    round_ = execution.current_round
    url, guards = round_.host_preview_url, due(round_)[Place.HOST]
    return _begin(actor, execution, guards, place=Place.HOST, commit=round_.head_sha, url=url)


def try_previews(execution: Execution, actor: Actor = System.DARWIN) -> list[Trial | None]:
    """A preview that does not exist gets a trial too, which says so and stops the release."""
    return [try_own_preview(execution, actor), try_host_preview(execution, actor)]


def try_production(execution: Execution, actor: Actor = System.DARWIN) -> Trial | None:
    url, commit = execution.target.production_url, execution.merged_sha
    guards = for_site(guards_of(execution.target), url)
    return _begin(actor, execution, guards, place=Place.PRODUCTION, commit=commit, url=url)


def try_again(actor: Actor, execution: Execution) -> None:
    """With the skills that are promoted now. Earlier trials stay on record.

    What stopped a preview, such as its command, is mended on the default branch. So a stopped
    change goes on to that branch's tip, and its review then replays the skills.
    """
    require(actor, Role.OPERATOR, "replay a target's skills", on=execution.target)
    is_stopped = gate.blocking(execution).filter(place=Place.PREVIEW).exists()
    tip = forge_of(execution.target).head(execution.into) if is_stopped else ""
    with audit.atomic():
        execution.lock()
        if execution.trials.filter(status=TrialStatus.RUNNING).exists():
            raise Refusal("trial_running", "The skills are already being replayed.")
        if execution.state in IN_REVIEW:
            round_ = execution.current_round
            if tip and tip != round_.base_sha:
                why = f"{execution.into} has moved to {tip[:12]}, so the change is checked on that."
                rounds.recheck(actor, execution, head=round_.head_sha, base=tip, reason=why)
                return
            begun = try_previews(execution, actor)
        elif execution.state == State.RELEASED:
            begun = [try_production(execution, actor)]
        else:
            raise Refusal("wrong_state", "Skills replay on a change in review, or a released one.")
        if not any(begun):
            raise Refusal(
                "nothing_to_replay",
                "No promoted skill is approved for a place where this change runs. See Guards.",
            )


def _begin(actor: Actor, execution: Execution, guards: list[Guard], **fields: str) -> Trial | None:
    if not guards:
        return None
    with audit.atomic():
        trial = execution.trials.create(**fields)
        flag = terms.key if (terms := execution.flag) and not terms.is_clean_up else ""
        Comparison.objects.bulk_create(
            Comparison(trial=trial, skill=guard.skill, flag=flag) for guard in guards
        )
        run_trial.enqueue(
            actor,
            on=execution.target,
            key=trial.job_key,
            title=f"{trial}: {execution}",
            trial_id=trial.public_id,
        )
        audit.record(actor, "trial.started", trial, execution=execution.public_id)
    return trial


def choose_sign_in(actor: Actor, target: Target, contract_slug: str) -> None:
    """An empty slug leaves the target with none. Contracts that are written keep theirs."""
    require(actor, Role.OPERATOR, "choose a target's sign-in", on=target)
    if contract_slug and all(each.slug != contract_slug for each in eligible_contracts(actor)):
        raise Refusal(
            "bad_sign_in", "Choose a contract that has a start address and no sign-in of its own."
        )
    with audit.atomic():
        if contract_slug:
            SignIn.objects.update_or_create(
                target=target, defaults={"contract_slug": contract_slug}
            )
        else:
            SignIn.objects.filter(target=target).delete()
        audit.record(actor, "sign_in.chosen", target, contract=contract_slug)
