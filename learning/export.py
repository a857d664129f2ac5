"""A lane's examples as chat JSON Lines, the form that fine-tuning services take."""

import json
from collections.abc import Iterator

from django.db.models import Exists, OuterRef, Q

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from learning import outputs
from learning.documents import as_text
from learning.models import Lane


def chat_lines(actor: Actor, lane: Lane) -> Iterator[str]:
    """Each line ends in a newline. The role is checked at once, not at the first line."""
    require(actor, Role.OPERATOR, "export examples")
    with audit.atomic():
        audit.record(actor, "lane.exported", lane)
    return _lines(lane)


def _lines(lane: Lane) -> Iterator[str]:
    """It leaves out what a person has overruled, and what the teacher said before it shifted."""
    by_people = lane.exchanges.filter(key=OuterRef("key"), corrected_at__isnull=False)
    newer = by_people.filter(corrected_at__gt=OuterRef("corrected_at"))
    wanted = Q(~Exists(newer), corrected_at__isnull=False) | Q(
        ~Exists(by_people), pk__gte=lane.shifted_at
    )
    for row in lane.exchanges.examples().filter(wanted).defer("vector").order_by("pk").iterator():
        if not outputs.fits(row.label, lane.task.output_schema):
            continue
        system = "\n\n".join(filter(None, [lane.task.instructions, row.instructions]))
        messages = [
            *([{"role": "system", "content": system}] if system else []),
            {"role": "user", "content": row.request.text},
            {"role": "assistant", "content": as_text(row.label)},
        ]
        yield json.dumps({"messages": messages}) + "\n"
