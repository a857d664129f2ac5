from collections.abc import Iterator

from django.db.models import Exists, OuterRef
from django.urls import reverse
from django.utils import timezone

from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.core.reports import HOME_RECENT, HOME_ROWS, HomeItem
from mutations.observations.models import EvidencePack
from mutations.observations.queries.versions import Versions
from mutations.portfolio import queries
from mutations.portfolio.models import Analysis, Origin
from mutations.targets.access import restrict


def home_items(user: User) -> Iterator[HomeItem]:
    """Agents' proposals, and a target's newest pack and analysis, until they are taken further."""
    if not user.has_role(Role.OPERATOR):
        return
    since = timezone.now() - HOME_RECENT
    same_target = {"target": OuterRef("target")}

    proposed = restrict(Analysis.objects.awaiting_approval().filter(created_at__gt=since), user)
    for analysis in proposed.select_related("target", "created_by").defer("canonical")[:HOME_ROWS]:
        yield HomeItem(
            "waiting",
            analysis.title,
            analysis.get_absolute_url(),
            analysis.target.name,
            f"An agent of {analysis.created_by} waits for you to approve or decline it.",
            analysis.created_at,
            analysis.get_origin_display(),
        )

    others = Analysis.objects.exclude(origin=Origin.AGENT)
    newer = others.filter(**same_target, pk__gt=OuterRef("pk"))
    open_ = others.filter(~Exists(newer), manifests=None, created_at__gt=since)
    analyses = list(restrict(open_, user).select_related("target")[:HOME_ROWS])
    for analysis in queries.open_to(user, analyses):
        yield HomeItem(
            "waiting",
            analysis.title,
            analysis.get_absolute_url(),
            analysis.target.name,
            "Choose what to build.",
            analysis.created_at,
            "Proposed",
        )

    later = EvidencePack.objects.filter(**same_target, requested_at__gt=OuterRef("requested_at"))
    packs = EvidencePack.objects.light().filter(
        ~Exists(later), analyses=None, requested_at__gt=since
    )
    usable = packs.exclude(target__repository="").exclude(
        evidence_class="synthetic", target__is_sample=False
    )
    for pack in restrict(usable, user).select_related("target")[:HOME_ROWS]:
        yield HomeItem(
            "waiting",
            f"Evidence of {Versions(pack.target).label(pack.app_version)}",
            reverse("portfolio:overview", args=[pack.target.slug], query={"pack": pack.public_id}),
            pack.target.name,
            "Analyse it, or write a mutation.",
            pack.requested_at,
            pack.evidence_class.capitalize(),
        )
