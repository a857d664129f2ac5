"""What a summary depends on. `rows` says what it holds."""

from pydantic import BaseModel

from darwin_site.lib.hashing import digest
from mutations.observations.rules.catalogue import RULES
from mutations.observations.rules.properties import DEFAULT_PROPERTIES
from mutations.observations.rules.routes import Folding, Patterns
from mutations.targets.rules.study import StudyTask, task_set_hash

SUMMARY_VERSION = 9
"""Raise this when the rows of the same events would come out differently."""


class Definitions(BaseModel, frozen=True):
    """Everything besides events that a summary depends on."""

    tasks: tuple[StudyTask, ...] = ()
    patterns: Patterns = ()
    found: Patterns | None = None
    """The patterns that Darwin found. None asks for them to be found in the events."""
    properties: tuple[str, ...] = DEFAULT_PROPERTIES

    def folding(self) -> Folding:
        return Folding(self.patterns, self.found or (), self.tasks)

    @property
    def key(self) -> str:
        versions = {name: rule.version for name, rule in RULES.items()}
        rest = self.model_dump(mode="json", exclude={"tasks"})
        return digest([SUMMARY_VERSION, versions, task_set_hash(list(self.tasks)), rest])[:16]
