"""Entries as sentences, made when they are read, and searching by a sentence's words.

The log holds no names, so `NAMINGS` says where to find today's. `WORDINGS` says what each action
reads as. Entries are never erased, so keep every row of it.

A wording follows the name of who acted. `{it}` is the entry's object, and any other field is one of
its details: `{code:words}` spells out a code, `{head:short}` cuts a hash, `{made:date}` gives a
date, `{owner:person}` a name, and `{events:event}` counts in that unit. A part in [brackets] is
left out when one of its details is empty.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, cast

import Stemmer
from django.apps import apps
from django.db.models import (
    Case,
    Exists,
    Expression,
    F,
    OuterRef,
    Q,
    QuerySet,
    TextField,
    Value,
    When,
)
from django.db.models.functions import Coalesce, Concat, Left

from darwin_site.access.actors import System
from darwin_site.access.roles import Role
from darwin_site.audit.log import Detail
from darwin_site.audit.models import Entry
from darwin_site.lib.hashing import canonical_json
from darwin_site.lib.wording import count, one_line

WORDINGS = {
    # People
    "codes.locked": "locked {it} out after too many wrong one-time codes",
    "codes.recovery_used": "used a recovery code, which leaves {left}",
    "codes.removed": "removed the one-time codes of {it}",
    "codes.renewed": "made new recovery codes",
    "codes.required": "required one-time codes of everybody with a password",
    "codes.turned_on": "set up one-time codes",
    "sso.connected": "connected their account to single sign-on",
    "sso.disconnected": "disconnected {it} from single sign-on",
    "sso.refused": "refused a single sign-on[ by {it}]: {code:words}",
    "token.created": "created {it} for {owner:person}[, valid until {until:date}]",
    "token.revoked": "revoked {it}",
    "user.added": "invited {it} with the role {role}",
    "user.changed": "changed the role of {it} from {was:role} to {role:role}",
    "user.deactivated": "deactivated {it}",
    "user.email_asked": "asked to change their email address",
    "user.email_set": "set their own email address",
    "user.limited": "limited {it} to the targets {targets}",
    "user.link_made": "made a one-time link at which {it} can choose a password",
    "user.locked": "locked {it} out after too many wrong passwords",
    "user.password_set": "chose a new password",
    "user.reactivated": "reactivated {it}",
    "user.reset": "reset the password of {it}",
    "user.signed_in": "signed in with a password",
    "user.unlocked": "unlocked {it}",
    # The installation
    "audit.exported": "exported the audit log as {format}",
    "audit.verified": "verified the audit log up to entry {entries}",
    "backup.made": "made a backup of {rows:row}",
    "backup.restored": "restored the backup of {made:date}",
    "job.cancelled": "cancelled {it}",
    "job.failed": "had started {it}, which failed: {code:words}",
    "job.retried": "retried {it}",
    "modelprofile.added": "added {it}",
    "modelprofile.changed": "changed {it}[: {fields:words}]",
    "modelprofile.made_default": "made {it} the default",
    "modelprofile.tried": "tested {it}",
    "request.refused": "was refused[ at {page}][ at the tool {tool}][, about {it}]: {code:words}",
    # Targets
    "callback_secret.made": "made a callback secret for the target {target}",
    "deployment.verified": "saw {it} go live, at commit {commit:short}",
    "preview_bypass.removed": "removed the preview bypass of the target {target}",
    "preview_bypass.set": "set the preview bypass of the target {target}",
    "study.properties_set": "chose the properties that {it} keeps",
    "study.route_patterns_set": "set the route patterns of {it}",
    "study.tasks_set": "set the tasks of {it}",
    "target.added": "added {it}",
    "target.changed": "changed {it}[: {fields:words}]",
    "target.deleted": "deleted the target {slug}",
    "target.deletion_requested": "asked to delete the target {slug}",
    "target.setup_test_finished": "finished a test of the setup of {it}: {status:words}",
    "target.setup_test_started": "started a test of the setup of {it}",
    "target.replay_tool_set": "linked the journeys of {it} to replays in {tool}",
    "target.sandbox_set": "required a sandbox for the commands of {it}",
    "variable.removed": "removed {it} from the target {target}",
    "variable.set": "set {it} on the target {target}",
    # Observations
    "cycle.opened": "opened {it}[ after a {cause}], at commit {commit:short}",
    "events.deleted": "deleted {events:event} of {it}[, version {app_version}][, from {source}]",
    "events.expired": "deleted {events:event} of {it}, as their retention had ended",
    "events.imported": "imported {events:event} into {it}",
    "events.lost": "gave up {events:event} of {it}, whose files were missing or damaged",
    "evidence.built": "built {it}",
    "evidence.requested": "asked again for {it}",
    "import.started": "started {it}",
    "import.undo_requested": "asked to undo {it}",
    "import.undone": "undid {it}, which removed {events:event}",
    "label.removed": "removed the label of a control on the target {target}",
    "label.set": "set {it} on the target {target}",
    "names.turned_off": "turned off the automatic names of {it}, and forgot them",
    "names.turned_on": "turned on automatic names for {it}",
    "overlay.closed": "closed the labelling overlay on the target {target}",
    "overlay.opened": "opened the labelling overlay on the target {target}",
    "participant.erased": "finished {it}: a participant's {events:event}, and {packs:pack}",
    "participant.erasure_requested": "asked for {it}, to remove one participant",
    "retention.set": "set the retention of {it} to {days:day}",
    "upload.added": "added {it} of {size:byte}",
    "upload.discarded": "discarded {it}",
    "upload.started": "started to import {it}",
    # Frictions
    "friction.assigned": "changed the owner of {it}",
    "friction.being_fixed": "marked {it} as being fixed",
    "friction.comment_deleted": "deleted a comment on {it}",
    "friction.commented": "commented on {it}",
    "friction.dismissed": "dismissed {it}",
    "friction.filed": "filed {it} as an issue",
    "friction.fixed": "marked {it} as fixed",
    "friction.issue_requested": "asked for {it} to be filed as an issue",
    "friction.reopened": "reopened {it}",
    "friction.returned": "found that {it} has come back",
    "friction.sent": "sent {it} to a webhook",
    "friction.withdrawn": "noted that a change no longer answers {it}",
    # Mutations
    "allowance.added": "allowed the analyses of the target {target} to read {it}",
    "allowance.withdrawn": "stopped the analyses of the target {target} from reading {it}",
    "analysis.created": "created {it}",
    "analysis.declined": "declined {it}, which an agent had proposed",
    "analysis.requested": "asked a model to analyse {it}",
    "execution.cancelled": "cancelled {it}",
    "execution.changes_requested": "requested changes to {it}, at commit {head:short}",
    "execution.closed_on_forge": "saw the pull request of {it} closed on the forge",
    "execution.dispatched": "dispatched round {round} of {it} to Actions",
    "execution.failed": "marked {it} as failed: {code:words}",
    "execution.implementing": "began to implement {it}",
    "execution.merged": "merged {it} as commit {commit:short}",
    "execution.merged_on_forge": "saw {it} merged on the forge as commit {commit:short}",
    "execution.preview_ready": "had the preview of {it} ready",
    "execution.preview_requested": "asked for a preview of {it}",
    "execution.queued": "queued round {round} of {it} ({by})",
    "execution.rejected": "rejected {it}",
    "execution.release_approved": "approved the release of {it}, at commit {head:short}",
    "execution.release_refused": "refused to release {it}: {code:words}",
    "execution.release_resumed": "resumed the release of {it}",
    "execution.release_stopped": "stopped the release of {it}",
    "execution.released": "released {it}, which is live at commit {commit:short}",
    "execution.renewed": "took {it} on to a renewed manifest",
    "execution.review_opened": "opened the review of {it}, at commit {head:short}",
    "execution.rolled_back": "marked {it} as rolled back",
    "execution.validated_again": "validated {it} again",
    "execution.validating": "began to validate {it}",
    "experiment.cleaned_up": "saw production stop reading the flag of {it}",
    "experiment.concluded": "concluded {it}: {verdict}",
    "experiment.kept": "gave the change of {it} to everybody",
    "experiment.resumed": "switched {it} back on, for {share}%",
    "experiment.started": "started {it}, for {share}%",
    "experiment.stopped": "switched {it} off, because of a {cause}",
    "experiment.widened": "widened {it} to {share}%",
    "manifest.created": "approved {it}",
    "manifest.withdrawn": "withdrew the approval of {it}",
    "records.paused": "stopped giving the analyses of {it} its earlier changes",
    "records.resumed": "resumed giving the analyses of {it} its earlier changes",
    "sign_in.chosen": "chose {contract} as the sign-in of {it}",
    "trial.finished": "finished {it}: {status:words}",
    "trial.overridden": "overrode {it}, which stood as {status:words}",
    "trial.override_carried": "carried an earlier override over to {it}",
    "trial.started": "started {it}",
    # Genome
    "emails.chosen": "chose which emails they get about {it}[: {kinds:words}]",
    "notice.tested": "sent a test notice of the target {target} to {it}",
    "outcome.rolled_back": "marked {it} as rolled back",
    "outcome.stored": "stored {it}",
    "alert.raised": "raised {it}",
    "alert.acknowledged": "acknowledged {it}",
    "alert.resolved": "resolved {it}, as the figures recovered",
    "alert.lapsed": "let {it} lapse",
    "regression.kept": "kept {it} in spite of its regression",
    "webhook.added": "added {it} to the target {target}[, for {kinds:words}]",
    "webhook.removed": "removed a webhook from the target {target}",
    # Intake
    "interview.actions_accepted": "accepted the actions of {it}",
    "interview.actions_edited": "edited the actions of {it}",
    "interview.actions_rejected": "rejected the actions of {it}",
    "interview.added_to_study": "added the task of {it} to the target {target}",
    "interview.answered": "answered a question of {it}",
    "interview.created": "created {it}",
    "interview.discarded": "discarded {it}",
    "interview.handed_over": "handed {it} over to the harness",
    "interview.intent_confirmed": "confirmed the intent of {it}",
    "interview.proved": "proved the task of {it} in a browser",
    "interview.resumed": "resumed {it}",
    "interview.started": "started {it}",
    "interview.turn_failed": "got no usable reply from the model in {it}: {code:words}",
    "interview.turn_finished": "got the model's reply in {it}",
    "interview.turn_requested": "asked the model for its next reply in {it}",
    # Harness
    "approval.granted": "granted {it}[, for {origins}]",
    "approval.requested": "requested {it}",
    "approval.revoked": "declined or revoked {it}",
    "contract.added": "added {it}",
    "contract.restored": "restored an earlier version of {it}",
    "fixture.added": "added a fixture file of {bytes:byte} ({sha256:short})",
    "fixture.deleted": "deleted a fixture file ({sha256:short})",
    "heals.accepted": "accepted the heals of {it}",
    "heals.added": "offered further heals for {it}",
    "heals.dismissed": "dismissed the heals of {it}",
    "replay.started": "started {it}",
    "run.finished": "finished {it}: {status:words}[, {code:words}]",
    "run.started": "started {it} in a browser",
    "secret.deleted": "deleted {it}",
    "secret.set": "set {it}",
    "skill.promoted": "promoted {it}",
    "skill.retired": "retired {it}",
    "skill.staged": "staged {it}",
    # Learning
    "exchange.corrected": "corrected {it}",
    "journey_type.added": "added {it}",
    "journey_type.changed": "changed {it}[: {fields:words}]",
    "journey_type.exported": "exported the stories of {it}",
    "lane.exported": "exported the examples of {it}",
    "lane.phase_changed": "moved {it} from {before:words} to {after:words}",
    "lane.training_started": "started to train {it}",
    "student.trained": "trained and accepted {it}",
    "task.added": "added {it}",
    "task.changed": "changed {it}[: {fields:words}]",
    # Vault
    "document.added": "added {it} to the domain {domain}",
    "document.deleted": "deleted {it} from the domain {domain}",
    "document.erased": "erased a document of the domain {domain} for good",
    "document.read": "read version {version} of {it} in the domain {domain}",
    "document.redacted": "redacted {it} in the domain {domain}",
    "document.reverted": "reverted {it} in the domain {domain}, as version {version}",
    "document.sealed": "made {it} in the domain {domain} confidential, as a copy",
    "document.updated": "saved version {version} of {it} in the domain {domain}",
    "domain.added": "added the domain {domain}",
    "domain.changed": "changed the domain {domain}",
    "domain.deleted": "deleted the domain {domain}",
    "grant.added": "granted {it} the domain {domain}",
    "grant.removed": "removed the grant of {it} to the domain {domain}",
    "vault.asked": "asked the vault a question: {outcome:words}",
    "vault.conversation_deleted": "deleted a conversation with the vault",
    "vault.embedding_started": "started to embed the vault's passages",
    "vault.evaluated": "finished {it}: {outcome:words}",
    "vault.evaluation_started": "started {it}",
    "vault.reset": "reset the vault's sample documents",
    "vault.searched": "searched the vault: {outcome:words}",
    "vault.synonyms_added": "added synonyms to the vault",
    "vault.synonyms_removed": "removed synonyms from the vault",
    "vault.uploaded": "uploaded files to the domain {domain}",
}


class Variant(NamedTuple):
    """A wording for those entries of an action that hold these details, or this `actor`."""

    when: Mapping[str, Detail]
    wording: str


def _confidential(action: str) -> list[Variant]:
    return [Variant({"confidential": True}, f"{WORDINGS[action]}, marked confidential")]


# The first that fits is used.
VARIANTS = {
    "cycle.opened": [Variant({"cause": "person"}, "opened {it}, at commit {commit:short}")],
    "document.added": _confidential("document.added"),
    "document.updated": _confidential("document.updated"),
    "execution.merged": [
        Variant({"as_checked": False}, "merged {it} as commit {commit:short}, not as checked")
    ],
    "experiment.stopped": [
        Variant({"cause": "person"}, "switched {it} off"),
        Variant({"cause": "harm"}, "switched {it} off, because it did clear harm"),
    ],
    "retention.set": [Variant({"days": None}, "set the retention of {it} to keep events for good")],
    "run.started": [Variant({"simulated": True}, "started {it}, simulated")],
    "sign_in.chosen": [Variant({"contract": ""}, "left {it} with no sign-in")],
    "student.trained": [Variant({"accepted": False}, "trained {it}, and did not accept it")],
    "target.replay_tool_set": [Variant({"tool": None}, "stopped linking {it} to replays")],
    "target.sandbox_set": [
        Variant({"required": False}, "allowed the commands of {it} to run with no sandbox")
    ],
    "analysis.created": [Variant({"origin": "agent"}, "proposed {it} through an agent")],
    "user.added": [Variant({"actor": System.DARWIN.value}, "added {it} with the role {role}")],
    "user.changed": [
        *(
            Variant({"role": role, "was": role}, "changed the email address of {it}")
            for role in (*Role.values, None)
        ),
        Variant({"new_email": True}, f"{WORDINGS['user.changed']}, and their email address"),
    ],
    "user.limited": [
        Variant({"targets": None}, "let {it} see all targets"),
        Variant({"targets": []}, "limited {it} to no target"),
    ],
    "user.signed_in": [
        Variant({"by": "sso"}, "signed in by single sign-on"),
        Variant({"by": "code"}, "signed in with a password and a one-time code"),
    ],
    "codes.required": [Variant({"required": False}, "made one-time codes optional")],
}


PERSON = "access.user"


class Naming(NamedTuple):
    """`name` is computed by the database, so that a search reads what the page shows."""

    noun: str
    name: Expression | F


def _change(path: str = "") -> Expression:
    title = F(f"{path}manifest__title")
    rollback = When(
        **{f"{path}reverts__isnull": False},
        then=Concat(Value("Roll back: "), title, output_field=TextField()),
    )
    return Case(rollback, default=title, output_field=TextField())


NAMINGS = {
    PERSON: Naming("", F("username")),
    "access.apitoken": Naming("the API token", F("label")),
    "alerts.alert": Naming("an alert about", F("task")),
    "delivery.execution": Naming("the change", _change()),
    "experiments.experiment": Naming("the experiment", F("key")),
    "frictions.friction": Naming("the friction", F("key")),
    "gateway.modelprofile": Naming("the model profile", F("name")),
    "genome.outcome": Naming("the outcome of", _change("execution__")),
    "guards.trial": Naming("the trial of skills on", _change("execution__")),
    "harness.approval": Naming(
        "an approval of", Coalesce("contract__slug", "skill__slug", output_field=TextField())
    ),
    "harness.replay": Naming("a replay of", F("skill__slug")),
    "harness.run": Naming("a run of", F("contract__slug")),
    "harness.secret": Naming("the secret", F("name")),
    "harness.skill": Naming("the skill", F("slug")),
    "harness.taskcontract": Naming("the contract", F("slug")),
    "evaluation.evaluation": Naming("the vault's test suite", F("suite")),
    "intake.interview": Naming("the interview", F("title")),
    "jobs.job": Naming("the job", F("title")),
    "labels.label": Naming("the label", F("text")),
    "learning.exchange": Naming("an answer of the workload", F("lane__task__name")),
    "learning.lane": Naming("the workload", F("task__name")),
    "learning.student": Naming("a student of the workload", F("lane__task__name")),
    "learning.task": Naming("the workload", F("name")),
    "notices.webhook": Naming("the webhook", F("label")),
    "observations.cycle": Naming("a cycle of", F("deployment__target__name")),
    "observations.evidencepack": Naming("the evidence pack", Left("hash", 12)),
    "observations.import": Naming("the import", F("name")),
    "portfolio.analysis": Naming("the analysis", F("title")),
    "portfolio.manifest": Naming("the manifest", F("title")),
    "retention.erasure": Naming("an erasure on", F("target__name")),
    "sources.upload": Naming("the upload", F("name")),
    "stories.journeytype": Naming("the story type", F("name")),
    "targets.deployment": Naming("the version", F("app_version")),
    "targets.study": Naming("the study of", F("target__name")),
    "targets.target": Naming("the target", F("name")),
    "targets.variable": Naming("the variable", F("name")),
    "vault.document": Naming("the document", F("doc_id")),
    "vault.domain": Naming("the domain", F("slug")),
}


def names_of(objects: Iterable[tuple[str, str]]) -> dict[str, str]:
    """From pairs of a type and an id, the names by id of those that still exist."""
    ids = defaultdict(set)
    for label, public_id in objects:
        ids[label].add(public_id)
    names: dict[str, str] = {}
    for label in ids.keys() & NAMINGS.keys():
        rows = _named(label).filter(public_id__in=ids[label])
        names.update(rows.values_list("public_id", "audit_name"))
    return names


def _named(label: str) -> QuerySet[Any]:
    """The rows of a type, each with its `audit_name`."""
    rows = apps.get_model(label)._base_manager.order_by()
    return cast(QuerySet[Any], rows.annotate(audit_name=NAMINGS[label].name))


def _kind_of(label: str) -> str:
    """Such as "an evidence pack", for an object that has no name."""
    try:
        kind = str(apps.get_model(label)._meta.verbose_name)
    except (LookupError, ValueError):  # a damaged entry
        kind = "object"
    return f"{'an' if kind[0].lower() in 'aeiou' else 'a'} {kind}"


ACTORS: dict[str, str] = {
    System.DARWIN: "Darwin",
    System.COMMAND_LINE: "Somebody at the command line",
}

FIELD = re.compile(r"\{(\w+)(?::(\w+))?\}")
_OPTIONAL = re.compile(r"\[(.*?)\]")
_EMPTY: tuple[Any, ...] = (None, "", [])
_IT = "\0"


@dataclass(frozen=True)
class Sentence:
    """In parts, so that a page can link who acted and the object."""

    entry: Entry
    who: str
    name: str
    before: str
    it: str
    after: str

    def __str__(self) -> str:
        return f"{self.who} {self.before}{self.it}{self.after}"


def describe(entries: Sequence[Entry]) -> list[Sentence]:
    """With one query for each type of object, however many entries there are."""
    known = names_of(pair for entry in entries for pair in _mentioned(entry))
    return [_sentence(entry, known) for entry in entries]


def _mentioned(entry: Entry) -> Iterator[tuple[str, str]]:
    yield PERSON, entry.actor
    yield entry.object_type, entry.object_id
    if owner := entry.details.get("owner"):
        yield PERSON, str(owner)


def _sentence(entry: Entry, known: dict[str, str]) -> Sentence:
    values = {**entry.details, "actor": entry.actor, "it": entry.object_type}

    def if_filled(part: re.Match[str]) -> str:
        is_filled = all(values.get(key) not in _EMPTY for key, _ in FIELD.findall(part[1]))
        return part[1] if is_filled else ""

    def fill(field: re.Match[str]) -> str:
        return _IT if field[1] == "it" else _detail(values.get(field[1]), field[2], known)

    text = FIELD.sub(fill, _OPTIONAL.sub(if_filled, _wording(entry.action, values)))
    before, has_it, after = f"{text}.".partition(_IT)
    name = one_line(known.get(entry.object_id) or "")
    who = ACTORS.get(entry.actor) or known.get(entry.actor, entry.actor)
    return Sentence(entry, who, name, before, _it(entry, name) if has_it else "", after)


def _wording(action: str, values: dict[str, Any]) -> str:
    for variant in VARIANTS.get(action, ()):
        if variant.when.items() <= values.items():
            return variant.wording
    return WORDINGS.get(action, f"recorded {re.sub(r'[^A-Za-z0-9._]', ' ', action)}[ of {{it}}]")


def _it(entry: Entry, name: str) -> str:
    naming = NAMINGS.get(entry.object_type)
    if not (naming and name):
        return _kind_of(entry.object_type) + (" (since removed)" if naming else "")
    return f"{naming.noun} “{name}”" if naming.noun else name


def _detail(value: Any, style: str | None, known: dict[str, str]) -> str:
    if isinstance(value, list):
        return ", ".join(_detail(each, style, known) for each in value)
    if value in _EMPTY:
        return "none" if style == "role" else "?"
    text = one_line(str(value))
    match style:
        case "words":
            return text.replace("_", " ")
        case "short":
            return text[:12]
        case "date":
            return text[:10]
        case "person":
            return known.get(text, text)
    return count(value, style) if style and isinstance(value, int) else text


def saying(word: str) -> Q:
    """Entries whose sentence has `word`: in a name, the wording or a detail that it shows."""
    return (
        _naming(word)
        | _worded(word)
        | _detailing(word)
        | Q(action=word)
        | Q(object_id=word)
        | Q(actor__in=[actor for actor, name in ACTORS.items() if _has(name, word)])
    )


def _naming(word: str) -> Q:
    is_logged = Exists(Entry.objects.filter(object_id=OuterRef("public_id")))
    is_called = Q(audit_name__iregex=re.escape(word))  # SQLite's LIKE folds only ASCII's case
    people, *others = (
        _named(label).filter(is_called, is_logged).values("public_id") for label in NAMINGS
    )
    found = Q(actor__in=people) | Q(object_id__in=people.union(*others, all=True))
    if ids := "|".join(row["public_id"] for row in people):
        found |= Q(action="token.created", canonical__regex=f'"owner":"({ids})"')
    kinds = [label for label, naming in NAMINGS.items() if _has(naming.noun, word)]
    return found | Q(object_type__in=kinds)


def _worded(word: str) -> Q:
    found = Q(action__in=[a for a in WORDINGS.keys() - VARIANTS.keys() if _has(WORDINGS[a], word)])
    for action, variants in VARIANTS.items():
        rest = Q(action=action)
        for variant in variants:
            if _has(variant.wording, word):
                found |= rest & _fits(variant)
            rest &= ~_fits(variant)
        if _has(WORDINGS[action], word):
            found |= rest
    return found


def _fits(variant: Variant) -> Q:
    # Canonical JSON spells a pair one way only.
    pairs = (canonical_json({key: value})[1:-1] for key, value in variant.when.items())
    return reduce(operator.and_, (Q(canonical__contains=pair) for pair in pairs))


def _detailing(word: str) -> Q:
    shown = {key for wording in WORDINGS.values() for key, _ in FIELD.findall(wording)}
    earlier_words = r'(\[[^\]]*[^a-z0-9\]]|"[^"]*[^a-z0-9"]|")?'
    pattern = f'"({"|".join(sorted(shown))})":{earlier_words}{re.escape(word)}'
    return Q(canonical__icontains=word) & Q(canonical__iregex=pattern)  # the first is far quicker


def _has(wording: str, word: str) -> bool:
    """By stems, so that "invite" finds "invited" and "invitation"."""
    stemmer, word = Stemmer.Stemmer("english"), word.lower()
    words = re.findall(r"[\w'-]+", FIELD.sub(" ", wording).lower())
    return word in words or stemmer.stemWord(word) in stemmer.stemWords(words)
