"""A heal never changes a signed skill. Accepted, it is checked again and signed as a new one."""

from datetime import datetime

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Forbidden, Refusal
from harness.models import Replay, Run, Skill
from harness.origins import covers
from harness.services import approvals, replays, runs


def create_mending_run(actor: Actor, replay: Replay) -> Run:
    require(actor, Role.REVIEWER, "accept a heal")
    [base] = approvals.read_origins([replay.base_url])
    with audit.atomic():
        skill = Skill.objects.select_for_update().get(pk=replay.skill_id)
        if not Replay.objects.with_heals_to_review().filter(pk=replay.pk).exists():
            raise Refusal("nothing_to_accept", "This replay has no heal that awaits a decision.")
        approval = skill.standing_approval
        if approval is None or not any(covers(each, base) for each in approval.origins):
            raise Forbidden("origin_not_approved", f"{skill} is no longer approved for {base}.")
        origins = replays.reachable(approval, skill, replay.base_url)
        audit.record(actor, "heals.accepted", replay)
        return runs.create(actor, skill.contract, approval=approval, origins=origins, mends=replay)


def dismiss_heals(actor: Actor, replay: Replay, *, now: datetime) -> None:
    require(actor, Role.REVIEWER, "dismiss a heal")
    with audit.atomic():
        undecided = Replay.objects.with_heals_to_review().filter(pk=replay.pk)
        if undecided.update(heals_dismissed_at=now):
            audit.record(actor, "heals.dismissed", replay)
