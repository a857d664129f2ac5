"""Writing the audit log.

    with audit.atomic():
        target.save()
        audit.record(actor, "target.added", target)

Entries wait until the outermost `atomic()` ends, so the chain's head is always the last lock that
a transaction takes, however services nest. Taking it any earlier can deadlock on PostgreSQL.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db import models, transaction
from django.utils import timezone

from darwin_site.access.actors import Actor, System
from darwin_site.audit.models import ChainHead, Entry
from darwin_site.records import sealed

FORMAT_VERSION = 1

Detail = str | int | bool | list[str] | None

_pending: ContextVar[list[dict[str, Any]] | None] = ContextVar("audit", default=None)


@contextmanager
def atomic() -> Iterator[None]:
    """A transaction whose audit entries commit with it or not at all."""
    outer = _pending.get()
    mine: list[dict[str, Any]] = []
    token = _pending.set(mine)
    try:
        with transaction.atomic():
            yield
            if outer is not None:
                outer.extend(mine)
            elif mine:
                _append(mine)
    finally:
        _pending.reset(token)


def record(actor: Actor, action: str, obj: models.Model | None = None, **details: Detail) -> None:
    """Details are ids and codes only: the log can never be erased, so it holds nobody's text."""
    pending = _pending.get()
    if pending is None:
        raise RuntimeError("Call audit.record() inside audit.atomic(), beside the change itself.")
    pending.append(
        {
            "actor": actor.value if isinstance(actor, System) else actor.public_id,
            "action": action,
            "objectType": obj._meta.label_lower if obj else "",
            "objectId": getattr(obj, "public_id", ""),
            "details": details,
        }
    )


def _append(pending: list[dict[str, Any]]) -> None:
    head, _ = ChainHead.objects.select_for_update().get_or_create(id=1)
    now = timezone.now()
    for fields in pending:
        document = {
            **fields,
            "formatVersion": FORMAT_VERSION,
            "number": head.number + 1,
            "at": now.isoformat(),
            "previous": head.hash,
        }
        entry = Entry.objects.create(
            number=document["number"],
            at=now,
            actor=fields["actor"],
            action=fields["action"],
            object_type=fields["objectType"],
            object_id=fields["objectId"],
            **sealed(document, format_version=FORMAT_VERSION),
        )
        head.number, head.hash = entry.number, entry.hash
    head.save()
