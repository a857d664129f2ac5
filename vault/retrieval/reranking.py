"""A second look at the likeliest passages, by a model that reads each with the question."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings

from darwin_site.lib import embedding
from darwin_site.lib.residency import Resident
from vault.retrieval.rules.chunks import label, readings
from vault.retrieval.rules.scoring import Query, SearchHit, ordered
from vault.retrieval.rules.terms import is_english, plain, words

if TYPE_CHECKING:
    from vault.retrieval.cross_encoder import CrossEncoder

logger = logging.getLogger(__name__)

MODEL = "mixedbread-ai/mxbai-rerank-xsmall-v1"
REVISION = "b5c6e9da73abc3711f593f705371cdbe9e0fe422"
FILES = ("tokenizer.json", "model.safetensors")
MAX_READ = 6
WITHIN_REACH = 0.2
"""A passage whose score is further below the best is not read."""
MAX_EXCERPT = 500
MAX_RELEVANCE = 5
SEARCH_WEIGHT = 7
"""What the whole range of the search's score is worth, in the model's log odds."""
_MARKS = str.maketrans("", "", "*[]`\\")


def rerank(query: Query, hits: list[SearchHit]) -> list[SearchHit]:
    """`hits` as they are without the model, or in a language that it cannot read."""
    if not hits or query.vector is None or not _is_english(query, hits) or not (model := loaded()):
        return hits
    likeliest = [hit for hit in hits[:MAX_READ] if hit.score >= hits[0].score - WITHIN_REACH]
    with ThreadPoolExecutor(embedding.threads()) as pool:
        found = list(pool.map(partial(model.relevance, query.text), map(_as_read, likeliest)))
    read = [_rescored(hit, round(each, 2)) for hit, each in zip(likeliest, found, strict=True)]
    return ordered([*read, *(_rescored(hit, None) for hit in hits[len(read) :])])


def _is_english(query: Query, hits: Sequence[SearchHit]) -> bool:
    """Judged on all that was found in the best document, as one table or list shows too little."""
    texts = [plain(hit.passage.chunk.text) for hit in hits if hit.source == hits[0].source]
    return is_english(words(" ".join([query.text, *texts]).casefold()))


def _as_read(hit: SearchHit) -> str:
    """Its heading and its likeliest part. The rest would cost time, and only distract the model."""
    chunk = hit.passage.chunk
    first, last = hit.around_best(MAX_EXCERPT)
    excerpt = " ".join(readings(chunk)[first : last + 1])
    return " ".join(
        f"{label(hit.source.topic, chunk.heading)}: {excerpt}".translate(_MARKS).split()
    )


def _rescored(hit: SearchHit, relevance: float | None) -> SearchHit:
    """The score still lies between 0 and 1. A passage that was not read stays behind."""
    gain = 0 if relevance is None else min(max(relevance + MAX_RELEVANCE, 0), 2 * MAX_RELEVANCE)
    score = (SEARCH_WEIGHT * hit.score + gain) / (SEARCH_WEIGHT + 2 * MAX_RELEVANCE)
    return replace(hit, score=round(score, 6), relevance=relevance)


def is_off() -> bool:
    """A team that brings its own copy of the embedding model expects no download."""
    chosen = settings.DARWIN_RERANKING_MODEL
    return chosen == "off" or embedding.is_off() or not (chosen or embedding.may_download())


def folder() -> Path:
    return Path(settings.DARWIN_RERANKING_MODEL or settings.DARWIN_HOME / "models" / MODEL)


def is_present() -> bool:
    return not is_off() and all((folder() / name).is_file() for name in FILES)


def awaits_download() -> bool:
    return not (is_off() or settings.DARWIN_RERANKING_MODEL or is_present())


def download() -> None:
    """For jobs and commands only."""
    if awaits_download():
        embedding.download(MODEL, REVISION, FILES, folder(), setting="DARWIN_RERANKING_MODEL")


def loaded() -> "CrossEncoder | None":
    """Loaded on first use. This never downloads, so a request may call it."""
    return _load(folder(), (folder() / FILES[-1]).stat().st_mtime) if is_present() else None


@Resident
def _load(source: Path, modified: float) -> "CrossEncoder | None":
    from vault.retrieval.cross_encoder import CrossEncoder

    try:
        return CrossEncoder(*(source / name for name in FILES))
    except Exception as error:  # none of its libraries has a narrower class for a damaged file
        logger.warning("The reranking model in %s cannot be loaded: %s", source, error)
        return None


def why_missing() -> str:
    if settings.DARWIN_RERANKING_MODEL == "off":
        return "DARWIN_RERANKING_MODEL is off. Unset it to use the model."
    if embedding.is_off():
        return "It works only beside the embedding model."
    if is_present():
        return f"The model in {folder()} is damaged. Delete that folder, or copy it there again."
    if awaits_download():
        return "A worker downloads the model when a document is added."
    return f"Set DARWIN_RERANKING_MODEL to a folder with {' and '.join(FILES)} of {MODEL}."
