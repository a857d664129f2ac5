"""A skill that a change has broken stops its release, until a reviewer says why it should not."""

from datetime import datetime, timedelta

from django.utils import timezone

from darwin_site.access.actors import Actor, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from mutations.delivery import host_previews, release
from mutations.delivery.models import Execution
from mutations.delivery.states import IN_REVIEW
from mutations.guards.models import Status, Trial, TrialQuerySet
from mutations.guards.skills import Guard, for_own_preview, for_site, guards_of

MAX_REASON = 2_000
HOST_AWAITED_FOR = timedelta(minutes=30)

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
    if execution.state not in IN_REVIEW:
        return ""
    found = set(blocking(execution).values_list("status", flat=True))
    return next((why for status, why in _WHY.items() if status in found), "") or _owed(execution)


def untried(execution: Execution) -> list[Guard]:
    """The target's skills that no trial of the head in review has taken up."""
    head = execution.current_round.head_sha
    tried = set(execution.trials.filter(commit=head).values_list("comparisons__skill", flat=True))
    return [guard for guard in guards_of(execution.target) if guard.skill.pk not in tried]


def _owed(execution: Execution) -> str:
    """A change must not get out ahead of a skill that could have been tried on it."""
    guards, round_ = untried(execution), execution.current_round
    if for_own_preview(guards, round_) or for_site(guards, round_.host_preview_url):
        return "A skill was approved after this review opened. Replay the skills."
    is_awaited = round_.opened_at and timezone.now() - round_.opened_at < HOST_AWAITED_FOR
    is_building = round_.host_preview_note == host_previews.BUILDING
    if is_building and is_awaited and any(guard.may_visit_a_host for guard in guards):
        return "The skills wait for the host to build its preview."
    return ""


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
        if not blocking(execution).filter(pk=trial.pk, status=seen).exists():
            raise Refusal("trial_changed", "The skills' results have changed. Read them again.")
        trial.overrides.create(
            seen=seen, reason=reason.strip(), given_by=person(actor), created_at=now
        )
        audit.record(actor, "trial.overridden", trial, head=trial.commit, status=seen)
