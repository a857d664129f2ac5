"""Running one parser on mutated inputs, and telling a finding from a refusal."""

import os
import re
import signal
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from random import Random

from benchmarks.fuzz.mutating import Mutator
from darwin_site.errors import Refusal

SECONDS, SECONDS_A_BYTE = 0.5, 20e-6
"""What an input may take. Work that grows with the square of a long run goes far beyond it."""
LONG_RUN, SHORT_RUN = 60_000, 600
MAX_KEPT, MAX_KEPT_BYTES = 300, 50_000
PROJECT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Parser:
    name: str
    read: Callable[[bytes], object]
    samples: Sequence[bytes]
    refuses_with: tuple[type[Exception], ...] = (Refusal,)


class TooSlow(BaseException):
    """Not an `Exception`, which a parser might take for damage."""


class Campaign:
    """An input that ends in a new way is kept and mutated further, which leads past each check."""

    def __init__(self, parser: Parser, seed: int, *, timed: bool) -> None:
        self.parser, self._timed = parser, timed
        self.executions = self.accepted = 0
        self.findings: dict[str, bytes] = {}
        """The shortest input for each fault."""
        self._random = Random(f"{seed} {parser.name}")
        self._mutator = Mutator(self._random, LONG_RUN if timed else SHORT_RUN)
        self._kept: dict[str, bytes] = {}
        for sample in parser.samples:
            parser.read(sample)  # one that is refused would reach only the first check

    def step(self) -> None:
        is_fresh = not self._kept or self._random.random() < 0.6
        parents = self.parser.samples if is_fresh else list(self._kept.values())
        content = self._mutator.mutate(self._random.choice(parents))
        self.executions += 1
        try:
            with _limit(SECONDS + SECONDS_A_BYTE * len(content)) if self._timed else nullcontext():
                ending = self._read(content)
        except (Exception, TooSlow) as error:
            fault = f"{type(error).__name__} at {_place(error)}"
            self.findings[fault] = min(self.findings.get(fault, content), content, key=len)
            return
        if len(content) <= MAX_KEPT_BYTES and len(self._kept) < MAX_KEPT:
            self._kept.setdefault(ending, content)

    def _read(self, content: bytes) -> str:
        try:
            self.parser.read(content)
        except self.parser.refuses_with as refusal:
            message = str(refusal).encode()  # a page or a database must be able to take it
            return re.sub(rb"\d+", b"", message)[:80].decode(errors="ignore")
        self.accepted += 1
        return f"accepted {len(content).bit_length()}"


def cpu_time() -> float:
    """With that of finished subprocesses, such as git."""
    return sum(os.times()[:4])


@contextmanager
def _limit(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise TooSlow

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _place(error: BaseException) -> str:
    """The innermost line of Darwin's own."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if path.is_relative_to(PROJECT) and not {".venv", "fuzz"} & set(path.parts):
            return f"{path.relative_to(PROJECT)}:{frame.lineno}"
    return "what it returned, or its refusal's message"
