"""The words of a record. They hold no clock and name no person, so the same facts give the same."""

from collections.abc import Iterator
from dataclasses import dataclass

from darwin_site.lib.markdown import text as escaped
from darwin_site.lib.wording import one_line
from mutations.genome.rules.outcome import OutcomeDocument
from mutations.portfolio.rules.manifest import ManifestDocument

MAX_QUOTED = 500
FOOTER = "\n\n## The whole entry\n\n"


@dataclass(frozen=True)
class RecordText:
    """`outcome` is None for a change that was rejected, or that an experiment measures."""

    topic: str
    execution_id: str
    manifest: ManifestDocument
    outcome: OutcomeDocument | None
    reason: str
    """Why the change was rejected or, if it is live, why a rollback of it was."""
    earlier_verdict: str
    url: str
    experiment: str = ""
    """What it found, if the change was released as one."""

    @property
    def text(self) -> str:
        """The result comes first, since a long record is cut from its end."""
        parts = [f"# {escaped(self.topic)}", *self._result(), *self._change()]
        return "\n\n".join(parts) + f"{FOOTER}[Open it in Genome](<{self.url}>)"

    def _result(self) -> Iterator[str]:
        change, outcome = f"Change {self.execution_id}", self.outcome
        if self.experiment:
            undone = ", and then rolled back" if outcome else ""
            yield f"{change} was released as a randomised experiment{undone}."
            yield escaped(self.experiment)
            if self.reason:
                yield f"A rollback was proposed and rejected: {_quoted(self.reason)}"
            return
        if outcome is None:
            yield f"{change} was rejected in review, and never released."
            if self.reason:
                yield f"The reason: {_quoted(self.reason)}"
            return
        if outcome.invalidation:
            yield f"{change} was released, and then rolled back."
            if self.earlier_verdict:
                yield f"Until then its verdict was {self.earlier_verdict}."
            return
        if numbers := outcome.fitness.numbers:
            yield f"{change} was released and measured. Verdict: {numbers.verdict}."
            yield f"{numbers.summary} {numbers.explanation} {outcome.caveat}".rstrip()
            if task := numbers.completions.get(outcome.helped_task or ""):
                yield (
                    f"Completion of {escaped(outcome.helped_task)} moved by {task.change} "
                    f"points ({task.interval})."
                )
        else:
            yield f"{change} was released. Its evidence is insufficient for a verdict."
        if self.reason:
            yield f"A rollback was proposed and rejected: {_quoted(self.reason)}"

    def _change(self) -> Iterator[str]:
        for mutation in self.manifest.mutations:
            yield f"## What it changed: {escaped(mutation.title)}"
            yield _quoted(mutation.change)
            yield f"The hypothesis: {_quoted(mutation.hypothesis)}"
        changes = self.outcome.signals if self.outcome else ()
        fates = {each.id: f" Afterwards: {each.headline.lower()}." for each in changes}
        yield f"## The frictions that it answered, from {self.manifest.evidence_class} evidence"
        yield "\n".join(
            f"- {each.id}: {escaped(each.summary)}{fates.get(each.id, '')}"
            for each in self.manifest.citations
        )
        if new := [each for each in changes if each.fate == "new"]:
            yield "## Frictions that were new after it"
            yield "\n".join(f"- {each.id}: {escaped(each.sentence)}" for each in new)


def _quoted(words: str) -> str:
    return escaped(one_line(words, MAX_QUOTED))
