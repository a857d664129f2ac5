"""What people and changes do to a friction. Each step is a line of its history."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Model

from darwin_site.access.actors import Actor, System, person, require
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.audit import log as audit
from darwin_site.core.concurrency import lock_name
from darwin_site.errors import Refusal
from darwin_site.jobs.models import Job
from mutations.frictions import descriptions, queries, rules
from mutations.frictions.models import (
    CLOSED,
    MAX_COMMENTS,
    MAX_TEXT,
    Entry,
    Friction,
    Happening,
    State,
)
from mutations.frictions.queries import Found
from mutations.observations.labels.services import Labels
from mutations.observations.models import EvidencePack
from mutations.observations.retention.rules.redaction import (
    DETAIL_KEYS,
    SIGNAL_KEYS,
    Redaction,
    rewritten,
)
from mutations.observations.retention.services.copies import mentioning, redact_rows
from mutations.observations.rules.evidence import Signal
from mutations.targets.models import ForgeKind, Target

MESSAGES_AN_HOUR = 60


def locked(found: Found) -> Friction:
    """Its row as it is now, which may be unsaved. Nobody else changes it in this transaction."""
    own = {"target": found.row.target, "evidence_class": found.row.evidence_class, "key": found.id}
    lock_name(f"friction:{found.row.target_id}:{found.row.evidence_class}:{found.id}")
    rows = Friction.objects.select_for_update(no_key=True)
    return rows.filter(**own).first() or Friction(**own)


def _saved(found: Found) -> Friction:
    """Locked, and with its signals as they are now."""
    row = locked(found)
    if found.is_seen:
        kept = found.problem.own[: descriptions.MAX_SIGNALS]
        row.signals_data = [one.model_dump(mode="json") | {"examples": []} for one in kept]
        row.save()
    return row


# What people do


def set_state(actor: Actor, found: Found, state: State, *, reason: str = "", now: datetime) -> None:
    _require(actor, found, "change a friction's state")
    reason = _checked(reason, "Say why it is dismissed.") if state == State.DISMISSED else ""
    with audit.atomic():
        row = locked(found)
        if (row.state, row.reason) != (state, reason):
            move(row := _saved(found), state, now, reason=reason)
            kind = Happening.REOPENED if state == State.OPEN else Happening(state.value)
            note(actor, row, kind, reason, created_at=now)


def assign(actor: Actor, found: Found, owner: User | None) -> None:
    _require(actor, found, "assign a friction")
    if owner and not queries.may_own(owner, found.row.target):
        raise Refusal("cannot_own", f"{owner} cannot see this target. Choose somebody else.")
    with audit.atomic():
        if locked(found).owner != owner:
            _amend(row := _saved(found), owner=owner)
            note(actor, row, Happening.ASSIGNED, str(owner or ""))


def comment(actor: Actor, found: Found, text: str) -> None:
    _require(actor, found, "comment on a friction")
    text = _checked(text, "Write something first.")
    with audit.atomic():
        row = _saved(found)
        if row.history.filter(kind=Happening.COMMENTED).count() >= MAX_COMMENTS:
            raise Refusal("too_many_comments", f"A friction may have {MAX_COMMENTS} comments.")
        note(actor, row, Happening.COMMENTED, text)


def delete_comment(actor: Actor, entry: Entry) -> None:
    role = Role.OPERATOR if entry.author == actor else Role.ADMIN
    require(actor, role, "delete this comment", on=entry.friction.target)
    with audit.atomic():
        if Entry.objects.filter(pk=entry.pk, kind=Happening.COMMENTED).delete()[0]:
            _audit(actor, "comment_deleted", entry.friction)


# Handing it on


def filing_blocker(target: Target) -> str:
    if target.forge not in (ForgeKind.GITHUB, ForgeKind.GITEA):
        return "Needs a repository on GitHub or Gitea."
    return "" if target.token else "Needs a token for the forge, under Setup."


def filing_key(row: Friction) -> str:
    return f"issue:{row.public_id}"


def request_issue(actor: Actor, found: Found, *, now: datetime) -> Job | None:
    """None if it has one already."""
    from mutations.frictions.tasks import file_issue

    _require(actor, found, "file an issue")
    if reason := filing_blocker(found.row.target):
        raise Refusal("no_forge", f"This cannot be filed. {reason}")
    with audit.atomic():
        if locked(found).issue_url:
            return None
        row = _saved(found)
        _amend(row, issue_asked_at=row.issue_asked_at or now)
        _audit(actor, "issue_requested", row)
        return file_issue.enqueue(
            actor,
            on=row.target,
            key=filing_key(row),
            title="Filing the issue",
            friction_id=row.public_id,
            days=found.days,
        )


def record_issue(actor: Actor, row: Friction, url: str) -> None:
    if not url:
        raise Refusal("forge_reply_invalid", "The forge made the issue, but gave no address.")
    with audit.atomic():
        if Friction.objects.filter(pk=row.pk, issue_url="").update(issue_url=url):
            note(actor, row, Happening.FILED)


def send(actor: Actor, found: Found, webhook_id: str, *, now: datetime) -> None:
    from mutations import lifecycle

    _require(actor, found, "send a friction")
    target = found.row.target
    if not (webhook := target.webhooks.filter(public_id=webhook_id).first()):
        raise Refusal("unknown_webhook", "That webhook has been removed. Choose another.")
    title, body = descriptions.title(found.lead, Labels(target)), descriptions.summary(found)
    sent = Entry.objects.filter(friction__target=target, kind=Happening.SENT)
    with audit.atomic():
        row = _saved(found)
        if sent.filter(created_at__gt=now - timedelta(hours=1)).count() >= MESSAGES_AN_HOUR:
            raise Refusal("too_many_messages", f"A target sends {MESSAGES_AN_HOUR} an hour.")
        job_key = lifecycle.send_friction(webhook, title, body, row.lasting_path)
        note(actor, row, Happening.SENT, webhook.label, job_key=job_key, created_at=now)


# Following a change. These run in the transaction that moves it.


def begin_fix(change: Model, pack: EvidencePack, cited: Collection[str], at: datetime) -> None:
    for row in _answered(pack, cited):
        if change.pk not in _standing_changes(row):
            move(row, State.BEING_FIXED, at, change_id=change.pk)
            note(System.DARWIN, row, Happening.BEING_FIXED, change_id=change.pk, created_at=at)


def finish_fix(change: Model, pack: EvidencePack, cited: Collection[str], at: datetime) -> None:
    """`at` is when production began to serve it."""
    for row in _answered(pack, cited):
        note(System.DARWIN, row, Happening.FIXED, change_id=change.pk, created_at=at)
        _follow(row)


def withdraw_fix(change: Model, how: str) -> None:
    """`how` completes "It was ...". A state that a person has set since then stays."""
    answered = Entry.objects.filter(change=change.pk).values("friction")
    rows = Friction.objects.filter(pk__in=answered).select_for_update(no_key=True)
    for row in rows.order_by("key"):
        if change.pk in _standing_changes(row):
            note(System.DARWIN, row, Happening.WITHDRAWN, how, change_id=change.pk)
            if row.change_id == change.pk:
                _follow(row)


def _answered(pack: EvidencePack, cited: Collection[str]) -> list[Friction]:
    """In the pack's own class. Locks are taken in one order."""
    unsaved = Friction(target=pack.target, evidence_class=pack.evidence_class)
    problems = sorted(rules.answered_by(cited, pack.outline.signals), key=lambda one: one.id)
    return [_saved(Found(problem, unsaved)) for problem in problems]


def _standing_changes(row: Friction) -> dict[int, Entry]:
    """The last entry of each change that is under way, or is released and not known to fail."""
    standing: dict[int, Entry] = {}
    for entry in row.history.defer("text"):
        if entry.change_id:
            standing.pop(entry.change_id, None)
            if entry.kind != Happening.WITHDRAWN:
                standing[entry.change_id] = entry
        elif entry.kind in (Happening.REOPENED, Happening.RETURNED):
            standing = {pk: one for pk, one in standing.items() if one.kind != Happening.FIXED}
    return standing


def _follow(row: Friction) -> None:
    """Take the state of the change that moved last. With none, it is open."""
    if last := next(reversed(_standing_changes(row).values()), None):
        move(row, State(last.kind), last.created_at, change_id=last.change_id)
    else:
        move(row, State.OPEN, None)


# Erasing a participant


def redact(target: Target, redaction: Redaction) -> int:
    """An id is a plain hash of its route, so it changes with that. Gives how many rows did."""
    changed = 0
    for pk in mentioning(target.frictions.all(), redaction, "signals_data"):
        with audit.atomic():
            row = Friction.objects.select_for_update(no_key=True).get(pk=pk)
            redaction.note_signals(row.signals_data)
            keys = {*SIGNAL_KEYS, *DETAIL_KEYS, "event"}
            if (signals := rewritten(row.signals_data, redaction.text, keys)) != row.signals_data:
                key = rules.friction_id(Signal.model_validate(signals[0]))
                twins = target.frictions.filter(evidence_class=row.evidence_class, key=key)
                if twin := twins.exclude(pk=pk).first():  # acted on while the erasure ran
                    twin.history.update(friction=row)
                    twin.delete()
                _amend(row, signals_data=signals, key=key)
                changed += 1
    entries = Entry.objects.filter(friction__target=target).exclude(kind=Happening.ASSIGNED)
    changed += redact_rows(target.frictions.all(), redaction, "reason")
    return changed + redact_rows(entries, redaction, "text")


def move(row: Friction, state: State, at: datetime | None, **fields: Any) -> None:
    """`row` is locked. Whatever belonged to its last state goes."""
    cleared = {"reason": "", "change_id": None, "returned_at": None, "before_data": None}
    _amend(row, state=state, closed_at=at if state in CLOSED else None, **cleared | fields)


def note(actor: Actor, row: Friction, kind: Happening, text: str = "", **fields: Any) -> None:
    row.history.create(kind=kind, author=person(actor), text=text, **fields)
    _audit(actor, kind.value, row)


def _audit(actor: Actor, what: str, row: Friction) -> None:
    audit.record(actor, f"friction.{what}", row)


def _amend(row: Friction, **fields: Any) -> None:
    for name, value in fields.items():
        setattr(row, name, value)
    row.save(update_fields=list(fields))


def _require(actor: Actor, found: Found, to: str) -> None:
    require(actor, Role.OPERATOR, to, on=found.row.target)


def _checked(text: str, if_blank: str) -> str:
    if not (text := text.strip()):
        raise Refusal("no_text", if_blank)
    if len(text) > MAX_TEXT or "\0" in text:
        raise Refusal("invalid_text", f"Write up to {MAX_TEXT:,} characters of plain text.")
    return text
