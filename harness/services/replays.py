"""Replaying a signed skill, with no model, and deciding on the heals that a replay brings.

A heal never changes a signed skill. Accepted, it is checked again and signed as a new one.
"""

import json
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from types import MappingProxyType

from django.conf import settings
from django.db.models import Model
from django.utils import timezone

from darwin_site.access.actors import Actor, System, person
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Forbidden, NotFound, Refusal
from harness import access
from harness.access import require_at
from harness.browser.session import Browser
from harness.models import Approval, Health, Replay, Run, Skill, SkillStatus
from harness.rules.contract import parse_contract
from harness.rules.origins import is_pattern
from harness.rules.verdicts import observation_in
from harness.services import approvals, runs, skills
from harness.services.credentials import credentials_for
from harness.services.recording import Progress, Recording, setup_for
from harness.skills.induction import effect_in, with_effect
from harness.skills.portable import reports
from harness.skills.portable.contents import address_of, differing_part
from harness.skills.portable.program import Effect, Inputs, Program

MAX_BASE_URL = 300
KEPT_TRACES = 50
ABANDONED_AFTER = timedelta(hours=2)

Headers = Mapping[str, str]


def replay_now(
    actor: Actor,
    skill: Skill,
    *,
    now: datetime,
    base_url: str = "",
    inputs: Inputs | None = None,
    headers: Headers = MappingProxyType({}),
    cookies: Mapping[str, str] = MappingProxyType({}),
    target: Model | None = None,
) -> Replay:
    """Replay in this process, and return the finished row. Call it outside any transaction.

    A request that is not allowed is refused. A replay that cannot run, or cannot show that it
    did the task, is `unverified`. `headers` go to the base URL's origin alone, and are stored
    nowhere. The browser begins with `cookies` for that host. `target` is the one whose change is
    being tried.
    """
    replay = create_replay(actor, skill, now=now, base_url=base_url, inputs=inputs, target=target)
    return carry_out(replay, headers=headers, cookies=cookies)


def create_replay(
    actor: Actor,
    skill: Skill,
    *,
    now: datetime,
    base_url: str = "",
    inputs: Inputs | None = None,
    target: Model | None = None,
) -> Replay:
    access.require_at(actor, Role.OPERATOR, "replay a skill", address=base_url or skill.site)
    if not access.skills(actor).contains(skill):
        raise NotFound("unknown_skill", "There is no such skill.")
    if skill.simulated:
        raise Refusal("simulated", "No browser has run this candidate. Converge it in a live run.")
    base_url = (base_url or skill.site).rstrip("/")
    if len(base_url) > MAX_BASE_URL or {"?", "#"} & set(base_url):
        raise Refusal("bad_origin", f"A base URL has no ?, and up to {MAX_BASE_URL} characters.")
    changed = _changed_inputs(skill, inputs or {})
    with audit.atomic():
        replay = skill.replays.create(
            approval=_approval_for(actor, skill, base_url, now),
            base_url=base_url,
            inputs=changed,
            target_id=target.pk if target else None,
            started_by=person(actor),
        )
        audit.record(actor, "replay.started", replay, skill=skill.public_id)
    return replay


def claim_due(skill: Skill, *, now: datetime) -> Replay | None:
    """The skill's scheduled replay, unless another scheduler has taken this turn."""
    due = Skill.objects.filter(pk=skill.pk, status=SkillStatus.PROMOTED, next_replay_at__lte=now)
    if not due.update(next_replay_at=now + timedelta(hours=skill.replay_every_hours)):
        return None
    return skill.replays.create(
        approval=skill.standing_approval, base_url=skill.base_url, scheduled=True
    )


def carry_out(
    replay: Replay,
    progress: Progress = lambda note: None,
    *,
    headers: Headers = MappingProxyType({}),
    cookies: Mapping[str, str] = MappingProxyType({}),
) -> Replay:
    try:
        _replay(replay, progress, headers, cookies)
    except Refusal as refusal:
        give_up(replay, refusal)
    except BaseException:
        give_up(replay, Refusal("interrupted", "The replay was interrupted."))
        raise
    _prune(replay.skill)
    replay.refresh_from_db()
    return replay


def give_up(replay: Replay, why: Refusal) -> None:
    Replay.objects.filter(pk=replay.pk, status=Health.PENDING).update(
        status=Health.UNVERIFIED,
        reason_code=why.code,
        reason=why.message,
        finished_at=timezone.now(),
    )


def end_abandoned(now: datetime) -> None:
    lost = Replay.objects.filter(status=Health.PENDING, job=None)
    for replay in lost.filter(created_at__lt=now - ABANDONED_AFTER):
        give_up(replay, Refusal("worker_lost", "The process stopped during this replay."))


def create_mending_run(actor: Actor, replay: Replay, *, shown: int | None = None) -> Run:
    """`shown` is how many heals the reviewer's page listed."""
    require_at(actor, Role.REVIEWER, "accept a heal", address=replay.skill.site)
    [base] = approvals.read_origins([replay.base_url])
    with audit.atomic():
        skill = Skill.objects.select_for_update().get(pk=replay.skill_id)
        undecided = Replay.objects.with_heals_to_review().filter(pk=replay.pk).first()
        if undecided is None:
            raise Refusal(
                "nothing_to_accept",
                "This replay has no heal that awaits a decision. The skill's page shows any that "
                "has been accepted.",
            )
        if shown not in (None, len(undecided.heals)):
            raise Refusal("heals_changed", "Another heal has been added. Read it, then accept.")
        approval = skill.standing_approval
        if approval is None or not approvals.may_visit(skill, approval.origins, base):
            raise Forbidden("origin_not_approved", f"{skill} is no longer approved for {base}.")
        origins = reachable(approval, skill, replay.base_url)
        audit.record(actor, "heals.accepted", replay)
        return runs.create(actor, skill.contract, approval=approval, origins=origins, mends=replay)


def offer_further(replay: Replay, check: reports.ReplayResult) -> None:
    """A replay stops at its first doubtful step, so the check of that heal may meet the next."""
    if not (check.healed and _is_offer(check)):
        return
    with audit.atomic():
        replay.heals = [*replay.heals, *map(asdict, check.heals)]
        replay.healed_program = json.dumps(check.healed.to_json())
        replay.save(update_fields=["heals", "healed_program"])
        audit.record(System.DARWIN, "heals.added", replay)


def dismiss_heals(actor: Actor, replay: Replay, *, now: datetime) -> None:
    require_at(actor, Role.REVIEWER, "dismiss a heal", address=replay.skill.site)
    with audit.atomic():
        undecided = Replay.objects.with_heals_to_review().filter(pk=replay.pk)
        if undecided.update(heals_dismissed_at=now):
            audit.record(actor, "heals.dismissed", replay)


def reachable(approval: Approval, skill: Skill, base_url: str) -> list[str]:
    """A replay on a preview cannot wander on to the live site, and pass or write there."""
    [base] = approvals.read_origins([base_url])
    homes = {skill.base_url, skill.contract.terms.origins[0]}
    others = [each for each in approval.origins if not is_pattern(each) and each not in homes]
    return list(dict.fromkeys([base, *others]))


def _is_offer(result: reports.ReplayResult) -> bool:
    """Whether it stopped at a control that may be the same one, for a reviewer to judge."""
    return bool(result.healed and result.problem and result.problem.code == "changed")


def program_to_replay(skill: Skill, base_url: str) -> Program:
    """With all that Darwin knows of what the task leaves behind."""
    files = skills.read_files(skill)
    document = json.loads(files["program.json"])
    program = Program.from_json(document)
    if "effect" not in document:
        attempts = json.loads(files["trace.json"])["attempts"]
        ends = [observation_in(attempt["events"]) for attempt in attempts]
        learned_on = skill.run.mends.base_url if skill.run.mends else ""
        effect = effect_in(program, ends, document["examples"])
        program = with_effect(program, effect, document["examples"], learned_on)
    return _with_latest_record(program, skill, base_url)


def _replay(
    replay: Replay, progress: Progress, headers: Headers, cookies: Mapping[str, str]
) -> None:
    skill, approval = replay.skill, replay.approval
    if approval is None:
        raise Forbidden("approval_revoked", "Its standing approval was revoked. Promote it again.")
    if not approvals.may_visit(skill, approval.origins, replay.base_url):
        raise _not_approved(skill, replay.base_url)

    def pulse() -> None:
        approvals.still_valid(approval, now=timezone.now())

    def on_step(note: str) -> None:
        pulse()
        progress(note)

    pulse()
    program, terms = program_to_replay(skill, replay.base_url), skill.contract.terms
    credentials = credentials_for(terms)
    if headers:
        credentials = replace(credentials, headers={replay.base_url: dict(headers)})
    if cookies:
        credentials = credentials.with_cookies(replay.base_url, cookies)
    setup = setup_for(terms, reachable(approval, skill, replay.base_url), credentials)
    recording = Recording(
        replay, terms, credentials, mode="replay", inputs=replay.inputs, on_step=on_step
    )
    with (
        Browser(
            seconds=terms.budget.max_wall_seconds, executable=settings.HARNESS_CHROMIUM, pulse=pulse
        ) as browser,
        browser.context(recording.within(setup), recording.hear) as tab,
    ):
        started = time.monotonic()
        result = tab.replay(program, base_url=replay.base_url)
        replay.duration_ms = round(1_000 * (time.monotonic() - started))
    _keep(replay, recording, result)


def _keep(replay: Replay, recording: Recording, result: reports.ReplayResult) -> None:
    seen = result.observation
    verdict = recording.verify(seen, replay.base_url) if seen else None
    recording.finish(verdict, result.problem)
    if result.passed is None or (result.passed and verdict and verdict.passed is None):
        replay.status = Health.UNVERIFIED
    elif result.passed and verdict and verdict.passed:
        replay.status = Health.DEGRADED if result.heals else Health.HEALTHY
    else:
        replay.status = Health.BROKEN
    replay.heals = list(map(asdict, result.heals))
    replay.extracted = seen.extracted if seen else {}
    if result.healed and (replay.status == Health.DEGRADED or _is_offer(result)):
        replay.healed_program = json.dumps(result.healed.to_json())
    replay.save()


def _approval_for(actor: Actor, skill: Skill, base_url: str, now: datetime) -> Approval:
    [base] = approvals.read_origins([base_url])
    standing = skill.standing_approval
    if standing and approvals.may_visit(skill, standing.origins, base):
        return standing
    if actor is System.COMMAND_LINE and skill.status != SkillStatus.RETIRED:
        seconds = skill.contract.terms.budget.max_wall_seconds + 60
        origins = list(dict.fromkeys([base, *skill.origins]))
        until = now + timedelta(seconds=seconds)
        return approvals.grant_to_skill(actor, skill, origins, now=now, until=until)
    raise _not_approved(skill, base)


def _not_approved(skill: Skill, base: str) -> Forbidden:
    return Forbidden(
        "origin_not_approved",
        f"{skill} has no standing approval for {base}. A reviewer grants one by promoting it. "
        "A pattern never covers a live site.",
    )


def _changed_inputs(skill: Skill, inputs: Inputs) -> dict[str, str]:
    terms = skill.contract.terms
    for name, value in inputs.items():
        if name in terms.secret_inputs:
            raise Refusal("bad_input", f"{name} is a secret. Change {terms.secret_inputs[name]}.")
        if name not in terms.inputs or not isinstance(value, str):
            known = ", ".join(terms.plain_inputs) or "none"
            raise Refusal("bad_input", f"Give text for the skill's own inputs, which are: {known}.")
    parse_contract(terms.document | {"inputs": terms.document["inputs"] | dict(inputs)})
    return {name: value for name, value in inputs.items() if value != terms.inputs[name]}


def _prune(skill: Skill) -> None:
    """Old replays keep their rows, and lose their traces and screenshots."""
    for old in skill.replays.exclude(status=Health.PENDING)[KEPT_TRACES : 2 * KEPT_TRACES]:
        if old.folder.exists():
            Replay.objects.filter(pk=old.pk).update(trace_hash="")
            shutil.rmtree(old.folder, ignore_errors=True)


def _with_latest_record(program: Program, skill: Skill, base_url: str) -> Program:
    """Where each run ends on a record of its own, the last run's must not pass for a new one."""
    passed = skill.replays.filter(base_url=base_url, status__in=(Health.HEALTHY, Health.DEGRADED))
    latest, effect = passed.exclude(trace_hash="").first(), program.effect
    if latest is None or not effect.adds:
        return program
    with suppress(Refusal):  # its trace is gone
        end = observation_in(latest.events())
        seen = with_effect(program, Effect(pages=(address_of(end.url),)), {}, base_url).effect.pages
        records = [page for page in seen if any(differing_part(page, p) for p in effect.pages)]
        effect = replace(effect, pages=(*effect.pages, *records))
    return replace(program, effect=effect)
