"""What an analysis is given from the vault. It all starts from what the actor may read there."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.urls import reverse

from darwin_site.access.actors import Actor
from mutations.genome.models import Outcome, OutcomeStatus
from mutations.memory import rules
from mutations.memory.models import Allowance, Fate, Memory, Pause
from mutations.memory.record_text import FOOTER
from mutations.observations.rules.evidence import Signal
from mutations.portfolio.queries import TOP_SIGNALS
from mutations.portfolio.rules.checks import RolledBackChange
from mutations.portfolio.rules.prompt import MAX_SIGNALS, Note
from mutations.portfolio.rules.proposals import Source
from mutations.targets.models import Target
from vault import access
from vault.answers.rules.selection import is_related
from vault.models import Document, Version
from vault.retrieval.models import Passage, chunk_of
from vault.retrieval.queries import Retriever
from vault.retrieval.rules.chunks import Chunk

MAX_HISTORY = 500
MAX_ROLLBACKS = 100
RECORDS_FIRST = 3
"""A small model's request is cut from the end, and should keep some of each kind."""

_WARNINGS = (Fate.REJECTED, Fate.REGRESSED, Fate.ROLLED_BACK)

MAX_EXCERPT = 2_400
MAX_FOUND = 4
"""Documents from the allowed domains. One that is allowed by name is always given."""
OPENING_PASSAGES = 20


def recall(
    actor: Actor, target: Target, signals: Sequence[Signal], labels: Mapping[str, str]
) -> list[Note]:
    records = (
        [] if Pause.objects.filter(target=target).exists() else _records(actor, target, signals)
    )
    return [
        *records[:RECORDS_FIRST],
        *team_notes(actor, target, signals, labels),
        *records[RECORDS_FIRST:],
    ]


def rolled_back(target: Target) -> Iterator[RolledBackChange]:
    ended = Outcome.objects.filter(execution__target=target, status=OutcomeStatus.ROLLED_BACK)
    for outcome in ended.select_related("execution__manifest__analysis")[:MAX_ROLLBACKS]:
        change, manifest = outcome.execution, outcome.execution.manifest
        chosen = {mutation.id for mutation in manifest.contents.mutations}
        yield RolledBackChange(
            change.public_id,
            change.title,
            reverse("genome:entry", args=[target.slug, change.public_id]),
            [each for each in manifest.analysis.contents.mutations if each.id in chosen],
        )


def _records(actor: Actor, target: Target, signals: Sequence[Signal]) -> list[Note]:
    kept = Memory.objects.filter(execution__target=target, document__in=access.quotable(actor))
    rows = list(kept.values_list("document__latest", "subjects", "fate")[:MAX_HISTORY])
    history = [rules.Past(subjects, fate in _WARNINGS) for _, subjects, fate in rows]
    present = rules.subjects_of(signals[:MAX_SIGNALS])
    keys = [rows[place][0] for place in rules.choose(history, present)]
    versions = Version.objects.select_related("document").in_bulk(keys)
    return [_note(versions[key]) for key in keys]


def _note(version: Version) -> Note:
    start = version.text.index("\n\n") + 2  # past the heading, which is its topic
    end = min(version.text.rindex(FOOTER), start + MAX_EXCERPT)
    source = source_of(version, "record", [(start, end)])
    return Note(source, version.topic, version.quotable_text[start:end])


def team_notes(
    actor: Actor, target: Target, signals: Sequence[Signal], labels: Mapping[str, str]
) -> list[Note]:
    allowances = Allowance.objects.filter(target=target)
    by_name = Q(pk__in=allowances.values("document"))
    allowed = sendable(actor).filter(by_name | Q(domain__in=allowances.values("domain")))
    if not allowed.exists():
        return []
    found = _search(actor, allowed, _questions(signals, labels))
    named = list(allowed.filter(by_name).values_list("latest", flat=True))
    others = [key for key in found if key not in named][:MAX_FOUND]
    versions = Version.objects.select_related("document").defer("text").in_bulk([*named, *others])
    notes = [
        *(_excerpt_note(versions[key], [*found.get(key, ()), *_opening(key)]) for key in named),
        *(_excerpt_note(versions[key], found[key]) for key in others),
    ]
    return [note for note in notes if note.text]


def sendable(actor: Actor) -> QuerySet[Document]:
    """Readable, not confidential, and not superseded."""
    newer = Document.objects.filter(supersedes=OuterRef("pk"), deleted_at=None)
    return access.quotable(actor).filter(~Exists(newer))


def source_of(
    version: Version, kind: Literal["record", "team"], spans: list[tuple[int, int]]
) -> Source:
    name = f"DOC-{version.document.public_id}"
    return Source(id=name, kind=kind, version=version.public_id, spans=spans)


def _questions(signals: Sequence[Signal], labels: Mapping[str, str]) -> list[str]:
    """Where each signal is. What people did there is worded alike for all, and finds nothing."""
    places = (
        " ".join(filter(None, [labels.get(each.id) or each.target, each.route, each.task]))
        for each in signals[:TOP_SIGNALS]
    )
    return list(dict.fromkeys(places))


def _search(
    actor: Actor, allowed: QuerySet[Document], questions: list[str]
) -> dict[int, list[Chunk]]:
    """The related passages of each version. The best version, and its best passage, come first."""
    library = Retriever(actor)
    passages = Passage.objects.filter(version__in=allowed.values("latest"))
    hits = (hit for each in questions for hit in library.find_among(library.query(each), passages))
    found = defaultdict(list)
    for hit in sorted(filter(is_related, hits), key=lambda hit: -hit.score):
        found[hit.source.version or 0].append(hit.passage.chunk)
    return found


def _opening(version: int) -> Iterable[Chunk]:
    return map(
        chunk_of, Passage.objects.filter(version=version).order_by("start")[:OPENING_PASSAGES]
    )


def _excerpt_note(version: Version, cuts: Iterable[Chunk]) -> Note:
    """As many of `cuts` as fit, in the document's order. No passage holds a flagged instruction."""
    room, kept = MAX_EXCERPT, dict[int, Chunk]()
    for cut in cuts:
        if cut.start not in kept and (size := len(cut.heading) + len(cut.text)) <= room:
            kept[cut.start], room = cut, room - size
    ordered = [kept[start] for start in sorted(kept)]
    spans = [(cut.start, cut.start + len(cut.text)) for cut in ordered]
    text = "\n\n".join(f"{cut.heading}\n{cut.text}".lstrip() for cut in ordered)
    return Note(source_of(version, "team", spans), version.topic, text)
