from ninja import Query, Router

from darwin_site.access.http import SignedInRequest
from vault import trail
from vault.trail import AuditFilter, AuditPage

router = Router(tags=["audit"])


@router.get("/audit", response=AuditPage)
def read_audit(request: SignedInRequest, wanted: Query[AuditFilter]) -> AuditPage:
    """Who asked or wrote what, and the outcome. For admins."""
    return trail.read_audit(request.user, wanted)
