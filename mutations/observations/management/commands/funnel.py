from collections.abc import Sequence
from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from darwin_site.core.management.base import add_json_flag
from mutations.observations.management.base import EventsCommand, add_period_arguments
from mutations.observations.queries import funnels, reports
from mutations.observations.queries.funnels import FunnelGroup, stage_labels
from mutations.observations.queries.selection import Selection
from mutations.observations.rules import windows
from mutations.observations.rules.evidence import CLASS_OF_SOURCE
from mutations.observations.store import summaries
from mutations.targets.rules.study import StudyTask


class Command(EventsCommand):
    help = "Count how far people get through a task, in all or by a property."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("task")
        parser.add_argument("--by", metavar="PROPERTY", default="", help="such as browser")
        parser.add_argument(
            "--where",
            metavar="PROPERTY=VALUE",
            action="append",
            default=[],
            help="count only these; may be repeated",
        )
        parser.add_argument("--app-version", help="or a period, as FIRST..LAST; default: all")
        add_period_arguments(parser)
        add_json_flag(parser)

    def handle(self, *args: Any, name: str, task: str, by: str, **options: Any) -> None:
        target, now = self.ready_target(name), timezone.now()
        asked = {key: options[key] for key in ("source", "app_version", "since", "until", "where")}
        selection = funnels.selection_asked(target, **asked)
        definitions = summaries.definitions_of(target.study)
        summary = summaries.current(target, selection.source, definitions, now=now)
        rows = funnels.as_spelled(reports.rows_of(summary, selection, now))
        groups = funnels.funnel(rows, task, by)
        if options["json"]:
            self.print_json({"groups": [group._asdict() for group in groups]})
            return
        defined = funnels.definition(rows, task)
        lines = [_heading(defined, rows.selection, options["app_version"]), ""]
        if not (groups and groups[0].reached[0]):
            lines.append("No attempt matches.")
            lines += [f"--by {name} lists the values of {name}." for name, _ in selection.where]
        else:
            lines += _by_group(defined, by, groups) if by else _by_stage(defined, groups[0])
        self.stdout.write("\n".join(lines))


def _heading(task: StudyTask, selection: Selection, version: str | None) -> str:
    parts = [
        f"people, each followed for {windows.in_words(task.window_ms)}"
        if task.window_ms
        else "attempts",
        CLASS_OF_SOURCE[selection.source],
        f"version {version}" if version else "all versions",
        *(f"{end} {day}" for end in ("since", "until") if (day := getattr(selection, end))),
        *map("=".join, selection.where),
    ]
    return f"{task.id}: {', '.join(parts)}"


def _by_stage(task: StudyTask, group: FunnelGroup) -> list[str]:
    reached = group.reached
    rows = [
        (name, f"{count:,}", _share(count, reached[0]), _share(count, before))
        for name, count, before in zip(stage_labels(task), reached, [0, *reached], strict=False)
    ]
    table = _table([("Step", "Reached", "Of start", "Of previous"), *rows])
    return [*table, "", f"Value of the successes: {group.value:,.2f}"] if group.value else table


def _by_group(task: StudyTask, by: str, groups: list[FunnelGroup]) -> list[str]:
    if len(groups) > 1:
        groups = [*groups, funnels.total(groups)]
    rows = [[by, *stage_labels(task), "Completion", "Value"]]
    for key, reached, value in groups:
        counts = (f"{count:,}" for count in reached)
        rows.append([key, *counts, _share(reached[-1], reached[0]), f"{value:,.2f}"])
    return _table(rows if any(group.value for group in groups) else [row[:-1] for row in rows])


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else ""


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in rows
    ]
