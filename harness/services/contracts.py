from typing import Any

from django.utils import timezone

from darwin_site.access.actors import Actor, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.records import sealed
from harness.contract import Contract, parse_contract
from harness.models import TaskContract

FORMAT_VERSION = 1


def save_contract(actor: Actor, source: Contract | str | dict[str, Any]) -> TaskContract:
    """Saving the same terms again gives the same row, which is then the newest version."""
    require(actor, Role.OPERATOR, "write a contract")
    terms = parse_contract(source.document if isinstance(source, Contract) else source)
    fields = sealed(terms.document, format_version=FORMAT_VERSION)
    with audit.atomic():
        contract, is_new = TaskContract.objects.get_or_create(
            hash=fields.pop("hash"),
            defaults={**fields, "slug": terms.id, "goal": terms.goal, "added_by": person(actor)},
        )
        if is_new:
            audit.record(actor, "contract.added", contract, hash=contract.hash)
        elif contract != TaskContract.objects.filter(slug=contract.slug).first():
            contract.saved_at = timezone.now()
            contract.save(update_fields=["saved_at"])
            audit.record(actor, "contract.restored", contract, hash=contract.hash)
    return contract
