"""Grants seen from the person's side. `domains.py` has them from the domain's."""

from collections.abc import Collection

from darwin_site.access.actors import Actor, require
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from vault import domains
from vault.models import Domain


def set_grants(actor: Actor, user: User, granted: Collection[Domain]) -> None:
    """`granted` replaces the person's domains."""
    require(actor, Role.ADMIN, "grant domains")
    with audit.atomic():
        for ended in user.vault_grants.exclude(domain__in=granted).select_related("domain"):
            audit.record(actor, "grant.removed", user, domain=ended.domain.slug)
            ended.delete()
        domains.grant(actor, user, [domain.slug for domain in granted])
