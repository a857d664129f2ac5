from collections.abc import Iterator

from darwin_site.audit.models import ChainHead
from darwin_site.audit.tasks import last_verification
from darwin_site.registry import Finding


def check() -> Iterator[Finding]:
    """It reports the daily verification, since a long log takes minutes to read."""
    last = last_verification()
    if last and last.error_code == "audit_chain_broken":
        yield Finding("Audit log", "broken", last.error, "Then verify it under Admin, Audit log.")
    else:
        head = ChainHead.objects.first() or ChainHead()
        yield Finding("Audit log", "ok", f"{head.number:,} entries")
