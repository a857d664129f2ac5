"""Each step as an example: what was known when it was asked, and what was answered."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from learning.stories.story import Story, StoryStep

Data = dict[str, Any]

MAX_BRIEFING_CHARACTERS = 8_000


@dataclass(frozen=True)
class Earlier:
    """A finished step without its metadata and confidence, which hindsight may have written."""

    task_type: str
    input: Data
    output: Data

    @classmethod
    def of(cls, step: StoryStep) -> "Earlier":
        return cls(step.task_type, step.input_data, step.output_data)


@dataclass(frozen=True)
class Situation:
    """All that a model may read for one step. It has no place for an answer or for the future."""

    input: Data
    context: Data = field(default_factory=dict)
    earlier: tuple[Earlier, ...] = ()

    @property
    def previous_output(self) -> Data | None:
        return self.earlier[-1].output if self.earlier else None

    def alone(self) -> "Situation":
        return Situation(self.input)


@dataclass(frozen=True)
class Example:
    story_id: str
    step_id: str
    task_type: str
    situation: Situation
    output: Data


def sequential_examples(story: Story) -> Iterator[Example]:
    steps = tuple(map(Earlier.of, story.steps))
    for position, step in enumerate(story.steps):
        situation = Situation(step.input_data, story.context, steps[:position])
        yield Example(story.story_id, step.step_id, step.task_type, situation, step.output_data)


def briefing(situation: Situation) -> Data:
    """The story so far, for a language model: as many of the latest steps as there is room for."""
    steps: list[Data] = []
    room = MAX_BRIEFING_CHARACTERS
    for step in reversed(situation.earlier):
        told = {"task": step.task_type, "input": step.input, "output": step.output}
        if _length(told) > room:
            del told["input"]
        if (room := room - _length(told)) < 0:
            break
        steps.insert(0, told)
    step_number = len(situation.earlier) + 1
    return {"context": situation.context, "earlier_steps": steps, "this_step": step_number}


def _length(document: Data) -> int:
    return len(json.dumps(document, ensure_ascii=False))
