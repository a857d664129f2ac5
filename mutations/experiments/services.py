"""An experiment's life: planned, running, switched off or concluded, and cleaned up."""

from datetime import datetime, timedelta
from math import ceil
from typing import Any

from darwin_site.access.actors import Actor, System, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Conflict, NotFound, Refusal
from darwin_site.lib.wording import quoted
from mutations.delivery.models import Execution
from mutations.delivery.services import executions
from mutations.delivery.states import DROPPED, UNMERGED, ReleaseBlocker
from mutations.experiments.models import (
    RESUMABLE_FOR,
    SHARES,
    Assignment,
    Cause,
    Experiment,
    Measure,
    Serves,
    State,
)
from mutations.experiments.rules.assignment import EVEN, enrolled_part, weight_for
from mutations.experiments.rules.results import Plan, Result
from mutations.portfolio.rules.flags import KEY_RULE, FlagTerms, fault_in, is_key
from mutations.portfolio.services import create_manifest
from mutations.targets.models import Target, lock_target

MAX_RUNNING = 20
STEP = timedelta(days=1)

_PAUSED = "It was switched off for a while, so the effect may look smaller than it is."


def find_experiment(target: Target, key: str) -> Experiment:
    if found := is_key(key) and target.experiments.filter(key=key).first():
        return found
    known = ", ".join(target.experiments.values_list("key", flat=True)[:20]) or "none"
    raise NotFound("unknown_experiment", f"{target} has no “{quoted(key)}”. It has: {known}.")


# Beginning


def draft(
    target: Target, terms: FlagTerms, share: int = SHARES[0], *, widens: bool = True
) -> Experiment:
    """Checked, and not saved."""
    if not is_key(terms.key):
        raise Refusal("invalid_key", KEY_RULE)
    if terms.task not in (tasks := [one.id for one in target.study.tasks]):
        known = ", ".join(tasks) or "none yet"
        message = f"{target} has no task “{quoted(terms.task)}”. It has: {known}."
        raise Refusal("unknown_task", message)
    if terms.smallest_effect is not None and not 0.001 <= terms.smallest_effect <= 10:
        raise Refusal("invalid_effect", "The smallest gain is from 0.1 to 1,000 percent.")
    _check_share(share)
    return Experiment(
        target=target,
        share=share,
        weight=weight_for(share),
        widens=widens,
        **terms.model_dump(exclude={"is_clean_up"}, by_alias=False),
    )


def is_taken(target: Target, key: str) -> bool:
    """A key is used once, or old exposures and old code would join the new experiment."""
    return target.experiments.filter(key__iexact=key).exists()


def plan_for(experiment: Experiment, now: datetime) -> Plan | None:
    from mutations.experiments import analysis  # NumPy is slow to load

    return analysis.plan(experiment, now)


def start(
    actor: Actor,
    target: Target,
    key: str,
    *,
    task: str,
    share: int = EVEN,
    measure: str = Measure.COMPLETION,
    smallest_effect: float | None = None,
    widens: bool = False,
    now: datetime,
) -> Experiment:
    """For a flag that the application already reads."""
    require(actor, Role.REVIEWER, "start an experiment", on=target)
    terms = FlagTerms(key=key, task=task, measure=measure, smallest_effect=smallest_effect)
    experiment = draft(target, terms, share, widens=widens)
    experiment.created_by = person(actor)
    if plan := plan_for(experiment, now):
        experiment.planned_people, experiment.planned_days = plan.people, plan.days
    with audit.atomic():
        lock_target(target.pk)
        if is_taken(target, key):
            raise Conflict("key_taken", f"{target} has had an experiment {key}. Choose a new key.")
        _check_has_room(target)
        experiment.save()
        _run(actor, experiment, "experiment.started", now)
    return experiment


def reserve(change: Execution) -> None:
    """Once a flagged change is in review, its experiment holds the key and gets a plan."""
    from mutations.experiments import tasks

    terms = change.flag
    # Another round may be under other terms. A reviewer's switching off still holds.
    earlier = Experiment.objects.filter(execution=change, started_at=None)
    earlier.exclude(state=State.STOPPED, key=terms.key if terms else "").delete()
    if terms is None or terms.is_clean_up or is_taken(change.target, terms.key):
        return
    experiment = change.target.experiments.create(
        execution=change,
        share=SHARES[0],
        widens=True,
        created_by=change.manifest.created_by,
        **terms.model_dump(exclude={"is_clean_up"}, by_alias=False),
    )
    tasks.enqueue_review(System.DARWIN, experiment)


def release_blocker(change: Execution) -> ReleaseBlocker | None:
    if (terms := change.flag) is None or change.state not in UNMERGED:
        return None
    if fault := fault_in(change.current_round.patch, terms):
        return ReleaseBlocker(f"{fault} Ask for changes.")
    if terms.is_clean_up:
        is_off = change.target.experiments.filter(key=terms.key, serves=Serves.NOBODY).exists()
        why = "Its flag is switched off, and this would give the change to everybody."
        return ReleaseBlocker(why) if is_off else None
    if not Experiment.objects.filter(execution=change).exists():
        return ReleaseBlocker(f"Another experiment has the key {terms.key}. Approve this afresh.")
    try:
        draft(change.target, terms)
        _check_has_room(change.target)
    except Refusal as refusal:
        return ReleaseBlocker(refusal.message)
    return None


def after_release(change: Execution, *, now: datetime) -> None:
    """Production runs a flagged change, its clean-up, or the rollback of either."""
    terms = (change.reverts or change).flag
    if terms is None:
        return
    if change.flag and not Experiment.objects.filter(execution=change).exists():
        reserve(change)  # It was merged on the forge, with no review here.
    own = change.target.experiments.select_for_update(no_key=True).filter(key=terms.key)
    if not terms.is_clean_up:
        own = own.filter(execution=change.reverts or change)
    if (experiment := own.first()) is None:
        return
    if terms.is_clean_up and change.reverts:  # The code reads the flag again.
        _amend(experiment, cleaned_up_at=None)
    elif terms.is_clean_up or change.reverts:
        if change.reverts:
            _switch_off(System.DARWIN, experiment, Cause.ROLLBACK, now)
        _amend(experiment, cleaned_up_at=now)
        audit.record(System.DARWIN, "experiment.cleaned_up", experiment)
        _tell(experiment)
    elif experiment.state == State.PLANNED:
        _run(change.released_by or System.DARWIN, experiment, "experiment.started", now)


def completed_by(change: Execution) -> Execution | None:
    """What is everybody's once `change` is live. A flagged change is so only with its clean-up."""
    if (terms := change.flag) is None:
        return change
    flagged = change.target.executions.filter(experiment__key=terms.key)
    return flagged.first() if terms.is_clean_up else None


# Running


def review(experiment: Experiment, *, now: datetime) -> None:
    """Look at it, and do what the look calls for."""
    from mutations.experiments import analysis

    if experiment.state == State.PLANNED:
        if plan := plan_for(experiment, now):
            unstarted = Experiment.objects.filter(pk=experiment.pk, state=State.PLANNED)
            unstarted.update(planned_people=plan.people, planned_days=plan.days)
        return
    if not experiment.wants_a_look:
        return
    seen = experiment.shares
    result = analysis.look(experiment, now)
    if any(share == 0 for _, share in seen[:-1]):
        result = result.model_copy(update={"limitations": [*result.limitations, _PAUSED]})
    with audit.atomic():
        experiment.lock()
        if experiment.shares != seen or not experiment.wants_a_look:
            return  # Somebody acted meanwhile, and the next look takes that in.
        _amend(experiment, result=result.model_dump(mode="json"), looked_at=now)
        if not experiment.is_running:
            _tell(experiment)
        elif result.harm:
            _switch_off(System.DARWIN, experiment, Cause.HARM, now)
            _end(experiment)
        elif result.is_final:
            _conclude(experiment, result, now)
            _end(experiment)
        elif share := _next_share(experiment, result, now):
            widen(System.DARWIN, experiment, share, now=now)


def _next_share(experiment: Experiment, result: Result, now: datetime) -> int | None:
    """No harm is good news only where somebody has been seen to get the change."""
    since, _ = experiment.share_history[-1]
    is_watched = result.verdict != "invalid" and all(arm.exposed for arm in result.arms)
    if not (experiment.widens and is_watched and now - since >= STEP):
        return None
    return experiment.next_share


def _conclude(experiment: Experiment, result: Result, now: datetime) -> None:
    """Darwin's own change now serves the side that its clean-up will leave."""
    if result.verdict == "regressed":
        serves = Serves.NOBODY
    elif experiment.execution_id:
        serves = Serves.EVERYBODY if result.verdict == "improved" else Serves.NOBODY
    else:
        serves = Serves.SHARE
    _amend(experiment, state=State.CONCLUDED, ended_at=now)
    _serve(experiment, serves, now)
    audit.record(System.DARWIN, "experiment.concluded", experiment, verdict=result.verdict)


def _end(experiment: Experiment) -> None:
    from mutations.experiments import tasks

    _tell(experiment)
    if experiment.execution_id:
        tasks.enqueue_clean_up(System.DARWIN, experiment)


def _tell(experiment: Experiment) -> None:
    from mutations import lifecycle

    lifecycle.after_experiment(experiment)


def widen(actor: Actor, experiment: Experiment, share: int, *, now: datetime) -> None:
    require(actor, Role.REVIEWER, "widen an experiment", on=experiment.target)
    _check_share(share)
    with audit.atomic():
        experiment.lock()
        if not experiment.is_running:
            raise Conflict("not_running", f"{experiment} is not running, so it cannot widen.")
        if share < experiment.share:
            raise Conflict(
                "share_narrows",
                f"{experiment.share}% have the change already, and a smaller share would take it "
                "from some of them. Switch the experiment off instead.",
            )
        if share > experiment.share:
            _amend(experiment, planned_days=_days_at(experiment, share, now))
            _amend(experiment, share=share, shares=_with_share(experiment, share, now))
            audit.record(actor, "experiment.widened", experiment, share=share)


def _days_at(experiment: Experiment, share: int, now: datetime) -> int | None:
    """The plan keeps its people, who now come at another pace. One that widens foresaw that."""
    days, started_at = experiment.planned_days, experiment.started_at
    before, after = (enrolled_part(one, experiment.weight) for one in (experiment.share, share))
    if experiment.widens or not (days and started_at and after):
        return days
    past = min(days, (now - started_at).days)
    return past + ceil((days - past) * before / after)


def stop(actor: Actor, experiment: Experiment, *, now: datetime) -> None:
    """From now on nobody gets the change. Doing so twice is harmless."""
    require(actor, Role.REVIEWER, "switch an experiment off", on=experiment.target)
    with audit.atomic():
        experiment.lock()
        if experiment.cleaned_up_at and experiment.serves != Serves.NOBODY:
            raise Conflict(
                "cleaned_up", "The code no longer reads the flag. Roll back its clean-up."
            )
        if _switch_off(actor, experiment, Cause.PERSON, now):
            _tell(experiment)


def _switch_off(actor: Actor, experiment: Experiment, cause: Cause, now: datetime) -> bool:
    if experiment.serves == Serves.NOBODY and experiment.state != State.PLANNED:
        return False
    if experiment.state != State.CONCLUDED:
        _amend(experiment, state=State.STOPPED, ended_at=now)
    _amend(experiment, stop_cause=cause, stopped_by=person(actor))
    _serve(experiment, Serves.NOBODY, now)
    audit.record(actor, "experiment.stopped", experiment, cause=cause.value)
    return True


def resume(actor: Actor, experiment: Experiment, *, now: datetime) -> None:
    """Everybody returns to the arm that they were in."""
    require(actor, Role.REVIEWER, "switch an experiment on", on=experiment.target)
    with audit.atomic():
        lock_target(experiment.target_id)
        experiment.lock()
        if experiment.is_running:
            return
        if why := experiment.why_not_resumable:
            raise Conflict("cannot_resume", why)
        _check_has_room(experiment.target)
        _run(actor, experiment, "experiment.resumed", now)
        _tell(experiment)


def _run(actor: Actor, experiment: Experiment, action: str, now: datetime) -> None:
    if not experiment.started_at:
        tasks = {one["id"]: one for one in experiment.target.study.definitions}
        _amend(experiment, started_at=now, task_definition=tasks.get(experiment.task))
    _amend(experiment, state=State.RUNNING, ended_at=None, stop_cause="", stopped_by=None)
    _serve(experiment, Serves.SHARE, now)
    audit.record(actor, action, experiment, share=experiment.share)


# Ending


def keep_change(actor: Actor, experiment: Experiment, *, now: datetime) -> None:
    """A person's choice after the verdict, whatever that was."""
    from mutations.experiments import tasks

    require(actor, Role.REVIEWER, "give a change to everybody", on=experiment.target)
    with audit.atomic():
        experiment.lock()
        if experiment.serves == Serves.EVERYBODY:
            return
        if experiment.state != State.CONCLUDED or experiment.cleaned_up_at:
            raise Conflict(
                "no_verdict", "This is for a flag that has a verdict, and is still read."
            )
        if rollback := experiment.rollback:
            if rollback.state not in UNMERGED:
                raise Conflict("rolling_back", "Its rollback is already being released.")
            executions.cancel(actor, rollback)
        _amend(experiment, stop_cause="", stopped_by=None)
        _serve(experiment, Serves.EVERYBODY, now)
        audit.record(actor, "experiment.kept", experiment)
        _tell(experiment)
        if experiment.execution_id:
            tasks.enqueue_clean_up(actor, experiment)


def prepare_clean_up(actor: Actor, experiment: Experiment, *, now: datetime) -> None:
    """A change for review that leaves only the side which the flag now serves.

    To leave the old side is to undo the change, so git can do that without an implementer.
    """
    require(actor, Role.REVIEWER, "clean up after an experiment", on=experiment.target)
    if not (change := experiment.execution) or not experiment.wants_a_clean_up:
        raise Conflict("nothing_to_clean_up", f"{experiment} has nothing to clean up now.")
    if experiment.serves == Serves.NOBODY:
        executions.prepare_rollback(actor, change)
        return
    approved = change.manifest.contents
    assert approved.flag, "Only a flagged change has an experiment."
    terms = approved.flag.model_copy(update={"is_clean_up": True})
    ids = [mutation.id for mutation in approved.mutations]
    manifest = create_manifest(actor, change.manifest.analysis, ids, now=now, flag=terms)
    _amend(experiment, clean_up=manifest)
    if executions.agent_of(experiment.target) and not executions.change_of(manifest):
        executions.start_execution(actor, manifest)


def sweep(now: datetime) -> None:
    """Forget plans whose change will never ship, and who stood where once nobody can need it."""
    Experiment.objects.filter(started_at=None, execution__state__in=DROPPED).delete()
    over = Experiment.objects.filter(ended_at__lt=now - RESUMABLE_FOR).exclude(serves=Serves.SHARE)
    Assignment.objects.filter(experiment__in=over).delete()


def _serve(experiment: Experiment, serves: Serves, now: datetime) -> None:
    if serves != experiment.serves:
        share = {Serves.NOBODY: 0, Serves.EVERYBODY: 100}.get(serves, experiment.share)
        _amend(experiment, serves=serves, shares=_with_share(experiment, share, now))


def _amend(experiment: Experiment, **changes: Any) -> None:
    for name, value in changes.items():
        setattr(experiment, name, value)
    experiment.save(update_fields=list(changes))


def _with_share(experiment: Experiment, share: int, now: datetime) -> list[list[Any]]:
    return [*experiment.shares, [now.isoformat(), share]]


def _check_share(share: int) -> None:
    if not 1 <= share <= 100:
        raise Refusal("invalid_share", "The share is a percentage from 1 to 100.")


def _check_has_room(target: Target) -> None:
    if target.experiments.filter(state=State.RUNNING).count() >= MAX_RUNNING:
        raise Conflict(
            "too_many_experiments",
            f"A target may run {MAX_RUNNING} experiments at once. Switch one off first.",
        )
