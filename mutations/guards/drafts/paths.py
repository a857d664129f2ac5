"""The commonest ways in which a task was finished, with their controls named."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from darwin_site.errors import Refusal
from mutations.guards.drafts import controls
from mutations.guards.drafts.controls import Control
from mutations.guards.drafts.walks import Click, Walk, successful_walks
from mutations.observations import journeys
from mutations.observations.labels.services import Labels
from mutations.observations.models import Overview
from mutations.observations.pooling import sequels_in
from mutations.observations.summaries import SessionReader
from mutations.observations.workspace import Scope
from mutations.targets.locating import Clue, Code, locate
from mutations.targets.models import Target
from mutations.targets.source_tree import SourceTree
from mutations.targets.study import Task

MAX_JOURNEYS = 200
MAX_PATHS = 3


@dataclass(frozen=True)
class Path:
    walk: Walk
    count: int
    controls: dict[Click, Control]


@dataclass(frozen=True)
class Paths:
    commonest: list[Path]
    successes: int


def paths_of(scope: Scope, overview: Overview, task_id: str) -> Paths:
    """From the newest journeys that hold a success."""
    study = scope.cohort.study
    task = next((task for task in study.tasks if task.id == task_id), None) or Task(id=task_id)
    found = journeys.find(scope, overview, journeys.Selection(task=task_id, outcome="success"))
    newest = found.sessions[:MAX_JOURNEYS] if found else []
    sessions = SessionReader(study).with_events(newest, sequels_in(scope.cohort))
    counts = Counter(walk for _, events in sessions for walk in successful_walks(events, task))
    ranked = sorted(counts, key=lambda walk: (-counts[walk], len(walk.clicks), walk))
    chosen = [walk for walk in ranked if walk.clicks][:MAX_PATHS]
    named = _name(study.target, {click for walk in chosen for click in walk.clicks})
    return Paths(
        [Path(walk, counts[walk], {each: named[each] for each in walk.clicks}) for walk in chosen],
        counts.total(),
    )


def _name(target: Target, clicks: Iterable[Click]) -> dict[Click, Control]:
    """The page's own words are the surest, then the team's label, then the id."""
    clues, code, labels = [Clue(*click) for click in clicks], _code_of(target), Labels(target)
    named = {}
    for (route, control, _), places in zip(clues, locate(code, clues), strict=True):
        assert control
        written = (controls.from_source(code.texts[place.path], control) for place in places)
        found = next(filter(None, written), controls.from_id(control))
        if found.name in ("", control):
            found = found._replace(name=labels.on(route, control) or found.name)
        named[Click(route, control)] = found
    return named


def _code_of(target: Target) -> Code:
    with suppress(Refusal):  # a target needs no repository to be observed
        repository = target.open_repository()
        tree = SourceTree(repository, repository.tip(repository.default_branch()))
        return Code(tree.load(filter(tree.is_source, tree.sizes)))
    return Code({})
