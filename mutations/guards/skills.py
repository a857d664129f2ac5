"""Which skills are a target's, and where each may be replayed."""

from dataclasses import dataclass

from darwin_site.addresses import preview_host
from harness.models import Approval, Skill, SkillStatus
from harness.origins import covers, origin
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
