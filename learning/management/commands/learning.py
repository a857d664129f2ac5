from argparse import ArgumentTypeError
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.core.management.base import DarwinCommand, add_encoding_flag, add_json_flag
from darwin_site.errors import Refusal
from darwin_site.gateway.models import ModelProfile
from darwin_site.lib.files import strict_json
from darwin_site.lib.files.text import read_small_file
from darwin_site.lib.wording import count
from learning import queries
from learning.models import EvaluatorKind, StudentKind, Task
from learning.rules import outputs
from learning.services import definitions, examples

PASSED_ON = ("instructions", "evaluator", "quality_target", "daily_budget", "monthly_budget")


class Command(DarwinCommand):
    help = "Add workloads that a local student takes over, follow them, and replay labelled data."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)

        add = verbs.add_parser("add", help="add a workload")
        add.add_argument("name")
        answer = add.add_mutually_exclusive_group(required=True)
        answer.add_argument("--labels", metavar="A,B", help="the answer is one of these")
        answer.add_argument("--schema", type=Path, metavar="FILE", help="the answer's JSON Schema")
        add.add_argument("--instructions", metavar="TEXT", help="what the teacher is to do")
        add.add_argument("--teacher", metavar="PROFILE", help="otherwise the default profile")
        add.add_argument("--student", metavar="PROFILE", help="an Ollama profile, or linear")
        add.add_argument("--evaluator", choices=EvaluatorKind.values)
        add.add_argument("--daily-budget", type=_dollars, metavar="USD")
        add.add_argument("--monthly-budget", type=_dollars, metavar="USD")

        status = verbs.add_parser("status", help="show where each workload stands")
        status.add_argument("name", nargs="?")

        exporting = verbs.add_parser(
            "export", help="print a workload's examples as chat JSON Lines"
        )
        exporting.add_argument("name")
        exporting.add_argument("--story-type", default="", metavar="TYPE")

        replay = verbs.add_parser("replay", help="see whether labelled data would graduate")
        replay.add_argument("files", nargs="+", type=Path, metavar="FILE", help="CSV, or .jsonl")
        replay.add_argument("--input", metavar="COLUMN")
        replay.add_argument("--label", metavar="COLUMN")
        replay.add_argument("--seed", type=int, default=0, metavar="N")

        for verb in (add, replay):
            verb.add_argument("--quality-target", type=float, metavar="SHARE")
            add_encoding_flag(verb)
        for verb in (add, status, replay):
            add_json_flag(verb)

    def execute(self, *args: Any, **options: Any) -> Any:
        self.prepares_installation = options["verb"] != "replay"
        return super().execute(*args, **options)

    def handle(self, *args: Any, **options: Any) -> None:
        getattr(self, f"_{options['verb']}")(options)

    def _add(self, options: dict[str, Any]) -> None:
        fields = _given(options) | {"output_schema": _schema(options)}
        if options["teacher"]:
            fields["teacher"] = _profile(options["teacher"])
        if options["student"] == StudentKind.LINEAR:
            fields["student_kind"] = StudentKind.LINEAR
        elif options["student"]:
            fields["student_kind"] = StudentKind.OLLAMA
            fields["student_profile"] = _profile(options["student"])
        task = definitions.add_task(System.COMMAND_LINE, options["name"], **fields)
        text = f"Added {task}. Send its requests to POST /api/learning/run."
        self._show(options, queries.task_status(task, timezone.now().date()), text)

    def _status(self, options: dict[str, Any]) -> None:
        today, name = timezone.now().date(), options["name"]
        tasks = [queries.find_task(name)] if name else list(Task.objects.all())
        lines = [
            f"{lane}: {one.phase}, {count(one.requests, 'request')}, "
            f"{one.local_share or 0:.0%} local, ${one.spent:,.2f} spent, "
            f"${one.saved:,.2f} saved\n  {one.next_step}"
            + (f"\n  Its teacher is failing. {one.teacher_failure}" if one.teacher_failure else "")
            for task in tasks
            for lane, one in queries.lane_statuses(list(task.lanes.all()), today).items()
        ]
        text = "\n".join(lines) or "There are no workloads. Add one with `darwin learning add`."
        self._show(options, {"tasks": [queries.task_status(task, today) for task in tasks]}, text)

    def _export(self, options: dict[str, Any]) -> None:
        task = queries.find_task(options["name"])
        if not (lane := task.lanes.filter(story_type=options["story_type"]).first()):
            raise Refusal("unknown_story_type", f"{task} has no steps in that type of story.")
        for line in examples.export_examples(System.COMMAND_LINE, lane):
            self.stdout.write(line)

    def _replay(self, options: dict[str, Any]) -> None:
        if options["files"][0].suffix.lower() in (".jsonl", ".ndjson"):
            return self._replay_stories(options)
        if not (options["input"] and options["label"]):
            raise Refusal("no_columns", "Name the file's columns with --input and --label.")
        from learning.replay import describe, read_labelled, replay

        reading = options["input"], options["label"], options["encoding"]
        rows = [row for path in options["files"] for row in read_labelled(path, *reading)]
        report = replay(rows, seed=options["seed"], progress=self.note, **_given(options))
        return self._show(options, report, describe(report))

    def _replay_stories(self, options: dict[str, Any]) -> None:
        from learning.replay import describe_stories, replay_stories

        if options["files"][1:] or options["input"] or options["label"] or _given(options):
            message = "Stories are replayed from one file, with only --seed, --encoding and --json."
            raise Refusal("csv_only", message)
        report = replay_stories(
            options["files"][0],
            seed=options["seed"],
            encoding=options["encoding"],
            progress=self.note,
        )
        self._show(options, report, describe_stories(report))

    def _show(self, options: dict[str, Any], document: Any, text: str) -> None:
        if options["json"]:
            self.print_json(document)
        else:
            self.stdout.write(text)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in PASSED_ON if options.get(name) is not None}


def _schema(options: dict[str, Any]) -> Any:
    if options["schema"] is None:
        labels = filter(None, map(str.strip, options["labels"].split(",")))
        return outputs.schema_for_labels(labels)
    text = read_small_file(options["schema"], outputs.MAX_SCHEMA_BYTES, options["encoding"])
    try:
        return strict_json.parse(text)
    except ValueError as error:
        raise Refusal("invalid_task", f"Cannot read {options['schema']}: {error}.") from None


def _profile(name: str) -> ModelProfile:
    if profile := ModelProfile.objects.filter(name=name).first():
        return profile
    known = ", ".join(ModelProfile.objects.values_list("name", flat=True)) or "none"
    raise Refusal("unknown_profile", f'No model profile is called "{name}". There are: {known}.')


def _dollars(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        raise ArgumentTypeError("give US dollars as a number, such as 2.50") from None
