"""Between a story's steps, which hold objects, and the router, which takes any JSON."""

import re
from dataclasses import replace
from typing import Any

from learning import outputs
from learning.masking import map_text, mask
from learning.models import Task
from learning.router import Journey
from learning.stories.cues import cues_of
from learning.stories.sequences import Data, Earlier, Situation, briefing

_NUMBERED = re.compile(r"\[(EMAIL|PHONE|CARD|KEY)_\d+\]")


def input_data(document: Any) -> Data:
    return document if isinstance(document, dict) else {"text": document}


def output_data(output: Any) -> Data:
    return output if isinstance(output, dict) else {outputs.WRAPPER: output}


def output_for(task: Task, data: Data) -> Any:
    """A task whose answer is a bare value takes a step's only field, whatever its name."""
    is_bare = outputs.is_wrapped(task.output_schema) and len(data) == 1
    return next(iter(data.values())) if is_bare else data


def journey_for(story_type: str, situation: Situation) -> Journey:
    """Cues are made from masked text, since the router could not mask a secret's pieces."""
    earlier = tuple(
        Earlier(step.task_type, unnumbered(step.input), unnumbered(step.output))
        for step in situation.earlier
    )
    said, context = unnumbered(mask([situation.input, situation.context]))
    told = briefing(replace(situation, earlier=earlier))
    return Journey(story_type, {"cues": cues_of(Situation(said, context, earlier))}, told)


def unnumbered(masked: Any) -> Any:
    """An old [EMAIL_1] must not pass for this request's, whose value would be put in its place."""
    return map_text(masked, lambda text: _NUMBERED.sub(r"[\1]", text))
