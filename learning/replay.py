"""Would a task graduate, what would it save, and what would story context gain?

Recorded answers play the teacher, and the real router runs on an empty database in memory.
"""

import csv
import io
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any
from unicodedata import normalize

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.utils import ConnectionHandler
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.errors import Refusal
from darwin_site.lib import embedding
from darwin_site.lib.files.tables import find_header
from darwin_site.lib.files.text import read_small_file
from darwin_site.lib.wording import quoted
from learning.models import AnswerSource, Lane, StudentKind, Task
from learning.rules import outputs
from learning.rules.masking import mask
from learning.rules.outputs import identity, schema_for_labels
from learning.services import router, training
from learning.services.definitions import add_task
from learning.services.router import Backends
from learning.services.teachers import TeacherReply
from learning.stories.files import read_stories
from learning.stories.queries import phase_of
from learning.stories.rules import (
    Split,
    StepExample,
    Story,
    context_for,
    masked_story,
    sequential_examples,
    split_of,
)
from learning.students import fitting, linear, serving
from learning.students.cases import Case, Embed, case_of

NEEDED = ("learning", "darwin_site", "django.contrib.auth", "django.contrib.contenttypes")

LabelledRow = tuple[str, str]
Note = Callable[[str], None]

StepExamples = dict[str, list[StepExample]]
"""By journey type."""

MAX_BYTES = 100_000_000
MAX_ROWS = 200_000
HEADER_WITHIN = 20


@contextmanager
def scratch_store() -> Iterator[None]:
    """Stands in for the installation's database, in this thread only."""
    memory = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
    scratch = ConnectionHandler({DEFAULT_DB_ALIAS: memory})[DEFAULT_DB_ALIAS]
    real, connections[DEFAULT_DB_ALIAS] = connections[DEFAULT_DB_ALIAS], scratch
    try:
        with scratch.schema_editor() as editor:
            for app in apps.get_app_configs():
                for model in app.get_models() if app.name.startswith(NEEDED) else ():
                    if model._meta.managed and not model._meta.proxy:
                        editor.create_model(model)
        yield
    finally:
        connections[DEFAULT_DB_ALIAS] = real
        if scratch.connection:
            scratch.connection.close()  # Django itself never closes a database in memory


@dataclass(frozen=True)
class ServedAnswer:
    is_local: bool
    is_right: bool
    phase: str


def replay(
    rows: Sequence[LabelledRow],
    *,
    seed: int,
    progress: Note,
    embed: Embed | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """`settings` are fields of the task, such as its quality target."""
    shuffled = random.Random(seed).sample(rows, len(rows))
    labels = sorted({label for _, label in rows})
    if len(labels) > linear.MAX_LABELS:
        message = f"There are {len(labels):,} labels, and the limit is {linear.MAX_LABELS}."
        raise Refusal("too_many_labels", f"{message} Check that the column holds labels.")
    if alike := _spelt_alike(labels):
        progress(f"These count as different labels, though they look like one: {quoted(alike)}")
    with scratch_store():
        schema = schema_for_labels(labels)
        task = add_task(System.COMMAND_LINE, "replay", output_schema=schema, **settings)
        embed = embed or precomputed_embeddings((text for text, _ in rows), progress)
        served: list[ServedAnswer] = []
        for one in stream(task, shuffled, embed):
            served.append(one)
            if len(served) % 1_000 == 0:
                share = fmean(one.is_local for one in served[-1_000:])
                progress(f"{len(served):,} of {len(rows):,}: {one.phase}, {share:.0%} local")
        phase = task.lanes.get().phase
    fifth = served[-max(1, len(served) // 5) :]
    return {
        "requests": len(served),
        "phase": phase,
        "teacher_calls": sum(not one.is_local for one in served),
        "final_fifth": {
            "local_share": round(fmean(one.is_local for one in fifth), 4),
            "accuracy": round(fmean(one.is_right for one in fifth), 4),
        },
    }


def describe(report: dict[str, Any]) -> str:
    requests, calls, fifth = report["requests"], report["teacher_calls"], report["final_fifth"]
    return (
        f"After {requests:,} requests the workload is {report['phase']}. It made {calls:,} calls "
        f"to the teacher, saving {1 - calls / requests:.0%}.\nIn the final fifth, "
        f"{fifth['local_share']:.1%} of answers were local and {fifth['accuracy']:.1%} were right."
    )


def stream(task: Task, rows: Iterable[LabelledRow], embed: Embed) -> Iterator[ServedAnswer]:
    """A row's label reaches the router only if it asks the teacher."""
    for text, label in rows:
        backends = replay_backends(partial(str, label), embed)
        answer = router.run(System.DARWIN, task.name, text, now=timezone.now(), backends=backends)
        yield ServedAnswer(
            answer.source == AnswerSource.LOCAL, answer.output == label, answer.phase
        )


def replay_backends(teacher: Callable[[], Any], embed: Embed) -> Backends:
    """A teacher that costs nothing, and training that happens at once, in this process."""

    def train(lane: Lane) -> None:
        with suppress(Refusal):  # as in a job, a training that is refused fails no request
            training.train(lane, fit=fitting.fit, embed=embed, now=timezone.now())

    return Backends(lambda *asked: TeacherReply(teacher()), embed, train)


def precomputed_embeddings(texts: Iterable[str], progress: Note = lambda note: None) -> Embed:
    """Embeds on every core, which one request at a time cannot."""
    with suppress(Refusal):
        embedding.obtain()
    if (model := embedding.embedder()) is None:
        progress(f"The student will learn from words alone: {embedding.why_missing()}")
        return serving.embed
    distinct = list(dict.fromkeys(map(mask, texts)))
    progress(f"Embedding {len(distinct):,} inputs")
    vectors = dict(zip(distinct, model.embed_all(distinct), strict=True))
    return lambda text: vectors[text] if text in vectors else model.embed(text)


def replay_stories(
    path: Path, *, seed: int, progress: Note, encoding: str | None = None
) -> dict[str, Any]:
    """The recorded outputs play the teacher. `seed` orders the stream that earns the phases."""
    stories = [masked_story(story) for story in read_stories(path, encoding)]
    shuffled = random.Random(seed).sample(stories, len(stories))
    train, test = examples_in(stories, Split.TRAIN), examples_in(stories, Split.TEST)
    if not train or not test:
        message = f"The {'test' if train else 'train'} split of {path} has no steps."
        raise Refusal("too_few_stories", f"{message} One story in ten is held out, so give more.")
    embed = precomputed_embeddings(texts_of([*train.values(), *test.values()]), progress)
    atomic: list[bool] = []
    in_story: list[bool] = []
    story_types = {}
    streams = examples_in(shuffled, Split.TRAIN)
    for name in sorted({story.story_type for story in stories}):
        progress(f"Training and routing {name}")
        atomic += trial(train.get(name, []), test.get(name, []), embed, has_context=False)
        in_story += (own := trial(train.get(name, []), test.get(name, []), embed, has_context=True))
        phase = _earned_phase(name, streams.get(name, []), embed)
        story_types[name] = {"phase": phase, "step_accuracy": _share(own)}
    return {
        "stories": len(stories),
        "steps": sum(len(story.steps) for story in stories),
        "step_accuracy": {"atomic": _share(atomic), "story": _share(in_story)},
        "story_types": story_types,
    }


def describe_stories(report: dict[str, Any]) -> str:
    accuracy, types = report["step_accuracy"], report["story_types"]
    lines = [
        f"{report['stories']:,} stories, {report['steps']:,} steps. On the test split, the student "
        f"got {accuracy['story']:.1%} of steps right with story context and "
        f"{accuracy['atomic']:.1%} without."
    ]
    for name, own in types.items():
        share = "no test steps" if own["step_accuracy"] is None else f"{own['step_accuracy']:.1%}"
        lines.append(f"  {name:{max(map(len, types))}}  {own['phase']:11}  {share}")
    return "\n".join(lines)


def examples_in(stories: Iterable[Story], split: Split) -> StepExamples:
    found: StepExamples = defaultdict(list)
    for story in stories:
        if split_of(story.story_id) == split and story.steps:
            found[story.story_type] += sequential_examples(story)
    return dict(found)


def texts_of(groups: Iterable[list[StepExample]]) -> list[str]:
    return [case_of(one.situation.input).text for group in groups for one in group]


def trial(
    train: Sequence[StepExample], test: Sequence[StepExample], embed: Embed, *, has_context: bool
) -> list[bool]:
    """Whether each test step is answered rightly. One whose task was never seen is not."""

    def case(example: StepExample) -> Case:
        situation = example.situation if has_context else example.situation.alone()
        plain = case_of(situation.input, mask(context_for("", situation).fields))
        return replace(plain, vector=embed(plain.text))

    students = {
        task: linear.train([case(one) for one in own], [one.output for one in own])
        for task in {one.task_type for one in test}
        if (own := [one for one in train if one.task_type == task])
    }
    return [
        one.task_type in students
        and identity(students[one.task_type].predict(case(one)).output) == identity(one.output)
        for one in test
    ]


def read_labelled(
    path: Path, input_column: str, label_column: str, encoding: str | None = None
) -> list[tuple[str, str]]:
    """A CSV file's inputs and labels. Empty rows are skipped, and one that lacks either refused."""
    text = read_small_file(path, MAX_BYTES, encoding)
    lines = io.StringIO(text, newline="").readlines()
    wanted = {_plain(input_column), _plain(label_column)}
    skipped, delimiter = find_header(
        lines[:HEADER_WITHIN], lambda names: (len(wanted & set(map(_plain, names))), len(names) > 1)
    )
    reader = csv.reader(lines[skipped:], delimiter=delimiter, strict=True)
    rows: list[tuple[str, str]] = []
    try:
        filled = (row for row in reader if any(map(str.strip, row)))
        header = [name.strip() for name in next(filled, [])]
        places = [_place(path, header, name) for name in (input_column, label_column)]
        if places[0] == places[1]:
            raise Refusal("same_column", "The input and the label must be different columns.")
        for row in filled:
            if all(_is_headed(row, header, place) for place in places):
                continue  # files that were joined keep their headers
            rows.append(_values(row, header, places))
            if len(rows) > MAX_ROWS:
                raise Refusal("file_too_large", f"{path} is over the limit of {MAX_ROWS:,} rows.")
    except (csv.Error, ValueError) as error:
        line = skipped + reader.line_num
        raise Refusal("invalid_row", f"Line {line} of {path}: {error}.") from None
    if not rows:
        raise Refusal("no_rows", f"{path} has no rows under its header.")
    return rows


def _spelt_alike(labels: Sequence[str]) -> str:
    plain = {label: normalize("NFKC", label).casefold().rstrip(".") for label in labels}
    spellings = Counter(plain.values())
    return ", ".join(label for label in labels if spellings[plain[label]] > 1)


def _earned_phase(story_type: str, stream: Sequence[StepExample], embed: Embed) -> str:
    task_types = dict.fromkeys(one.task_type for one in stream)
    names = {task_type: f"task_{number}" for number, task_type in enumerate(task_types)}
    with scratch_store():
        for name in names.values():
            schema = {"type": "object"}
            add_task(System.DARWIN, name, output_schema=schema, student_kind=StudentKind.LINEAR)
        for one in stream:
            router.run(
                System.DARWIN,
                names[one.task_type],
                one.situation.input,
                now=timezone.now(),
                journey=context_for(story_type, one.situation),
                backends=replay_backends(one.output.copy, embed),
            )
        return phase_of(Lane.objects.filter(story_type=story_type)).value


def _share(results: Sequence[bool]) -> float | None:
    return round(fmean(results), 4) if results else None


def _plain(name: str) -> str:
    """Without case, spacing and punctuation, so that `Ticket Text:` is `ticket_text`."""
    return re.sub(r"[\s\ufeff\u200b_.:*\"'-]", "", normalize("NFKC", name).casefold()) or name


def _place(path: Path, header: list[str], name: str) -> int:
    """The column that is spelt exactly so, or else the only one that is spelt alike."""
    exact = [place for place, one in enumerate(header) if one == name]
    places = exact or [place for place, one in enumerate(header) if _plain(one) == _plain(name)]
    if len(places) != 1:
        how_many = "more than one" if places else "no"
        message = f'{path} has {how_many} column "{name}". It has: {quoted(", ".join(header))}.'
        raise Refusal("unknown_column", message)
    return places[0]


def _is_headed(row: list[str], header: list[str], place: int) -> bool:
    return place < len(row) and _plain(row[place]) == _plain(header[place])


def _values(row: list[str], header: list[str], places: list[int]) -> tuple[str, str]:
    if len(row) <= max(places) or any(map(str.strip, row[len(header) :])):
        raise ValueError(f"it has {len(row)} values, and the header has {len(header)}")
    for place in places:
        if not row[place].strip():
            raise ValueError(f'its "{quoted(header[place])}" is empty')
    text, label = row[places[0]], row[places[1]].strip()
    try:
        outputs.require_json(text, "input")
    except Refusal:
        limit = outputs.MAX_DOCUMENT_BYTES
        raise ValueError(f"its input is not text of at most {limit:,} bytes") from None
    return text, label
