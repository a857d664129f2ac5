"""Replaying a target's skills before and after a change."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Literal

from django.utils import timezone

from darwin_site.access.actors import Actor, System, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.jobs.kinds import job
from darwin_site.jobs.lifecycle import Run
from darwin_site.jobs.models import Job, Queue
from harness.models import Health, Replay, Skill
from harness.origins import origin
from harness.services import heals, replays
from mutations.delivery import release
from mutations.delivery.models import Execution
from mutations.delivery.states import IN_REVIEW, UNMERGED, State
from mutations.guards import sites
from mutations.guards.models import Comparison, Place, Status, Trial
from mutations.guards.skills import Guard, for_own_preview, for_site, guards_of

Side = Literal["before", "after"]
Site = Callable[[], AbstractContextManager[str]]


def try_own_preview(execution: Execution, actor: Actor = System.DARWIN) -> Trial | None:
    round_ = execution.current_round
    guards = for_own_preview(guards_of(execution.target), round_)
    return _begin(actor, execution, guards, place=Place.PREVIEW, commit=round_.head_sha)


def try_host_preview(execution: Execution, actor: Actor = System.DARWIN) -> Trial | None:
    round_ = execution.current_round
    url = round_.host_preview_url
    guards = for_site(guards_of(execution.target), url)
    return _begin(actor, execution, guards, place=Place.HOST, commit=round_.head_sha, url=url)


def try_production(execution: Execution, actor: Actor = System.DARWIN) -> Trial | None:
    url, commit = execution.target.production_url, execution.merged_sha
    guards = for_site(guards_of(execution.target), url)
    return _begin(actor, execution, guards, place=Place.PRODUCTION, commit=commit, url=url)


def try_again(actor: Actor, execution: Execution) -> None:
    """With the skills that are promoted now. Earlier trials stay on record."""
    require(actor, Role.OPERATOR, "replay a target's skills")
    with audit.atomic():
        execution.lock()
        if execution.trials.filter(status=Status.RUNNING).exists():
            raise Refusal("trial_running", "The skills are already being replayed.")
        if execution.state in IN_REVIEW:
            begun = [try_own_preview(execution, actor), try_host_preview(execution, actor)]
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
        Comparison.objects.bulk_create(Comparison(trial=trial, skill=g.skill) for g in guards)
        run_trial.enqueue(
            actor, key=trial.job_key, title=f"{trial}: {execution}", trial_id=trial.public_id
        )
        audit.record(actor, "trial.started", trial, execution=execution.public_id)
    return trial


def _interrupted(failed: Job) -> None:
    running = Trial.objects.filter(public_id=failed.arguments["trial_id"], status=Status.RUNNING)
    running.update(status=Status.INTERRUPTED, problem=failed.error)


# Not repeatable: a skill acts on the site that it visits.
@job("guards.run_trial", queue=Queue.LONG, repeatable=False, on_failure=_interrupted)
def run_trial(run: Run, *, trial_id: str) -> str:
    trial = Trial.objects.select_related("execution__target").get(public_id=trial_id)
    problems = [_replay_all(run, trial, side, site) for side, site in _prepare(trial).items()]
    _keep_earlier_breaks(trial)
    findings = [each.finding for each in trial.comparisons.select_related("before", "after")]
    if broken := sum(finding.blocks for finding in findings):
        trial.status = Status.BROKEN
    else:
        trial.status = Status.PASSED if all(f.passes for f in findings) else Status.UNVERIFIED
    trial.problem = "\n".join(filter(None, [trial.problem, *problems]))
    with audit.atomic():
        trial.save(update_fields=["status", "problem", "compared_with"])
        if broken and trial.place != Place.PRODUCTION:
            _take_back_release(trial)
        audit.record(System.DARWIN, "trial.finished", trial, broken=broken)
    return trial.get_absolute_url()


def _take_back_release(trial: Trial) -> None:
    """Its reviewer chose not to wait, and has not seen this. It may be too late to stop."""
    execution = trial.execution
    execution.lock()
    if execution.current_round.head_sha == trial.commit:
        with suppress(Refusal):
            release.stop(System.DARWIN, execution)


def _prepare(trial: Trial) -> dict[Side, Site]:
    """Settle what the change is compared with, and give the sides that are left to replay."""
    execution, target = trial.execution, trial.execution.target
    if trial.place == Place.PRODUCTION:
        for comparison in trial.comparisons.select_related("skill"):
            comparison.before = _before_release(trial, comparison.skill)
            comparison.save(update_fields=["before"])
        return {"after": lambda: nullcontext(origin(trial.url))}

    if trial.place == Place.HOST:
        live = target.deployments.current()
        trial.compared_with = live.commit_sha if live else ""
        try:
            preview = sites.open_site(trial.url)
        except Refusal as refusal:  # no fault of the change, so neither side is tried
            trial.problem = f"The host's preview: {refusal.message}"
            return {}
        return {
            "before": lambda: nullcontext(_production(trial)),
            "after": lambda: nullcontext(preview),
        }

    round_ = execution.rounds.filter(head_sha=trial.commit).latest("number")
    # The default branch may have gained things since, which this head cannot be blamed for lacking.
    trial.compared_with = target.open_repository().merge_base(round_.base_sha, trial.commit)
    return {
        "before": lambda: sites.throwaway_preview(trial, round_, trial.compared_with),
        "after": lambda: sites.throwaway_preview(trial, round_, trial.commit),
    }


def _before_release(trial: Trial, skill: Skill) -> Replay | None:
    """Its last replay on production. A new skill has none, and the review's base stands in."""
    execution = trial.execution
    judged = skill.replays.filter(inputs={}, finished_at__lt=execution.merged_at).exclude(
        status=Health.UNVERIFIED
    )
    in_review = judged.filter(pk__in=execution.trials.values("comparisons__before"))
    return judged.filter(base_url=origin(trial.url)).first() or in_review.first()


def _keep_earlier_breaks(trial: Trial) -> None:
    """Only a pass clears a break. A base that fails by chance the second time does not."""
    comparisons = Comparison.objects.select_related("before", "after")
    same = {f"trial__{name}": getattr(trial, name) for name in ("execution", "commit", "place")}
    earlier = comparisons.filter(**same, trial__lt=trial)
    settled = {each.skill_id: each for each in earlier if each.finding.is_conclusive}
    for comparison in comparisons.filter(trial=trial, skill__in=settled):
        last = settled[comparison.skill_id]
        if last.finding.blocks and not comparison.finding.is_conclusive:
            comparison.before = last.before
            comparison.save(update_fields=["before"])


def _production(trial: Trial) -> str:
    if not (url := trial.execution.target.production_url):
        raise Refusal("no_production", "The target has no production address to compare with.")
    return origin(url)


def _replay_all(run: Run, trial: Trial, side: Side, site: Site) -> str:
    """Say why this side could not be tried, if it could not."""
    _require_wanted(trial)
    run.progress(f"Opening the application as it is {side} the change")
    try:
        with site() as url:
            for comparison in trial.comparisons.select_related("skill__contract"):
                run.progress(f"Replaying {comparison.skill} {side} the change")
                _replay(comparison, side, url, keeps_heals=trial.place == Place.PRODUCTION)
    except Refusal as refusal:
        return f"{side.capitalize()} the change: {refusal.message}"
    return ""


def _require_wanted(trial: Trial) -> None:
    execution = Execution.objects.get(pk=trial.execution_id)
    is_current = execution.state in UNMERGED and execution.current_round.head_sha == trial.commit
    if trial.place != Place.PRODUCTION and not is_current:
        raise Refusal("overtaken", "The review of this commit ended before the skills had run.")


def _replay(comparison: Comparison, side: Side, url: str, *, keeps_heals: bool) -> None:
    try:
        replay = replays.replay_now(
            System.DARWIN, comparison.skill, now=timezone.now(), base_url=url
        )
    except Refusal as refusal:
        comparison.problem = refusal.message
    else:
        setattr(comparison, side, replay)
        if not keeps_heals:  # production raises them again, if this change gets there
            heals.dismiss_heals(System.DARWIN, replay, now=timezone.now())
    comparison.save()
