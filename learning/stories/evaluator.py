"""The journey evaluator, which scores a whole story from what its steps did."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from learning.documents import as_text, identity, leaves
from learning.evaluators import Evaluation
from learning.stories.story import Name, Story, StoryStep

Weight = Annotated[float, Field(ge=0, le=100)]

MAX_FACT_WORDS = 4
_PROGRESS = re.compile(
    r"(?:.*[._])?(?:action|answer|confidence|decision|done|error|intent|label|message|next|page"
    r"|phase|reason|reply|response|result|score|stage|state|status|step|text)"
)
_MASKED = re.compile(r"\[[A-Z]+(?:_\d+)?\]")


class Weights(BaseModel, extra="forbid", frozen=True):
    goal_completion: Weight = 1
    step_efficiency: Weight = 1
    backtracking: Weight = 1
    consistency: Weight = 1

    @model_validator(mode="after")
    def _weigh_something(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("at least one weight must be above 0")
        return self


class JourneyRules(BaseModel, extra="forbid", frozen=True):
    terminal_states: list[Name] = Field(default=[], max_length=100)
    """Each is a value of an output, such as `paid`, or a field and a value: `status=paid`."""
    facts: list[Name] = Field(default=[], max_length=100)
    """Fields that must keep their value. With none named, the evaluator picks them."""
    weights: Weights = Weights()


class Move(StrEnum):
    FORWARD = "forward"
    REPEATED = "repeated"
    REVERSED = "reversed"


@dataclass(frozen=True)
class Verdict:
    """What the scores count, for one step."""

    is_terminal: bool
    is_useful: bool
    move: Move
    restated: int
    contradicted: list[str]


@dataclass(frozen=True)
class JourneyEvaluator:
    rules: JourneyRules = field(default_factory=JourneyRules)

    def evaluate(self, candidate: Story, reference: Story | None = None) -> Evaluation:
        """A story is judged by its type's rules, so `reference` is not read."""
        weights = self.rules.weights.model_dump()
        if not (verdicts := self.verdicts(candidate)):
            return Evaluation(0.0, dict.fromkeys(weights, 0.0))
        steps = len(verdicts)
        restated = sum(one.restated for one in verdicts)
        parts = {
            "goal_completion": float(any(one.is_terminal for one in verdicts)),
            "step_efficiency": sum(one.is_useful for one in verdicts) / steps,
            "backtracking": sum(one.move == Move.FORWARD for one in verdicts) / steps,
            "consistency": 1 - sum(len(one.contradicted) for one in verdicts) / max(restated, 1),
        }
        score = sum(weights[name] * parts[name] for name in parts) / sum(weights.values())
        return Evaluation(round(score, 6), {name: round(one, 6) for name, one in parts.items()})

    def verdicts(self, story: Story) -> list[Verdict]:
        ends = [not _has_failed(step) and any(self._goal_fields(step)) for step in story.steps]
        last_end = max((at for at, is_end in enumerate(ends) if is_end), default=len(ends))
        return [
            Verdict(ends[at], is_new and at <= last_end and not _has_failed(step), move, *facts)
            for at, (step, (move, is_new), facts) in enumerate(
                zip(story.steps, _moves(story.steps), self._restatements(story), strict=True)
            )
        ]

    def _goal_fields(self, step: StoryStep) -> Iterator[str]:
        states = {state.casefold() for state in self.rules.terminal_states}
        for name, text in _values(step.output_data):
            if states & {text, f"{name}={text}"}:
                yield name

    def _restatements(self, story: Story) -> Iterator[tuple[int, list[str]]]:
        moving = {name for step in story.steps for name in self._goal_fields(step)}
        known = dict(self._facts(story.context, moving))
        for step in story.steps:
            stated = list(self._facts(step.input_data, moving)) if self.rules.facts else []
            restated, contradicted = 0, []
            for name, text in [*stated, *self._facts(step.output_data, moving)]:
                restated += name in known
                if known.get(name, text) != text:
                    contradicted.append(name)
                known[name] = text
            yield restated, contradicted

    def _facts(self, document: dict[str, Any], moving: set[str]) -> Iterator[tuple[str, str]]:
        """Unless facts are declared: any short value, but for those that report progress."""
        declared = {name.casefold() for name in self.rules.facts}
        for name, text in _values(document, in_lists=False):
            is_short = len(text.split()) <= MAX_FACT_WORDS
            is_picked = is_short and name not in moving and not _PROGRESS.fullmatch(name)
            # Two masked values cannot be told apart, nor told to be the same.
            if (name in declared if declared else is_picked) and not _MASKED.search(text.upper()):
                yield name, text


def _moves(steps: list[StoryStep]) -> Iterator[tuple[Move, bool]]:
    """How each step moved, and whether it did any work that had not been done."""
    states: list[str] = []
    work: set[tuple[str, str]] = set()
    for step in steps:
        state, given = identity([step.task_type, step.output_data]), identity(step.input_data)
        if states[-1:] == [state]:
            yield Move.REPEATED, False
        else:
            yield Move.REVERSED if state in states else Move.FORWARD, (state, given) not in work
        states.append(state)
        work.add((state, given))


def _has_failed(step: StoryStep) -> bool:
    return bool(not step.output_data or step.output_data.get("error") or step.metadata.get("error"))


def _values(document: dict[str, Any], in_lists: bool = True) -> Iterator[tuple[str, str]]:
    for path, value in leaves(document):
        names = [key for key in path if isinstance(key, str)]
        if value not in (None, "", [], {}) and (in_lists or len(names) == len(path)):
            plain = int(value) if isinstance(value, float) and value.is_integer() else value
            yield ".".join(names).casefold(), " ".join(as_text(plain).casefold().split())
