from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.commands import DarwinCommand, add_json_flag
from darwin_site.errors import Refusal
from mutations.observations.imports import Report
from mutations.observations.sources.dialects import FIELDS, parse_mapping
from mutations.observations.sources.formats.files import printable
from mutations.observations.sources.formats.text import NotEvents
from mutations.observations.sources.importing import import_file
from mutations.observations.sources.reading import Options
from mutations.observations.sources.times import DATE_ORDERS
from mutations.targets.services import find_target


class Command(DarwinCommand):
    help = "Import a target's events from a file."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        bring = verbs.add_parser("import", help="import an analytics export or an event log")
        bring.add_argument("name")
        bring.add_argument("file", type=Path, help="JSON, CSV, TSV or xlsx; plain, gzip or zip")
        bring.add_argument("--app-version", help="for events that name none (default: unversioned)")
        bring.add_argument(
            "--source", help="for events that name none: real_user (default), automated, synthetic"
        )
        bring.add_argument(
            "--map",
            action="extend",
            nargs="+",
            metavar="FIELD=COLUMN",
            help=f"name the column for one of: {', '.join(FIELDS)}",
        )
        bring.add_argument("--timezone", help="for times that name none (default: UTC)")
        bring.add_argument("--date-order", choices=DATE_ORDERS, help="how to read 01/02/03")
        add_json_flag(bring)

    def handle(self, *args: Any, **options: Any) -> None:
        chosen = Options(
            options["app_version"],
            options["source"],
            parse_mapping(options["map"] or []),
            options["timezone"],
            options["date_order"],
        )
        try:
            report = import_file(
                System.COMMAND_LINE,
                find_target(options["name"]),
                options["file"],
                chosen,
                now=timezone.now(),
                progress=self._show_progress,
            )
        except NotEvents as refusal:
            columns = ", ".join(map(printable, refusal.columns[:40]))
            listed = f" Its columns: {columns}." if columns else ""
            raise Refusal(refusal.code, refusal.message + listed) from None
        if options["json"]:
            self.print_json(asdict(report))
        else:
            self._show(report)
        if report.rejected and not report.accepted + report.duplicates:
            raise CommandError(f"Every event was rejected. {_cause(report.rejections[0])}")

    def _show_progress(self, note: str, percent: int) -> None:
        if self.stderr.isatty():
            self.note(f"{percent:3}%  {note}")

    def _show(self, report: Report) -> None:
        skipped = f", {report.skipped:,} skipped" if report.skipped else ""
        self.stdout.write(
            f"{report.format}: {report.accepted:,} accepted, {report.duplicates:,} duplicates, "
            f"{report.rejected:,} rejected{skipped}."
        )
        for rejection in report.rejections:
            self.stdout.write(_cause(rejection))
        if unlisted := report.rejected - len(report.rejections):
            self.stdout.write(f"And {unlisted:,} more.")
        if report.ignored:
            self.stdout.write(f"Found no events in: {', '.join(report.ignored)}")


def _cause(rejection: dict[str, Any]) -> str:
    within = f" of {rejection['file']}" if "file" in rejection else ""
    return f"Line {rejection['line']}{within}: {rejection['reason']}"
