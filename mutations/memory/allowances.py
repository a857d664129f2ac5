"""What an admin decides about a target's memory."""

from darwin_site.access.actors import Actor, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from mutations.memory.models import Allowance, Pause
from mutations.targets.models import Target
from vault import access

MAX_ALLOWANCES = 12


def allow(actor: Actor, target: Target, domain: str, doc_id: str = "") -> Allowance:
    """One document or, with no `doc_id`, the whole domain. Allowing twice changes nothing."""
    require(actor, Role.ADMIN, "allow documents for analyses")
    home = access.find_domain(actor, domain)
    if home.is_darwins:
        raise Refusal("kept_by_darwin", "A target is given its own records, and no other's.")
    document = access.find_document(actor, doc_id, home.slug) if doc_id else None
    if document and document.confidential:
        raise Refusal("confidential", f"{document} is confidential, so no model is ever given it.")
    with audit.atomic():
        allowance, is_new = target.allowances.get_or_create(
            document=document,
            domain=None if document else home,
            defaults={"allowed_by": person(actor)},
        )
        if is_new and target.allowances.count() > MAX_ALLOWANCES:
            raise Refusal(
                "too_many_allowances",
                f"A target may have {MAX_ALLOWANCES}. Withdraw some, and allow their domain.",
            )
        if is_new:
            _record(actor, "allowance.added", allowance)
    return allowance


def withdraw(actor: Actor, allowance: Allowance) -> None:
    require(actor, Role.ADMIN, "withdraw documents from analyses")
    with audit.atomic():
        if Allowance.objects.filter(pk=allowance.pk).delete()[0]:
            _record(actor, "allowance.withdrawn", allowance)


def give_records(actor: Actor, target: Target, *, given: bool) -> None:
    require(actor, Role.ADMIN, "choose what analyses are given")
    with audit.atomic():
        if given and Pause.objects.filter(target=target).delete()[0]:
            audit.record(actor, "records.resumed", target)
        elif not given and Pause.objects.get_or_create(target=target)[1]:
            audit.record(actor, "records.paused", target)


def _record(actor: Actor, action: str, allowance: Allowance) -> None:
    allowed = allowance.document or allowance.domain
    audit.record(actor, action, allowed, target=allowance.target.slug)
