from collections.abc import Iterator

from darwin_site.audit.models import ChainHead
from darwin_site.audit.tasks import damage
from darwin_site.registry import Finding


def check() -> Iterator[Finding]:
    """A long log takes too long to read at each look, so this gives the last verdict."""
    if found := damage():
        yield Finding("Audit log", "broken", found, "Then verify it under Admin, Audit log.")
    else:
        head = ChainHead.objects.first() or ChainHead()
        yield Finding("Audit log", "ok", f"{head.number:,} entries")
