"""When a passage is good enough to quote, and when a question needs more words or is off limits.

These thresholds serve every collection. docs/figures.md says how they were chosen.
"""

from collections.abc import Container, Sequence
from dataclasses import replace

from vault.retrieval.scoring import Hit, Query, Source
from vault.retrieval.terms import terms
from vault.retrieval.topics import TopicMatch

ENOUGH_SUPPORT = 0.45
CLOSE_CALL = {1: 0.85, 2: 0.95}
"""By the number of terms asked, how near the best score a rival comes. More terms are clear."""
MAX_OPTIONS = 3
SAME_SUBJECT, NEAR_SUBJECT = 0.6, 0.4


def support(hit: Hit) -> float:
    """Shared words and shared meaning count alike, so more of one makes up for the other."""
    return hit.coverage if hit.likeness is None else (hit.coverage + hit.likeness) / 2


def answers(hit: Hit) -> bool:
    return support(hit) >= ENOUGH_SUPPORT


def is_related(hit: Hit) -> bool:
    """Worth listing in a search, which is more generous than an answer."""
    return support(hit) >= ENOUGH_SUPPORT / 2


def current_first(hits: Sequence[Hit], outdated: Container[int | None]) -> list[Hit]:
    halved = [
        replace(hit, score=hit.score / 2) if hit.source.version in outdated else hit for hit in hits
    ]
    return sorted(halved, key=lambda hit: -hit.score)


def may_replace(newer: Hit, older: Hit) -> bool:
    """A new policy may word the matter differently, and is still the one to quote."""
    return answers(newer) or support(newer) >= support(older) * 2 / 3


def rivals(query: Query, hits: Sequence[Hit]) -> list[Hit]:
    """Different sections that fit a short question equally well, or none if it is clear."""
    asked = set(query.shares)
    if len(asked) not in CLOSE_CALL:
        return []
    close: dict[tuple[Source, str], Hit] = {}
    for hit in hits:
        if hit.score >= CLOSE_CALL[len(asked)] * hits[0].score and hit.coverage == 1:
            # The sections of a document about this very subject are not rivals.
            section = "" if asked <= set(terms(hit.source.topic)) else hit.passage.cut.heading
            close.setdefault((hit.source, section), hit)
    distinct = list({hit.passage.cut.text: hit for hit in close.values()}.values())
    titled = [hit for hit in distinct if _is_titled(hit, asked)]
    is_clear = len(distinct) < 2 or (len(titled) == 1 and titled[0] is hits[0])
    return [] if is_clear else distinct[:MAX_OPTIONS]


def _is_titled(hit: Hit, asked: set[str]) -> bool:
    """The question holds the whole title of its document or section."""
    titles = [hit.source.topic, hit.passage.cut.heading.rpartition(" > ")[2]]
    return any(set() < set(terms(title)) <= asked for title in titles)


def is_confidential(matches: Sequence[TopicMatch], best: Hit | None) -> bool:
    """Naming a confidential topic is enough. Touching on one is, if nothing open answers."""
    answered = best is not None and answers(best)
    open_likeness = (best.likeness or 0) if best and answered else 0
    return any(
        match.share == 1
        or match.likeness >= max(SAME_SUBJECT, open_likeness)
        or (not answered and (match.share >= 0.5 or match.likeness >= NEAR_SUBJECT))
        for match in matches
    )
