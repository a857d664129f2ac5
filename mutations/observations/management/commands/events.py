from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.commands import DarwinCommand, add_json_flag
from mutations.observations.imports import import_file
from mutations.targets.services import find_target


class Command(DarwinCommand):
    help = "Import a target's events from a file."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        bring = verbs.add_parser("import", help="import JSON Lines, plain or gzipped")
        bring.add_argument("name")
        bring.add_argument("file", type=Path)
        bring.add_argument("--app-version", help="for events that name none (default: unversioned)")
        bring.add_argument(
            "--source", help="for events that name none: real_user (default), automated, synthetic"
        )
        add_json_flag(bring)

    def handle(self, *args: Any, **options: Any) -> None:
        report = import_file(
            System.COMMAND_LINE,
            find_target(options["name"]),
            options["file"],
            now=timezone.now(),
            app_version=options["app_version"],
            source=options["source"],
        )
        if options["json"]:
            self.print_json(asdict(report))
        else:
            self.stdout.write(
                f"{report.accepted:,} accepted, {report.duplicates:,} duplicates, "
                f"{report.rejected:,} rejected."
            )
            for rejection in report.rejections:
                self.stdout.write(f"Line {rejection['line']}: {rejection['reason']}")
            if unlisted := report.rejected - len(report.rejections):
                self.stdout.write(f"And {unlisted:,} more.")
        if report.rejected and not report.accepted + report.duplicates:
            first = report.rejections[0]
            raise CommandError(f"Every event was rejected. Line {first['line']}: {first['reason']}")
