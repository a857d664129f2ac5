"""Running one parser on mutated inputs, and telling a finding from a refusal."""

import os
import re
import signal
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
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


@dataclass
class Tally:
    inputs: int = 0
    accepted: int = 0
    kept: int = 0
    findings: dict[str, bytes] = field(default_factory=dict)
    """The shortest input for each fault."""


class Campaign:
    """An input that ends in a new way is kept and mutated further, which leads past each check.

    `patience` multiplies the time that an input may take. With None, time is not judged.
    """

    def __init__(self, parser: Parser, seed: int, *, patience: int | None) -> None:
        self.parser, self._patience, self.tally = parser, patience, Tally()
        self._random = Random(f"{seed} {parser.name}")
        self.mutator = Mutator(self._random, LONG_RUN if patience == 1 else SHORT_RUN)
        self._kept: dict[str, bytes] = {}
        for sample in parser.samples:
            parser.read(sample)  # one that is refused would reach only the first check

    def run(self, seconds: float) -> Tally:
        deadline = cpu_time() + seconds
        while cpu_time() < deadline:
            self.step()
        return self.tally

    def step(self) -> None:
        is_fresh = not self._kept or self._random.random() < 0.6
        parents = self.parser.samples if is_fresh else list(self._kept.values())
        content = self.mutator.mutate(self._random.choice(parents))
        ending = self.attempt(content)
        if ending and len(content) <= MAX_KEPT_BYTES and len(self._kept) < MAX_KEPT:
            self._kept.setdefault(ending, content)
            self.tally.kept = len(self._kept)

    def attempt(self, content: bytes) -> str | None:
        """How the input ended, unless that is a finding."""
        self.tally.inputs += 1
        seconds = SECONDS + SECONDS_A_BYTE * len(content)
        try:
            with _limit(self._patience * seconds) if self._patience else nullcontext():
                return self._read(content)
        except (Exception, TooSlow) as error:
            fault, found = f"{type(error).__name__} at {_place(error)}", self.tally.findings
            found[fault] = min(found.get(fault, content), content, key=len)
            return None

    def _read(self, content: bytes) -> str:
        try:
            self.parser.read(content)
        except self.parser.refuses_with as refusal:
            message = str(refusal).encode()  # a page or a database must be able to take it
            return re.sub(rb"\d+", b"", message)[:80].decode(errors="ignore")
        self.tally.accepted += 1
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
