"""One round: what the runner is asked for, what it produces, and the opening of its review."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.utils import timezone

from darwin_site.access.actors import Actor, System, person
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from mutations.delivery import runner_client
from mutations.delivery.forges.factory import forge_of
from mutations.delivery.models import AGENTS, Execution, Implementer, Round
from mutations.delivery.services import previews, publication
from mutations.delivery.states import WORKING, State
from mutations.targets.models import Purpose, RunsOn
from mutations.targets.repository import read_contract
from mutations.targets.services import variables_for

MAX_ROUNDS = 50
MAX_OUTPUT_CHARACTERS = 8_000


class _NoLongerWanted(Exception):
    """The execution was cancelled, or was merged or closed on the forge."""


def begin_round(
    actor: Actor, execution: Execution, implementer: Implementer, **fields: Any
) -> bool:
    """`fields` are the new `Round`'s. False if somebody else began one first."""
    from mutations.delivery import tasks
    from mutations.delivery.actions import services as actions  # which imports this module

    number, keeps_approval = execution.round_number + 1, fields.get("keeps_approval")
    # A release limits its own revalidations, so a busy default branch uses up no rounds.
    if not keeps_approval and execution.rounds.filter(keeps_approval=False).count() >= MAX_ROUNDS:
        raise Refusal("too_many_rounds", f"A change may have {MAX_ROUNDS} rounds. Cancel it.")
    approver = execution.released_by if keeps_approval else None
    with audit.atomic():
        if not execution.move(
            State.QUEUED, round_number=number, released_by=approver, merge_request=""
        ):
            return False
        fields.setdefault("started_by", person(actor))
        new = execution.rounds.create(number=number, implementer=implementer, **fields)
        if execution.target.runs_on == RunsOn.WORKER:
            tasks.run_round.enqueue(
                actor,
                on=execution.target,
                key=round_key(new),
                title=execution.title,
                round_id=new.public_id,
            )
        else:
            actions.begin_dispatch(new, actor)
        previews.end_previews(execution)
        audit.record(actor, "execution.queued", execution, round=number, by=implementer.value)
    return True


def recheck(actor: Actor, execution: Execution, *, head: str, base: str, **fields: Any) -> None:
    """Review `head` afresh, as merged into `base`. That makes nobody a starter of the change."""
    begin_round(
        actor,
        execution,
        Implementer.RECHECK,
        head_sha=head,
        source_sha=head,
        base_sha=base,
        started_by=None,
        **fields,
    )


def round_key(round_: Round) -> str:
    return f"round:{round_.public_id}"


def opening_key(round_: Round) -> str:
    return f"opening:{round_.public_id}"


def load(round_id: str) -> Round:
    return Round.objects.select_related("execution__target").get(public_id=round_id)


def is_working(round_: Round) -> bool:
    """Whether a runner's news about this round is still wanted."""
    return Round.objects.filter(pk=round_.pk, ended_at=None, execution__state__in=WORKING).exists()


def run_on_worker(
    round_: Round, request: runner_client.RunnerRequest, progress: Callable[[str], None]
) -> None:
    def pulse() -> None:
        if not is_working(round_):
            raise _NoLongerWanted

    def on_stage(stage: str) -> None:
        if not enter_stage(round_, stage):
            raise _NoLongerWanted
        progress(stage.capitalize())

    with suppress(_NoLongerWanted):
        record_result(round_, runner_client.run(request, on_stage=on_stage, pulse=pulse))


def enter_stage(round_: Round, stage: str) -> bool:
    """False for a step that is repeated, backward or too late. One that was missed is made up."""
    with audit.atomic():
        round_.execution.lock()
        return is_working(round_) and _advance(round_.execution, State(stage))


def record_result(round_: Round, result: runner_client.RunnerResult) -> bool:
    """Keep what the runner produced, and go on to the review. False if repeated or too late."""
    from mutations.delivery import tasks

    execution = round_.execution
    with audit.atomic():
        execution.lock()
        if not is_working(round_):
            return False
        round_.refresh_from_db(fields=["base_sha"])
        round_.amend(
            ended_at=timezone.now(),
            patch=result.patch,
            files=[file.model_dump() for file in result.files],
            checks=[check.model_dump() for check in result.checks],
            report=result.report,
            sandboxed=result.sandboxed if result.checks or result.report else None,
        )
        if not result.ok:
            fail(round_, result.code, result.message)
        elif result.base_sha != round_.base_sha:
            fail(round_, "wrong_base", f"The runner did not work on {round_.base_sha[:12]}.")
        else:
            _advance(execution, State.VALIDATING)
            tasks.open_review.enqueue(
                System.DARWIN,
                on=execution.target,
                key=opening_key(round_),
                title="Opening the review",
                round_id=round_.public_id,
            )
    return True


def publish(round_: Round) -> None:
    """Push a round that has passed, and make sure of its pull request."""
    if _is_under_way(round_):
        try:
            publication.publish(round_)
        except Refusal as refusal:
            if refusal.code != "workflows_changed" or not _move_onto_newer_workflows(round_):
                raise
    if round_.head_sha:
        publication.open_pull_request(round_)


def _move_onto_newer_workflows(round_: Round) -> bool:
    """GitHub takes an old workflow file from few tokens, so the same change goes onto the tip."""
    execution = round_.execution
    tip = forge_of(execution.target).head(execution.into)
    if tip == round_.base_sha:
        return False
    implementer, instruction = Implementer(round_.implementer), round_.instruction
    if implementer in AGENTS:  # its work is kept, and not paid for again
        implementer, instruction = Implementer.MOVED, round_.patch
    reason = f"The workflows of {execution.into} have changed, so this is validated on its tip."
    with audit.atomic():
        execution.lock()
        if _is_under_way(round_) and execution.move(State.FAILED):
            begin_round(
                System.DARWIN,
                execution,
                implementer,
                instruction=instruction,
                base_sha=tip,
                source_sha=round_.source_sha,
                reason=reason,
            )
    return True


def open_review(round_: Round) -> None:
    from mutations import lifecycle

    execution = round_.execution
    has_preview = read_contract(execution.target.open_repository(), round_.base_sha).preview
    with audit.atomic():
        execution.lock()
        if not _is_under_way(round_):
            return
        execution.move(State.PULL_REQUEST_OPEN)
        round_.amend(opened_at=timezone.now())
        if round_.keeps_approval:
            execution.move(State.RELEASING)
            lifecycle.after_revalidation(execution)
            audit.record(System.DARWIN, "execution.validated_again", execution)
            return
        if has_preview:
            previews.queue_preview(System.DARWIN, round_)
        lifecycle.after_review_opened(execution)
        audit.record(System.DARWIN, "execution.review_opened", execution, head=round_.head_sha)


def fail(round_: Round, code: str, message: str) -> bool:
    """False if the round has already failed, opened its review or been superseded."""
    from mutations import lifecycle

    execution = round_.execution
    with audit.atomic():
        execution.lock()
        if not _is_under_way(round_):
            return False
        execution.move(State.FAILED, problem_code=code, problem=message, released_by=None)
        round_.amend(failure=message, ended_at=round_.ended_at or timezone.now())
        lifecycle.after_failure(execution)
        audit.record(System.DARWIN, "execution.failed", execution, code=code)
    return True


def stop_work(execution: Execution) -> None:
    """Stop the runner and the previews of an execution that has been merged or dropped."""
    from mutations.delivery.actions import services as actions  # which imports this module

    previews.end_previews(execution)
    for round_ in execution.rounds.filter(ended_at=None):
        round_.amend(ended_at=timezone.now())
        actions.abandon_dispatch(round_)


def _is_under_way(round_: Round) -> bool:
    return round_.execution.round_number == round_.number and round_.execution.state in WORKING


def _advance(execution: Execution, stage: State) -> bool:
    steps = WORKING[WORKING.index(State(execution.state)) + 1 : WORKING.index(stage) + 1]
    for step in steps:
        execution.move(step)
        audit.record(System.DARWIN, f"execution.{step}", execution)
    return bool(steps)


# What the runner is asked to do, wherever it runs.


def request_for(round_: Round) -> runner_client.RunnerRequest:
    """The first call fixes the round's commits, so every later one gives the same request."""
    execution, target = round_.execution, round_.execution.target
    if not round_.base_sha:
        _fix_commits(round_)
    return runner_client.RunnerRequest(
        repository=target.open_repository().path,
        manifest=execution.manifest.canonical,
        manifest_hash=execution.manifest.text_hash,
        implementer=_source_of(round_),
        revision=_revision_of(round_) if round_.implementer in AGENTS else None,
        confinement=runner_client.confinement_of(target),
        implementer_variables=variables_for(target, Purpose.IMPLEMENTER),
        validation_variables=variables_for(target, Purpose.VALIDATION),
    )


def _fix_commits(round_: Round) -> None:
    execution, forge = round_.execution, forge_of(round_.execution.target)
    # A branch is read before the base, so that it cannot hold newer commits of the base.
    source = forge.head(round_.instruction) if round_.implementer == Implementer.BRANCH else ""
    tip = forge.head(execution.into)
    on_tip = round_.implementer in (Implementer.BRANCH, Implementer.REVERT)
    base = tip if on_tip else execution.working_base
    Round.objects.filter(pk=round_.pk, base_sha="").update(base_sha=base, source_sha=source)
    round_.refresh_from_db(fields=["base_sha", "source_sha"])


def _source_of(round_: Round) -> runner_client.Source:
    undone, base = round_.execution.reverts, round_.base_sha
    if round_.implementer == Implementer.COMMAND:
        return runner_client.CommandSource(round_.instruction, onto=base)
    if round_.implementer in AGENTS:
        return runner_client.AgentSource(round_.implementer, onto=base)
    if round_.implementer in (Implementer.PATCH, Implementer.SUBMITTED, Implementer.MOVED):
        return runner_client.PatchSource(round_.instruction, onto=base)
    if undone and round_.implementer == Implementer.REVERT:
        return runner_client.RevertSource(undone.merged_sha, onto=base, since=undone.merged_onto)
    return runner_client.MergeSource(round_.source_sha, onto=base, rollback=bool(undone))


def _revision_of(round_: Round) -> runner_client.Revision | None:
    earlier = round_.execution.rounds.filter(number__lt=round_.number)
    previous = earlier.first()
    # What was asked for stands until a round has passed, however many fail on the way.
    reviewed = earlier.exclude(opened_at=None).first()
    retries = earlier.filter(number__gt=reviewed.number if reviewed else 0).reverse()
    notes = [reviewed.change_request if reviewed else "", *retries.values_list("note", flat=True)]
    note = "\n\n".join(filter(None, [*notes, round_.note]))
    if previous is None:
        return runner_client.Revision(note=note) if note else None
    patch = earlier.exclude(patch="").values_list("patch", flat=True).first() or ""
    return runner_client.Revision(patch=patch, note=note, output=_what_failed(previous))


def _what_failed(round_: Round) -> str:
    checks = [
        f"$ {check['command']}\n{check['output'][-MAX_OUTPUT_CHARACTERS:]}"
        for check in round_.checks
        if not check["passed"]
    ]
    on_forge = [requirement["text"] for requirement in round_.requirements if requirement["failed"]]
    return "\n\n".join(filter(None, [round_.failure, *checks, *on_forge]))
