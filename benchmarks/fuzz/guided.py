"""A campaign that atheris steers: it keeps each input that reaches new code of Darwin's own."""

import io
import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

import atheris

from benchmarks.fuzz.engine import MAX_KEPT_BYTES, Campaign, Tally, cpu_time

PACKAGES = ["darwin_site", "mutations", "intake", "harness", "learning", "vault"]
SLOWDOWN = 10
"""How much longer instrumented code may take."""


@contextmanager
def instrumenting() -> Iterator[None]:
    """Darwin must be imported inside this."""
    with redirect_stderr(io.StringIO()), atheris.instrument_imports(include=PACKAGES):
        yield


def run(campaign: Campaign, seed: int, seconds: float) -> Tally:
    """In a process of its own, because libFuzzer never returns."""
    with tempfile.TemporaryDirectory() as scratch:
        corpus, report, log = (Path(scratch, name) for name in ("corpus", "report", "log"))
        corpus.mkdir()
        for number, sample in enumerate(campaign.parser.samples):
            (corpus / str(number)).write_bytes(sample)
        if not (child := os.fork()):
            os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
            _fuzz(campaign, seed, seconds, corpus, report)
        os.waitpid(child, 0)
        if not report.exists():
            raise SystemExit(
                f"{campaign.parser.name} ended its process:\n{log.read_text()[-3_000:]}"
            )
        return pickle.loads(report.read_bytes())


def _fuzz(campaign: Campaign, seed: int, seconds: float, corpus: Path, report: Path) -> None:
    deadline, samples = cpu_time() + seconds, campaign.parser.samples

    def one_input(content: bytes) -> None:
        campaign.attempt(content)
        if cpu_time() > deadline:
            campaign.tally.kept = len(list(corpus.iterdir())) - len(samples)
            report.write_bytes(pickle.dumps(campaign.tally))
            os._exit(0)

    def mutate(content: bytes, max_size: int, chance: int) -> bytes:
        """libFuzzer learns the constants that a parser compares with, but breaks JSON and zips."""
        if chance % 4 == 0:  # most of what is kept is refused early, so begin afresh now and then
            content = samples[chance // 4 % len(samples)]
        if chance % 3 == 0:
            return atheris.Mutate(content, min(max_size, 2 * len(content) + 64))
        return campaign.mutator.mutate(content)[:max_size]

    flags = [f"-seed={seed}", f"-max_len={MAX_KEPT_BYTES}", f"-artifact_prefix={corpus.parent}/"]
    flags += ["-mutate_depth=2", "-reduce_inputs=0"]
    atheris.Setup(["fuzz", *flags, str(corpus)], one_input, custom_mutator=mutate)
    atheris.Fuzz()
