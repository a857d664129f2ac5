"""Changing documents. Every change is a new version, so that any of them can be undone."""

from dataclasses import dataclass
from typing import Literal

from django.utils import timezone

from darwin_site.access.actors import Actor, person, require
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.errors import NotFound, Refusal
from vault import access, hooks
from vault.errors import Conflict
from vault.instructions import find_instructions, without
from vault.models import Document, Domain, Version
from vault.text import checked_id, checked_text, checked_topic, one_line, title_of, topic_from_id

Stored = Literal["added", "updated", "unchanged"]


@dataclass(frozen=True)
class _Body:
    text: str
    flagged: list[list[int]]

    @classmethod
    def of(cls, text: str) -> "_Body":
        text = checked_text(text)
        return cls(text, [list(span) for span in find_instructions(text)])


def add_document(
    actor: Actor,
    domain: str,
    doc_id: str,
    text: str,
    *,
    topic: str = "",
    confidential: bool = False,
    supersedes: str = "",
) -> Document:
    """Adding the id of a deleted document continues its history, and keeps it confidential."""
    require(actor, Role.OPERATOR, "add documents")
    doc_id, topic, body = checked_id(doc_id), checked_topic(topic), _Body.of(text)
    with audit.atomic():
        home = _lock(actor, access.find_domain(actor, domain))
        document = home.documents.filter(doc_id=doc_id).first()
        if document and not document.deleted_at:
            raise Conflict(
                "id_taken", f"{home} already has {doc_id!r}. Update it, or choose another id."
            )
        document = document or Document(domain=home, doc_id=doc_id)
        document.confidential |= confidential
        document.topic = topic or _default_topic(document, body)
        document.supersedes = _predecessor(document, supersedes)
        document.deleted_at = None
        document.save()
        _add_version(actor, document, body)
        _changed(actor, "document.added", document)
    return document


def update_document(
    actor: Actor,
    doc_id: str,
    *,
    domain: str | None = None,
    text: str | None = None,
    topic: str | None = None,
    confidential: bool | None = None,
    supersedes: str | None = None,
    base_version: int | None = None,
) -> Document:
    """None leaves a part as it is. Given `base_version`, refuses to overwrite a later one."""
    require(actor, Role.OPERATOR, "change documents")
    body = None if text is None else _Body.of(text)
    with audit.atomic():
        document = _locked(actor, doc_id, domain)
        _require_current(actor, document, base_version)
        before, current = _facts(document), document.current
        body = body or _Body(current.text, current.flagged)
        if confidential is not None:
            _set_confidential(actor, document, confidential)
        if topic is not None:
            document.topic = checked_topic(topic) or _default_topic(document, body)
        if supersedes is not None:
            document.supersedes = _predecessor(document, supersedes)
        # Confidential text is never compared, or a write could test a guess at it.
        is_rewritten = text is not None and (document.confidential or body.text != current.text)
        if is_rewritten or _facts(document) != before:
            _add_version(actor, document, body)
            _changed(actor, "document.updated", document)
    return document


def store_document(
    actor: Actor, domain: str, doc_id: str, text: str, *, confidential: bool = False
) -> tuple[Document, Stored]:
    """Add a file's text, or bring its document up to date. This never clears the flag."""
    require(actor, Role.OPERATOR, "add documents")
    with audit.atomic():
        home = _lock(actor, access.find_domain(actor, domain))
        known = home.documents.filter(doc_id=checked_id(doc_id), deleted_at=None).first()
        if not known:
            return add_document(actor, domain, doc_id, text, confidential=confidential), "added"
        # A topic that came from the old heading follows the new one; one that was typed stays.
        follows = not (known.confidential or confidential) and known.topic == _default_topic(
            known, _Body(known.current.text, known.current.flagged)
        )
        document = update_document(
            actor,
            doc_id,
            domain=domain,
            text=text,
            topic="" if follows else None,
            confidential=confidential or None,
        )
    return document, "unchanged" if document.latest_id == known.latest_id else "updated"


def delete_document(actor: Actor, doc_id: str, *, domain: str | None = None) -> Document:
    """Its history stays, and reverting to a version brings it back."""
    require(actor, Role.REVIEWER, "delete documents")
    with audit.atomic():
        document = _locked(actor, doc_id, domain)
        document.deleted_at = timezone.now()
        document.save()
        _changed(actor, "document.deleted", document)
    return document


def revert_document(
    actor: Actor, doc_id: str, number: int, *, domain: str | None = None
) -> Document:
    """Make an earlier text and topic the newest version. Confidential text stays confidential."""
    require(actor, Role.REVIEWER, "revert documents")
    with audit.atomic():
        document = _locked(actor, doc_id, domain, with_deleted=True)
        if access.is_sealed(document, number):
            if not access.is_admin(actor):
                raise access.confidential(document)
            document.confidential = True
        earlier = _version(document, number)
        document.topic, document.deleted_at = earlier.topic, None
        _add_version(actor, document, _Body.of(earlier.text), reverts_to=number)
        _changed(actor, "document.reverted", document)
    return document


def erase_document(actor: Actor, doc_id: str, *, domain: str | None = None) -> None:
    """Remove a deleted document and all its versions for good."""
    require(actor, Role.ADMIN, "erase documents")
    with audit.atomic():
        document = _locked(actor, doc_id, domain, with_deleted=True)
        if not document.deleted_at:
            raise Conflict("not_deleted", f"Delete {document} before erasing it.")
        audit.record(actor, "document.erased", document, domain=document.domain.slug)
        document.delete()


def read_document(actor: Actor, doc_id: str, *, domain: str | None = None) -> Version:
    """The current version. Confidential text is refused, to an admin too."""
    document = access.find_document(actor, doc_id, domain)
    if document.confidential:
        raise access.confidential(document)
    return document.current


def read_on_page(actor: Actor, document: Document, number: int | None = None) -> Version:
    """The only way to confidential text: for an admin, and each reading is audited."""
    number = document.current.number if number is None else number
    if not access.is_sealed(document, number):
        return _version(document, number)
    if not access.is_admin(actor):
        raise access.confidential(document)
    version = _version(document, number)
    with audit.atomic():
        audit.record(
            actor, "document.read", document, domain=document.domain.slug, version=version.number
        )
    return version


def _lock(actor: Actor, domain: Domain) -> Domain:
    """Writers to one domain take turns, which keeps its ids unique and supersession acyclic."""
    access.require_writable(actor, domain)
    return Domain.objects.select_for_update(no_key=True).get(pk=domain.pk)


def _locked(
    actor: Actor, doc_id: str, domain: str | None, *, with_deleted: bool = False
) -> Document:
    home = _lock(
        actor, access.find_document(actor, doc_id, domain, with_deleted=with_deleted).domain
    )
    return access.find_document(actor, doc_id, home.slug, with_deleted=with_deleted)


def _version(document: Document, number: int) -> Version:
    if version := document.versions.filter(number=number).first():
        return version
    raise NotFound("unknown_version", f"{document} has no version {number}.")


def _facts(document: Document) -> tuple[str, bool, int | None]:
    return document.topic, document.confidential, document.supersedes_id


def _require_current(actor: Actor, document: Document, base_version: int | None) -> None:
    if base_version is None:
        return
    if document.confidential and not access.is_admin(actor):
        raise access.confidential(document)
    if base_version != document.current.number:
        raise Conflict(
            "edit_conflict",
            f"{document} has changed since version {base_version}, so nothing was saved. "
            f"It is now at version {document.current.number}.",
        )


def _set_confidential(actor: Actor, document: Document, confidential: bool) -> None:
    if document.confidential and not confidential:
        require(actor, Role.ADMIN, "clear the confidential flag")
        document.open_from = document.current.number + 1
    document.confidential = confidential


def _default_topic(document: Document, body: _Body) -> str:
    """A confidential document's topic is seen, so it never comes from the text."""
    title = "" if document.confidential else title_of(without(body.text, body.flagged))
    return title or topic_from_id(document.doc_id)


def _predecessor(document: Document, doc_id: str) -> Document | None:
    """Only in the same domain: whoever sees one of the two must see the other."""
    if not (doc_id := one_line(doc_id)):
        return None
    older = document.domain.documents.filter(doc_id=doc_id, deleted_at=None).first()
    if older is None:
        raise Refusal(
            "unknown_predecessor",
            f"{document.domain} has no document called {doc_id[:300]!r} to supersede.",
        )
    link: Document | None = older
    while link:
        if link == document:
            raise Refusal("supersession_loop", f"{document} would end up superseding itself.")
        link = link.supersedes
    return older


def _add_version(
    actor: Actor, document: Document, body: _Body, *, reverts_to: int | None = None
) -> None:
    document.latest = Version.objects.create(
        document=document,
        number=document.latest.number + 1 if document.latest else 1,
        topic=document.topic,
        text=body.text,
        flagged=body.flagged,
        reverts_to=reverts_to,
        author=person(actor),
    )
    document.save()


def _changed(actor: Actor, action: str, document: Document) -> None:
    for listener in hooks.document_changed:
        listener(document)
    audit.record(
        actor,
        action,
        document,
        domain=document.domain.slug,
        version=document.current.number,
        confidential=document.confidential,
    )
