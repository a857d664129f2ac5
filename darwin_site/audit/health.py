from collections.abc import Iterator

from darwin_site.audit.models import ChainHead
from darwin_site.audit.tasks import last_verification
from darwin_site.registry import Finding


def check() -> Iterator[Finding]:
    if found := damage():
        yield Finding("Audit log", "broken", found, "Then verify it under Admin, Audit log.")
    else:
        head = ChainHead.objects.first() or ChainHead()
        yield Finding("Audit log", "ok", f"{head.number:,} entries")


def damage() -> str:
    """What the last verification found. A long log takes too long to read at each look."""
    last = last_verification()
    return last.error if last and last.error_code == "audit_chain_broken" else ""
