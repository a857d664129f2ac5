from django.db.models import QuerySet
from ninja import Router, Schema

from darwin_site.access.actors import require
from darwin_site.access.http import SignedInRequest
from darwin_site.access.roles import Role
from mutations.targets.models import Target

router = Router(tags=["targets"])


class TargetSummary(Schema):
    slug: str
    name: str
    production_url: str


@router.get("/targets", response=list[TargetSummary])
def list_targets(request: SignedInRequest) -> QuerySet[Target]:
    require(request.user, Role.VIEWER, "list targets")
    return Target.objects.all()
