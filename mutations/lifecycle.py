"""What each step of the loop sets going in the other apps, and what may stop it.

The apps import one way, from `memory` down to `targets`. Where a lower one needs a higher one, it
calls a function here. This module imports them all, so a service imports it inside the function
that calls it.

Each `after_` and `before_` function runs in the transaction of the change that it follows or
precedes, so both are stored or neither is. Slow work is only enqueued.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from django.utils import timezone

from darwin_site.access.actors import Actor
from darwin_site.jobs.engine import JobRun
from mutations.alerts.models import Alert, Digest
from mutations.delivery.models import Execution
from mutations.delivery.queries import changes_from
from mutations.delivery.services import executions, issues, previews
from mutations.delivery.states import ReleaseBlocker
from mutations.demo import examples
from mutations.experiments import flags
from mutations.experiments import services as experiments
from mutations.experiments.models import Experiment
from mutations.frictions import services as frictions
from mutations.frictions.models import Friction
from mutations.genome import tasks as measurement
from mutations.genome.models import Outcome
from mutations.guards import gate
from mutations.guards.services import trials
from mutations.memory import services as memory
from mutations.memory.queries import recall, rolled_back
from mutations.notices import triggers
from mutations.notices.models import Webhook
from mutations.observations.models import EvidencePack
from mutations.observations.retention.rules.redaction import Redaction
from mutations.observations.rules.events import Event
from mutations.observations.rules.evidence import Signal
from mutations.portfolio.models import Manifest
from mutations.portfolio.rules.checks import RolledBackChange
from mutations.portfolio.rules.prompt import Note
from mutations.redaction import redact_changes, round_under_way
from mutations.targets.models import Target

# Working on a friction


def open_issue(
    run: JobRun, target: Target, title: str, body: str, *, marker: str, since: datetime
) -> str:
    """On the target's forge, unless one has had `marker` since then. Gives its address."""
    return issues.open_issue(run, target, title, body, marker, since)


def send_friction(webhook: Webhook, title: str, body: str, path: str) -> str:
    """Gives the key of the job that delivers it."""
    return triggers.friction_sent(webhook, title, body, path)


def after_return(friction: Friction, title: str, figures: str) -> None:
    """One that was fixed or dismissed has come back."""
    triggers.friction_returned(friction, title, figures)


# Watching


def after_alert(alert: Alert) -> None:
    triggers.alert_raised(alert)


def after_digest(digest: Digest) -> None:
    triggers.digest_written(digest)


# Proposing


def notes_for(
    actor: Actor, target: Target, signals: Sequence[Signal], labels: Mapping[str, str]
) -> list[Note]:
    """What a model is told of the past, best first. It holds only what `actor` may read."""
    return recall(actor, target, signals, labels)


def after_fix_requested(actor: Actor, pack: EvidencePack, signals: Sequence[Signal]) -> None:
    """Somebody pressed Fix this. In the demo, an example may answer the friction."""
    examples.offer(actor, pack, signals)


def rolled_back_changes(target: Target) -> list[RolledBackChange]:
    """A proposal that repeats one of these is flagged."""
    return list(rolled_back(target))


def changes_of(manifests: Sequence[Manifest]) -> list[Execution | None]:
    """What became of each approval, for the pages of Mutations to show."""
    return changes_from(manifests)


def suggested_patch(manifest: Manifest) -> str:
    """Only the demo's examples come with one."""
    return examples.patch_for(manifest)


# Reviewing


def after_start(execution: Execution) -> None:
    """A change has been made from a manifest. A rollback is none, nor is a clean-up a fix."""
    if execution.flag and execution.flag.is_clean_up:
        return
    frictions.begin_fix(execution, execution.manifest.pack, _cited(execution), execution.created_at)


def _cited(execution: Execution) -> set[str]:
    return {citation.id for citation in execution.manifest.contents.citations}


def after_failure(execution: Execution) -> None:
    """A round has failed, and `execution.problem` says why."""
    triggers.execution_failed(execution)


def after_review_opened(execution: Execution) -> None:
    """A round has passed its checks, and waits for a reviewer."""
    experiments.reserve(execution)
    trials.try_previews(execution)
    triggers.review_waits(execution)


def is_preview(target: Target, origin: str) -> bool:
    return previews.is_preview(target, origin)


def after_host_preview(execution: Execution) -> None:
    """There is news of the preview that the application's host builds."""
    trials.try_host_preview(execution)


def after_rejection(execution: Execution) -> None:
    """A reviewer has rejected it, or its pull request was closed on the forge."""
    frictions.withdraw_fix(execution, "rejected")
    memory.remember(execution)


def after_cancellation(execution: Execution) -> None:
    frictions.withdraw_fix(execution, "cancelled")


# Releasing


def release_blocker(execution: Execution) -> ReleaseBlocker | None:
    """Asked when a reviewer approves, and again just before the merge."""
    return experiments.release_blocker(execution) or gate.blocker(execution)


def after_revalidation(execution: Execution) -> None:
    """An approved change has passed its checks again, on a newer base."""
    trials.try_own_preview(execution)


def after_release(execution: Execution) -> None:
    """Production is verified to run a change, or its rollback."""
    if execution.reverts:
        frictions.withdraw_fix(execution.reverts, "rolled back")
    elif (deployment := execution.deployment) and (fix := experiments.completed_by(execution)):
        frictions.finish_fix(fix, fix.manifest.pack, _cited(fix), deployment.verified_at)
    trials.try_production(execution)
    experiments.after_release(execution, now=timezone.now())
    measurement.after_release(execution)


# Experimenting


def is_flag_taken(target: Target, key: str) -> bool:
    return experiments.is_taken(target, key)


def after_experiment(experiment: Experiment) -> None:
    """It has a verdict, or has been switched off or on, or its flag has been removed."""
    triggers.experiment_ended(experiment)
    if experiment.execution:
        memory.remember(experiment.execution)


def serves_flags(target: Target) -> bool:
    """Whether its tracker is to load the module that asks for them."""
    return flags.serves_flags(target)


def uncounted_exposures(target: Target, events: Iterable[Event]) -> set[str]:
    """The ids of those that another tool's SDK reports of people who are in no arm."""
    return flags.uncounted(target, events)


# Measuring


def after_outcome(outcome: Outcome) -> None:
    """A change has been measured, or a rollback has ended its measurement."""
    triggers.outcome_stored(outcome)
    memory.remember(outcome.execution)


# Erasing a participant


def redaction_blocker(target: Target) -> str:
    """Why the erasure must wait, or an empty text."""
    return round_under_way(target)


def forget_participants(target: Target, participants: Collection[str]) -> None:
    """What is kept under their ids, besides their events."""
    flags.forget(target, participants)


def redact(target: Target, redaction: Redaction) -> int:
    """Take a participant's names out of all that follows the evidence. Returns how much changed."""
    parts = frictions.redact, redact_changes, memory.redact
    return sum(part(target, redaction) for part in parts)


def redacted_subjects(target: Target) -> dict[str, str]:
    """By commit, what to show in place of a subject that git still has their name in."""
    changes = target.executions.exclude(merged_sha="").exclude(manifest__redacted_hash="")
    return {change.merged_sha: change.title for change in changes.select_related("manifest")}


# Deleting a target


def deletion_blocker(target: Target) -> str:
    """Why it cannot be deleted now, or an empty text."""
    return executions.unfinished_work(target)


def before_deletion(target: Target) -> None:
    """Its rows go with it. This removes what is kept of it elsewhere."""
    memory.forget(target)
