"""Running a trial: replaying each skill before and after a change."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Literal

from django.conf import settings
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from darwin_site.jobs.engine import JobRun
from darwin_site.lib import outbound
from harness.models import Health, Replay, Skill
from harness.rules.origins import origin
from harness.services import replays
from harness.services.credentials import credentials_for
from mutations.delivery.forges.hosts import asks_for_sign_in
from mutations.delivery.models import Execution, Round
from mutations.delivery.services import previews
from mutations.delivery.services.previews import as_merged
from mutations.delivery.states import UNMERGED
from mutations.guards import gate
from mutations.guards.models import Comparison, Place, Trial, TrialStatus
from mutations.portfolio.rules.flags import COOKIE
from mutations.targets.repository import read_contract

MAX_SECONDS = 2 * 60 * 60
PROBE_SECONDS = 10


@contextmanager
def throwaway_preview(trial: Trial, round_: Round, sha: str) -> Iterator[str]:
    """Not the reviewer's own preview: skills write data, and that one may be on another host.

    The change's log is left in `trial.output`, as a server's error page seldom gives the cause.
    """
    folder = settings.DARWIN_HOME / "previews" / trial.public_id
    with tempfile.NamedTemporaryFile() as log:
        try:
            yield previews.serve(
                round_, sha, folder=folder, seconds=MAX_SECONDS, log=Path(log.name)
            )
        finally:
            previews.stop(folder)
            if sha != trial.compared_with:
                trial.output = log.read().decode(errors="replace")


def host_preview(trial: Trial) -> str:
    """A host's sign-in page would fail every skill, through no fault of the change."""
    if not trial.url:
        news = trial.execution.current_round.host_preview_note or "The host has built no preview."
        raise Refusal("no_preview", f"{news} The skills replay as soon as it has one.")
    headers = previews.bypass_headers(trial.execution.target, trial.url)
    if asks_for_sign_in(outbound.send("GET", trial.url, seconds=PROBE_SECONDS, headers=headers)):
        fix = "replace the" if headers else "add a"
        raise Refusal(
            "preview_protected",
            f"The host's preview asks for a sign-in. An admin can {fix} bypass header under Setup.",
        )
    return origin(trial.url)


Side = Literal["before", "after", "flagged"]
_WHEN = {"before": "before the change", "after": "after the change", "flagged": "with the flag on"}
Site = Callable[[], AbstractContextManager[str]]


def replay_trial(run: JobRun, trial: Trial) -> None:
    sites = _prepare(trial)
    if sites and trial.comparisons.exclude(flag="").exists():
        sites["flagged"] = sites["after"]
    problems = [_replay_all(run, trial, side, site) for side, site in sites.items()]
    _keep_earlier_breaks(trial)
    comparisons = list(trial.comparisons.select_related("before", "after"))
    trial.status = _status(comparisons)
    trial.problem = "\n".join(filter(None, [trial.problem, *problems]))
    trial.output = "" if trial.status == TrialStatus.PASSED else _redacted(trial, comparisons)
    with audit.atomic():
        trial.save(update_fields=["status", "problem", "output", "compared_with"])
        gate.carry_override(trial)
        broken = sum(each.finding.is_break for each in comparisons)
        audit.record(System.DARWIN, "trial.finished", trial, status=trial.status, broken=broken)


def _redacted(trial: Trial, comparisons: list[Comparison]) -> str:
    """A server may log the password that a skill has typed."""
    output = trial.output
    for each in comparisons:
        with suppress(Refusal):  # a skill whose secret is missing has typed nothing
            output = credentials_for(each.skill.contract.terms).redactor.text(output)
    return output


def _status(comparisons: list[Comparison]) -> str:
    if any(each.finding.is_break for each in comparisons):
        return TrialStatus.BROKEN
    if any(each.lacked_a_browser for each in comparisons):
        return TrialStatus.NO_BROWSER
    if all(each.finding.passes for each in comparisons):
        return TrialStatus.PASSED
    return TrialStatus.UNVERIFIED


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
            preview = host_preview(trial)
        except Refusal as refusal:  # no fault of the change, so neither side is tried
            trial.problem = refusal.message
            return {}
        return {
            "before": lambda: nullcontext(_production(trial)),
            "after": lambda: nullcontext(preview),
        }

    head, base = trial.commit, trial.compared_with
    round_ = execution.rounds.filter(head_sha=head, base_sha=base).latest("number")
    if not read_contract(target.open_repository(), base).preview:
        trial.problem = "The contract has no preview command, so there is nothing to replay on."
        return {}
    return {
        "before": lambda: throwaway_preview(trial, round_, base),
        "after": lambda: throwaway_preview(trial, round_, as_merged(round_)),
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
    earlier = comparisons.filter(trial__in=trial.earlier())
    settled = {each.skill_id: each for each in earlier if each.finding.is_conclusive}
    for comparison in comparisons.filter(trial=trial, skill__in=settled):
        last = settled[comparison.skill_id]
        if last.finding.is_break and not comparison.finding.is_conclusive:
            comparison.before = last.before
            comparison.save(update_fields=["before"])


def _production(trial: Trial) -> str:
    if not (url := trial.execution.target.production_url):
        raise Refusal("no_production", "The target has no production address to compare with.")
    return origin(url)


def _replay_all(run: JobRun, trial: Trial, side: Side, site: Site) -> str:
    """Say why this side could not be tried, if it could not."""
    _require_wanted(trial)
    run.progress(f"Opening the application as it is {_WHEN[side]}")
    try:
        with site() as url:
            for comparison in trial.comparisons.select_related("skill__contract"):
                run.progress(f"Replaying {comparison.skill} {_WHEN[side]}")
                _replay(trial, comparison, side, url)
    except Refusal as refusal:
        return f"{_WHEN[side].capitalize()}: {refusal.message}"
    return ""


def _require_wanted(trial: Trial) -> None:
    execution = Execution.objects.get(pk=trial.execution_id)
    is_current = execution.state in UNMERGED and execution.current_round.head_sha == trial.commit
    if trial.place != Place.PRODUCTION and not is_current:
        raise Refusal("overtaken", "The review of this commit ended before the skills had run.")
    if not Trial.objects.standing().filter(pk=trial.pk).exists():
        raise Refusal("overtaken", "The skills were started again on a newer base.")


def _replay(trial: Trial, comparison: Comparison, side: Side, url: str) -> None:
    # Not for Darwin's own preview, where the change's code would read it.
    is_hosted = trial.place == Place.HOST and side != "before"
    target = trial.execution.target
    headers = previews.bypass_headers(target, url) if is_hosted else {}
    cookies = {COOKIE + comparison.flag: str(int(side == "flagged"))} if comparison.flag else {}
    try:
        replay = replays.replay_now(
            System.DARWIN,
            comparison.skill,
            now=timezone.now(),
            base_url=url,
            headers=headers,
            cookies=cookies,
            target=target,
        )
    except Refusal as refusal:
        comparison.problem = refusal.message
    else:
        setattr(comparison, side, replay)
        if trial.place != Place.PRODUCTION:  # which raises them again, if this change gets there
            replays.dismiss_heals(System.DARWIN, replay, now=timezone.now())
    comparison.save()
