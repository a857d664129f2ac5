"""Words that a team uses for the same thing. They hold for every domain."""

from darwin_site.access.actors import Actor, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import Refusal
from vault.retrieval.models import SynonymGroup
from vault.retrieval.terms import terms
from vault.text import one_line

MAX_GROUPS = 500
MAX_PHRASES = 12
MAX_PHRASE_LENGTH = 60


def add_synonyms(actor: Actor, written: str) -> SynonymGroup:
    """`written` is a list with commas: "PTO, vacation, paid time off"."""
    require(actor, Role.ADMIN, "add synonyms")
    phrases = _checked(written)
    with audit.atomic():
        if SynonymGroup.objects.count() >= MAX_GROUPS:
            raise Refusal("too_many_synonyms", f"There may be {MAX_GROUPS} groups. Remove one.")
        group = SynonymGroup.objects.create(phrases=phrases)
        audit.record(actor, "vault.synonyms_added", group)
    return group


def remove_synonyms(actor: Actor, group: SynonymGroup) -> None:
    require(actor, Role.ADMIN, "remove synonyms")
    with audit.atomic():
        audit.record(actor, "vault.synonyms_removed", group)
        group.delete()


def _checked(written: str) -> list[str]:
    phrases = list(dict.fromkeys(filter(None, map(one_line, written.split(",")))))
    if not 2 <= len(phrases) <= MAX_PHRASES or max(map(len, phrases)) > MAX_PHRASE_LENGTH:
        raise Refusal(
            "invalid_synonyms",
            f"Give 2 to {MAX_PHRASES} words or phrases with commas between them, each of up to "
            f"{MAX_PHRASE_LENGTH} characters.",
        )
    for phrase in phrases:
        if not terms(phrase):
            raise Refusal("invalid_synonyms", f"{phrase!r} is too common a word to search for.")
    return phrases
