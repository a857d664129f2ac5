"""A situation as a set of yes-or-no features, which a linear student weighs beside the input."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from learning.documents import as_text, leaves
from learning.stories.sequences import Data, Earlier, Situation

MAX_CUES = 600
MAX_FIELDS = 20
MAX_WORDS = 100
STEM = 5
SHORT_VALUE = 40
LAST_POSITION = 12
LAST_COUNT = 3

_WORD = re.compile(r"\w+")
_MARK = re.compile(r"\w*\d\w*|[?!]")
_DIGIT = re.compile(r"\d")


def cues_of(situation: Situation) -> list[str]:
    """Where a long story has too many, its oldest words are left out."""
    found = chain(
        _path(situation.earlier),
        _input(situation),
        _context(situation.context),
        _mentions(situation),
    )
    kept: dict[str, None] = {}
    for cue in found:
        kept[cue] = None
        if len(kept) == MAX_CUES:
            break
    return list(kept)


def _path(earlier: tuple[Earlier, ...]) -> Iterator[str]:
    """Where the story stands: its latest two answers, its length, and all that it has answered."""
    answers = [_answer(step) for step in earlier]
    before, last = [["(start)"], ["(start)"], *answers][-2:]
    yield f"step:{min(len(earlier), LAST_POSITION)}"
    yield from (f"last:{part}" for part in last)
    yield from (f"before:{part}" for part in before)
    yield from (f"pair:{one}>{other}" for one, other in zip(before, last, strict=False))
    times = Counter(part for answer in reversed(answers) for part in answer)
    for part, count in list(times.items())[: MAX_CUES // 10]:
        yield from (f"given{number + 1}:{part}" for number in range(min(count, LAST_COUNT)))
    if earlier:
        yield f"after:{earlier[-1].task_type}"
        yield from _stems("told", _fields(earlier[-1].output), longer_than=SHORT_VALUE)


def _input(situation: Situation) -> Iterator[str]:
    """The form of each field, and whether it has changed since the step before."""
    previous = _fields(situation.earlier[-1].input) if situation.earlier else {}
    for name, text in _fields(situation.input).items():
        yield f"{'same' if previous.get(name) == text else 'new'}:{name}"
        yield f"length:{name}:{len(_WORD.findall(text)).bit_length()}"
        if len(text) < SHORT_VALUE:
            yield f"is:{name}={text}"
        for mark in _MARK.findall(text[:1_000])[:10]:
            yield f"mark:{name}:{_DIGIT.sub('0', mark[:12])}"


def _context(context: Data) -> Iterator[str]:
    fields = _fields(context)
    yield from (f"context:{name}={text[:SHORT_VALUE]}" for name, text in fields.items())
    yield from _stems("context", fields, longer_than=SHORT_VALUE // 2)


def _mentions(situation: Situation) -> Iterator[str]:
    """What has been said at any time, since a journey seldom asks for the same thing twice."""
    for said in (situation.input, *(step.input for step in reversed(situation.earlier))):
        yield from _stems("said", _fields(said))


def _answer(step: Earlier) -> list[str]:
    """A lone value goes without its name, which depends on how the step was recorded."""
    fields = _fields(step.output)
    return [
        f"{name if len(fields) > 1 else ''}={text[: 2 * SHORT_VALUE]}"
        for name, text in fields.items()
    ]


def _stems(kind: str, fields: dict[str, str], longer_than: int = 0) -> Iterator[str]:
    for name, text in fields.items():
        if len(text) > longer_than:
            for word in _WORD.findall(text[: 20 * MAX_WORDS])[:MAX_WORDS]:
                yield f"{kind}:{name}:{_DIGIT.sub('0', word[:STEM])}"


def _fields(document: Data) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    for path, value in leaves(document) if document else ():
        name = ".".join(key for key in path if isinstance(key, str))
        values.setdefault(name[-SHORT_VALUE:], []).append(as_text(value))
    return {name: " ".join(values[name]).casefold() for name in sorted(values)[:MAX_FIELDS]}
