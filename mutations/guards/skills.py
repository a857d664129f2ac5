"""Which skills are a target's, and where each may be replayed."""

from dataclasses import dataclass

from darwin_site.addresses import preview_host
from harness.models import Approval, Skill, SkillStatus
from harness.origins import covers, is_pattern, origin
from mutations.delivery.models import Round
from mutations.targets.contract import read_contract
from mutations.targets.models import Target


@dataclass(frozen=True)
class Guard:
    skill: Skill
    approved: list[str]

    def may_visit(self, url: str) -> bool:
        return any(covers(each, origin(url)) for each in self.approved)

    @property
    def may_visit_previews(self) -> bool:
        return preview_origins() in self.approved

    @property
    def may_visit_a_host(self) -> bool:
        """A host's previews move, so only a pattern reaches one that is not built yet."""
        return any(is_pattern(each) and each != preview_origins() for each in self.approved)


def preview_origins() -> str:
    """A preview that Darwin serves takes whichever port is free."""
    return f"http://{preview_host()}:*"


def guards_of(target: Target) -> list[Guard]:
    """The promoted skills that start at one of the target's origins, or check its live site."""
    standing = Approval.objects.filter(
        skill__status=SkillStatus.PROMOTED, expires_at=None, revoked_at=None
    ).select_related("skill__contract")
    return [
        Guard(approval.skill, approval.origins)
        for approval in standing.order_by("skill__slug")
        if approval.skill and _belongs(approval.skill, target)
    ]


def for_own_preview(guards: list[Guard], round_: Round) -> list[Guard]:
    """None if the contract gives Darwin no way to serve one."""
    approved = [guard for guard in guards if guard.may_visit_previews]
    target = round_.execution.target
    can_serve = approved and read_contract(target.open_repository(), round_.base_sha).preview
    return approved if can_serve else []


def for_site(guards: list[Guard], url: str) -> list[Guard]:
    return [guard for guard in guards if url and guard.may_visit(url)]


def origin_offers(skill: Skill) -> dict[str, str]:
    """What a reviewer may tick on promoting it."""
    names = [target.name for target in Target.objects.all() if _belongs(skill, target)]
    if not names:
        return {}
    previews = preview_origins()
    return {previews: f"{previews}, the previews of {', '.join(names)}: it then guards releases"}


def _belongs(skill: Skill, target: Target) -> bool:
    homes = {skill.base_url, *skill.contract.terms.origins[:1]}
    return not homes.isdisjoint(target.production_origins)
