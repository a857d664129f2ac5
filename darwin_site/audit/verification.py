import json

from darwin_site.audit.models import GENESIS, ChainHead, Entry
from darwin_site.errors import Refusal
from darwin_site.hashing import sha256


def verify_chain() -> ChainHead:
    """Check every entry up to the present head, and return that head. Writers may carry on."""
    # Read before the head, so that an entry written meanwhile is not taken for a stray one.
    newest = Entry.objects.values_list("number", flat=True).first() or 0
    head = ChainHead.objects.first() or ChainHead()
    number, previous = 0, GENESIS
    for entry in Entry.objects.filter(number__lte=head.number).order_by("number").iterator():
        number += 1
        if entry.number != number:
            raise _broken(number, "is missing")
        if not _is_intact(entry, previous):
            raise _broken(number, "has been altered")
        previous = entry.hash
    if number < head.number:
        raise _broken(number + 1, "is missing")
    if previous != head.hash or newest > head.number:
        raise _broken(newest, "is not the one that the chain ends on")
    return head


def _is_intact(entry: Entry, previous: str) -> bool:
    columns = {
        "number": entry.number,
        "at": entry.at.isoformat(),
        "actor": entry.actor,
        "action": entry.action,
        "objectType": entry.object_type,
        "objectId": entry.object_id,
        "previous": previous,
    }
    if sha256(entry.canonical) != entry.hash:
        return False
    try:
        document = json.loads(entry.canonical)
        return all(document[name] == value for name, value in columns.items())
    except (ValueError, KeyError, TypeError):
        return False


def _broken(number: int, problem: str) -> Refusal:
    return Refusal(
        "audit_chain_broken", f"Audit entry {number} {problem}. Compare it with a backup."
    )
