"""An experiment's life: planned, running, and then switched off or concluded."""

import re
from datetime import datetime, timedelta
from typing import Any

from darwin_site.access.actors import Actor, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Conflict, NotFound, Refusal
from darwin_site.lib.wording import quoted
from mutations.experiments.models import MAX_KEY, Cause, Experiment, Measure, Serves, State
from mutations.experiments.rules.assignment import EVEN, weight_for
from mutations.targets.models import Target, lock_target

MAX_RUNNING = 20
RESUMABLE_FOR = timedelta(days=30)
KEY_RULE = f"A key has up to {MAX_KEY} letters, digits and _ . -, and starts with a letter or digit"
_KEY = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_.-]{{0,{MAX_KEY - 1}}}")


def is_key(text: str) -> bool:
    return bool(_KEY.fullmatch(text))


def find_experiment(target: Target, key: str) -> Experiment:
    if found := is_key(key) and target.experiments.filter(key=key).first():
        return found
    known = ", ".join(target.experiments.values_list("key", flat=True)[:20]) or "none"
    raise NotFound("unknown_experiment", f"{target} has no “{quoted(key)}”. It has: {known}.")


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
    experiment = draft(target, key, task, share, measure, smallest_effect)
    experiment.widens, experiment.created_by = widens, person(actor)
    with audit.atomic():
        lock_target(target.pk)
        _check_is_free(target, key)
        _check_has_room(target)
        experiment.save()
        _run(actor, experiment, "experiment.started", now)
    return experiment


def draft(
    target: Target, key: str, task: str, share: int, measure: str, smallest_effect: float | None
) -> Experiment:
    """Checked, and not saved."""
    if not is_key(key):
        raise Refusal("invalid_key", f"{KEY_RULE}.")
    if task not in (tasks := [one.id for one in target.study.tasks]):
        known = ", ".join(tasks) or "none yet"
        raise Refusal("unknown_task", f"{target} has no task “{quoted(task)}”. It has: {known}.")
    if smallest_effect is not None and not 0.001 <= smallest_effect <= 10:
        raise Refusal("invalid_effect", "The smallest effect is from 0.1 to 1,000 percent.")
    _check_share(share)
    return Experiment(
        target=target,
        key=key,
        task=task,
        share=share,
        weight=weight_for(share),
        measure=measure,
        smallest_effect=smallest_effect,
    )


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
            _amend(experiment, share=share, shares=_with_share(experiment, share, now))
            audit.record(actor, "experiment.widened", experiment, share=share)


def stop(actor: Actor, experiment: Experiment, cause: str = Cause.PERSON, *, now: datetime) -> None:
    """From now on nobody gets the change. Doing so twice is harmless."""
    require(actor, Role.REVIEWER, "switch an experiment off", on=experiment.target)
    with audit.atomic():
        experiment.lock()
        if experiment.serves == Serves.NOBODY and experiment.state != State.PLANNED:
            return
        if experiment.state != State.CONCLUDED:
            _amend(experiment, state=State.STOPPED, ended_at=now)
        _amend(
            experiment,
            serves=Serves.NOBODY,
            stop_cause=cause,
            stopped_by=person(actor),
            shares=_with_share(experiment, 0, now),
        )
        audit.record(actor, "experiment.stopped", experiment, cause=str(cause))


def resume(actor: Actor, experiment: Experiment, *, now: datetime) -> None:
    """Everybody returns to the arm that they were in."""
    require(actor, Role.REVIEWER, "switch an experiment on", on=experiment.target)
    with audit.atomic():
        lock_target(experiment.target_id)
        experiment.lock()
        if experiment.is_running:
            return
        if why := why_not_resumable(experiment, now):
            raise Conflict("cannot_resume", why)
        _check_has_room(experiment.target)
        _run(actor, experiment, "experiment.resumed", now)


def why_not_resumable(experiment: Experiment, now: datetime) -> str:
    again = "To try again, start an experiment with a new key."
    if experiment.state == State.PLANNED:
        return f"{experiment} starts by itself when production runs its change."
    if experiment.state == State.CONCLUDED:
        return f"{experiment} has its verdict. {again}"
    if experiment.stop_cause != Cause.PERSON:
        return f"{experiment.get_stop_cause_display()}, so {experiment} stays off. {again}"
    if experiment.ended_at and now - experiment.ended_at > RESUMABLE_FOR:
        return f"{experiment} has been off for over {RESUMABLE_FOR.days} days. {again}"
    return ""


def _run(actor: Actor, experiment: Experiment, action: str, now: datetime) -> None:
    _amend(
        experiment,
        state=State.RUNNING,
        serves=Serves.SHARE,
        started_at=experiment.started_at or now,
        ended_at=None,
        stop_cause="",
        stopped_by=None,
        shares=_with_share(experiment, experiment.share, now),
    )
    audit.record(actor, action, experiment, share=experiment.share)


def _amend(experiment: Experiment, **changes: Any) -> None:
    for name, value in changes.items():
        setattr(experiment, name, value)
    experiment.save(update_fields=list(changes))


def _with_share(experiment: Experiment, share: int, now: datetime) -> list[list[Any]]:
    return [*experiment.shares, [now.isoformat(), share]]


def _check_share(share: int) -> None:
    if not 1 <= share <= 100:
        raise Refusal("invalid_share", "The share is a percentage from 1 to 100.")


def _check_is_free(target: Target, key: str) -> None:
    if target.experiments.filter(key__iexact=key).exists():
        raise Conflict("key_taken", f"{target} has had an experiment {key}. Choose a new key.")


def _check_has_room(target: Target) -> None:
    if target.experiments.filter(state=State.RUNNING).count() >= MAX_RUNNING:
        raise Conflict(
            "too_many_experiments",
            f"A target may run {MAX_RUNNING} experiments at once. Switch one off first.",
        )
