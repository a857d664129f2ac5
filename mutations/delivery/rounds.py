"""One round: obtain a change, check it, and open its review."""

from functools import partial

from django.conf import settings
from django.db import transaction

from darwin_site.access.actors import Actor, System, person
from darwin_site.addresses import preview_host
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.jobs.kinds import job
from darwin_site.jobs.lifecycle import Run
from darwin_site.jobs.models import Job, Queue
from mutations.delivery import previews, running
from mutations.delivery.forges import forge_of
from mutations.delivery.models import Execution, Implementer, Round
from mutations.delivery.states import State
from mutations.targets.contract import read_contract
from mutations.targets.models import Purpose
from mutations.targets.variables import variables_for

PREVIEW_SECONDS = 2 * 60 * 60
MAX_ROUNDS = 50


class _Overtaken(Exception):
    """The execution was cancelled, or went on to another round."""


def commit_message(execution: Execution) -> str:
    contents = execution.manifest.contents
    if execution.reverts:
        body = f"This undoes commit {execution.reverts.merged_sha}."
    else:
        body = "\n\n".join(mutation.hypothesis for mutation in contents.mutations)
    evidence = f"Darwin-Evidence: {contents.evidence_hash} ({contents.evidence_class})"
    return f"{execution.title}\n\n{body}\n\nDarwin-Manifest: {execution.manifest.hash}\n{evidence}"


def begin_round(
    actor: Actor,
    execution: Execution,
    implementer: Implementer,
    *,
    instruction: str = "",
    reason: str = "",
    branch: str = "",
) -> bool:
    """False if somebody else began one first."""
    number = execution.round_number + 1
    if number > MAX_ROUNDS:
        raise Refusal("too_many_rounds", f"An execution may have {MAX_ROUNDS} rounds. Cancel it.")
    with audit.atomic():
        if not execution.move(State.QUEUED, round_number=number, released_by=None):
            return False
        new = execution.rounds.create(
            number=number,
            started_by=person(actor),
            implementer=implementer,
            instruction=instruction,
            reason=reason,
            branch=branch or f"darwin/{execution.public_id}-{number}",
        )
        run_round.enqueue(actor, key=round_key(new), title=execution.title, round_id=new.public_id)
        end_previews(execution)
        audit.record(actor, "execution.queued", execution, round=number, by=implementer.value)
    return True


def round_key(round_: Round) -> str:
    return f"round:{round_.public_id}"


def _load(round_id: str) -> tuple[Round, Execution]:
    round_ = Round.objects.select_related("execution__target").get(public_id=round_id)
    # Pinned, so that moves made for this round fail once the execution has begun another.
    round_.execution.round_number = round_.number
    return round_, round_.execution


def _mark_failed(failed: Job) -> None:
    round_, execution = _load(failed.arguments["round_id"])
    Round.objects.filter(pk=round_.pk).update(failure=failed.error)
    if execution.move(State.FAILED, problem_code=failed.error_code, problem=failed.error):
        audit.record(System.DARWIN, "execution.failed", execution, code=failed.error_code)


# Not repeatable: a coding agent costs money, so only a person starts it again.
@job("delivery.run_round", queue=Queue.LONG, repeatable=False, on_failure=_mark_failed)
def run_round(run: Run, *, round_id: str) -> None:
    round_, execution = _load(round_id)
    try:
        result = _run_runner(run, round_, execution)
    except _Overtaken:
        return
    if not result.ok:
        raise Refusal(result.code, result.message)
    _open_review(round_, execution)


def _run_runner(run: Run, round_: Round, execution: Execution) -> running.RunResult:
    def on_stage(stage: str) -> None:
        with audit.atomic():
            if not execution.move(State(stage)):
                raise _Overtaken
            audit.record(System.DARWIN, f"execution.{stage}", execution)
        run.progress(stage.capitalize())

    def pulse() -> None:
        if not Execution.objects.filter(pk=execution.pk, state=execution.state).exists():
            raise _Overtaken

    request = running.RunRequest(
        repository=execution.target.open_repository().path,
        manifest=execution.manifest.canonical,
        manifest_hash=execution.manifest.hash,
        implementer=_source(round_, execution),
        hide=[settings.DARWIN_HOME],
        implementer_variables=variables_for(execution.target, Purpose.IMPLEMENTER),
        validation_variables=variables_for(execution.target, Purpose.VALIDATION),
    )
    result = running.run(request, on_stage=on_stage, pulse=pulse)
    round_.base_sha, round_.patch = result.base_sha, result.patch
    round_.files = [file.model_dump() for file in result.files]
    round_.checks = [check.model_dump() for check in result.checks]
    round_.report = result.report
    round_.sandboxed = result.sandboxed if result.checks or result.report else None
    if isinstance(request.implementer, running.Merge):
        round_.head_sha = request.implementer.head
    round_.save()
    return result


def _source(
    round_: Round, execution: Execution
) -> running.Command | running.Patch | running.Revert | running.Merge:
    if round_.implementer == Implementer.COMMAND:
        return running.Command(round_.instruction)
    if round_.implementer == Implementer.PATCH:
        return running.Patch(round_.instruction)
    forge = forge_of(execution.target)
    tip = forge.head(execution.manifest.contents.repository.default_branch)
    if execution.reverts and round_.implementer == Implementer.REVERT:
        return running.Revert(execution.reverts.merged_sha, onto=tip)
    return running.Merge(forge.head(round_.branch), onto=tip, rollback=bool(execution.reverts))


def _open_review(round_: Round, execution: Execution) -> None:
    head = round_.head_sha or forge_of(execution.target).publish(
        round_.branch, round_.base_sha, round_.patch, commit_message(execution)
    )
    has_preview = read_contract(execution.target.open_repository(), round_.base_sha).preview
    with audit.atomic():
        Round.objects.filter(pk=round_.pk).update(head_sha=head)
        if execution.move(State.PULL_REQUEST_OPEN):
            if has_preview:
                queue_preview(System.DARWIN, round_)
            audit.record(System.DARWIN, "execution.review_opened", execution, head=head)


def preview_key(round_: Round) -> str:
    return f"preview:{round_.public_id}"


def queue_preview(actor: Actor, round_: Round) -> None:
    start_preview.enqueue(
        actor, key=preview_key(round_), title="Starting the preview", round_id=round_.public_id
    )


@job("delivery.start_preview", queue=Queue.LONG)
def start_preview(run: Run, *, round_id: str) -> None:
    round_, execution = _load(round_id)
    repository, host = execution.target.open_repository(), preview_host()
    port = previews.start(
        repository,
        round_.head_sha,
        read_contract(repository, round_.base_sha),
        folder=round_.preview_folder,
        host=host,
        hide=[settings.DARWIN_HOME],
        seconds=PREVIEW_SECONDS,
        variables=variables_for(execution.target, Purpose.VALIDATION),
    )
    with audit.atomic():
        if execution.move(State.PREVIEW_READY):
            Round.objects.filter(pk=round_.pk).update(preview_url=f"http://{host}:{port}/")
            audit.record(System.DARWIN, "execution.preview_ready", execution)
            return
    previews.stop(round_.preview_folder)


def end_previews(execution: Execution) -> None:
    for round_ in execution.rounds.exclude(preview_url="").only("public_id", "execution"):
        transaction.on_commit(partial(previews.stop, round_.preview_folder))
