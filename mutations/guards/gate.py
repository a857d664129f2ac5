"""A skill that a change has broken stops its release, until a reviewer says why it should not."""

from datetime import datetime

from darwin_site.access.actors import Actor, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from mutations.delivery import release
from mutations.delivery.models import Execution
from mutations.delivery.states import IN_REVIEW
from mutations.guards.models import Status, Trial, TrialQuerySet

MAX_REASON = 2_000

_WHY = {
    Status.BROKEN: "A skill that passed before this change does not pass now.",
    Status.INTERRUPTED: "The skills were interrupted. Replay them again.",
    Status.RUNNING: "The skills are still being replayed.",
}


def blocking(execution: Execution) -> TrialQuerySet:
    """By commit and not by round, since a round that validates the merge again keeps its head."""
    if execution.state not in IN_REVIEW:
        return Trial.objects.none()
    head = execution.current_round.head_sha
    return Trial.objects.filter(execution=execution, commit=head).blocking()


def blocker(execution: Execution) -> str:
    found = set(blocking(execution).values_list("status", flat=True))
    return next((why for status, why in _WHY.items() if status in found), "")


def override(actor: Actor, trial: Trial, *, reason: str, seen: str, now: datetime) -> None:
    """`seen` is the status that the reviewer's page showed. It covers this trial and no other."""
    require(actor, Role.REVIEWER, "override a skill")
    if not 0 < len(reason.strip()) <= MAX_REASON:
        raise Refusal("no_reason", f"Say why, in up to {MAX_REASON:,} characters.")
    execution = trial.execution
    with audit.atomic():
        execution.lock()
        if release.needs_somebody_else(actor, execution):
            raise Refusal("own_change", "You started this change, so somebody else must decide.")
        unchanged = blocking(execution).filter(pk=trial.pk, status=seen)
        if not unchanged.update(
            overridden_by=person(actor), overridden_at=now, override_reason=reason.strip()
        ):
            raise Refusal("trial_changed", "The skills' results have changed. Read them again.")
        audit.record(actor, "trial.overridden", trial, head=trial.commit, status=seen)
