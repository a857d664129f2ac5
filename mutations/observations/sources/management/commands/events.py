from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.utils import timezone

from darwin_site.access.actors import System
from darwin_site.core.management.base import add_encoding_flag, add_json_flag
from darwin_site.errors import Refusal
from mutations.observations.management.base import EventsCommand
from mutations.observations.models import Import
from mutations.observations.retention.services.deletion import give_up_damaged
from mutations.observations.sources.event_files import NotEvents, printable
from mutations.observations.sources.reading import Options
from mutations.observations.sources.rules.dialects import FIELDS, parse_mapping
from mutations.observations.sources.rules.times import DATE_ORDERS
from mutations.observations.sources.services import history
from mutations.observations.sources.services.importing import import_file
from mutations.targets.models import Target
from mutations.targets.services import find_target


class Command(EventsCommand):
    help = "Import a target's events from a file, list or undo its imports, or repair its files."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        bring = verbs.add_parser("import", help="import an analytics export or an event log")
        bring.add_argument("name")
        bring.add_argument(
            "file", type=Path, help="JSON, CSV, TSV, xlsx or Parquet; plain, gzip, Brotli or zip"
        )
        bring.add_argument("--app-version", help="for events that name none (default: unversioned)")
        bring.add_argument(
            "--source", help="for events that name none: real_user (default), automated, synthetic"
        )
        bring.add_argument(
            "--class",
            choices=("automated", "synthetic"),
            help="for every event, whatever it names",
        )
        bring.add_argument(
            "--map",
            action="extend",
            nargs="+",
            metavar="FIELD=COLUMN",
            help=f"name the column for one of: {', '.join(FIELDS)}",
        )
        bring.add_argument(
            "--keep",
            action="extend",
            type=lambda names: names.split(","),
            metavar="PROPERTY,...",
            help="keep these properties too, in this file and from now on",
        )
        bring.add_argument("--timezone", help="for times that name none (default: UTC)")
        bring.add_argument("--date-order", choices=DATE_ORDERS, help="how to read 01/02/03")
        add_encoding_flag(bring)
        bring.add_argument("--replace", action="store_true", help="undo this file's earlier import")
        listing = verbs.add_parser("imports", help="list a target's imports")
        listing.add_argument("name")
        undo = verbs.add_parser("undo", help="remove the events that one import added")
        undo.add_argument("name")
        undo.add_argument("import_id")
        repair = verbs.add_parser("repair", help="give up event files that are missing or damaged")
        repair.add_argument("name")
        for verb in (bring, listing, undo, repair):
            add_json_flag(verb)

    def handle(self, *args: Any, verb: str, **options: Any) -> None:
        find = self.ready_target if verb in ("import", "undo") else find_target
        getattr(self, f"_{verb}")(find(options["name"]), options)

    def _import(self, target: Target, options: dict[str, Any]) -> None:
        chosen = Options(
            options["app_version"],
            options["source"],
            parse_mapping(options["map"] or []),
            options["timezone"],
            options["date_order"],
            options["encoding"],
            options["class"],
            options["keep"] or [],
        )
        try:
            report = import_file(
                System.COMMAND_LINE,
                target,
                options["file"],
                chosen,
                now=timezone.now(),
                replacing=options["replace"],
                progress=self._show_progress,
            )
        except NotEvents as refusal:
            columns = ", ".join(map(printable, refusal.columns[:40]))
            listed = f" Its columns: {columns}." if columns else ""
            raise Refusal(refusal.code, refusal.message + listed) from None
        self._print(options, report, _lines(target, report))
        if report["rejected"] and not report["accepted"] + report["duplicates"]:
            raise CommandError(f"Every event was rejected. {_cause(report['rejections'][0])}")

    def _imports(self, target: Target, options: dict[str, Any]) -> None:
        records = list(target.imports.all())
        lines = [
            f"{one.public_id}  {one.created_at:%Y-%m-%d %H:%M}  {one.get_state_display():<13}"
            f"{one.added:>11,} events  {one.name}"
            for one in records
        ]
        document = {"imports": list(map(_described, records))}
        self._print(options, document, lines or [f"{target.slug} has no imports."])

    def _undo(self, target: Target, options: dict[str, Any]) -> None:
        record = history.find_import(target, options["import_id"])
        history.undo(System.COMMAND_LINE, record, progress=self._show_progress)
        lines = [f"The import of {record} is undone: {record.removed:,} events removed."]
        if record.removed < record.added:
            lines.append("The rest were gone already, or stay because another import holds them.")
        self._print(options, _described(record), lines)

    def _repair(self, target: Target, options: dict[str, Any]) -> None:
        lost = give_up_damaged(System.COMMAND_LINE, target)
        lines = [f"Gave up {file.events:,} events in {file.name}." for file in lost]
        document = {"files": len(lost), "events": sum(file.events for file in lost)}
        self._print(options, document, lines or ["Every file of events is intact."])

    def _show_progress(self, note: str, percent: int) -> None:
        if self.stderr.isatty():
            self.note(f"{percent:3}%  {note}")

    def _print(self, options: dict[str, Any], document: Any, lines: Iterable[str]) -> None:
        if options["json"]:
            self.print_json(document)
        else:
            self.stdout.write("\n".join(lines))


def _described(record: Import) -> dict[str, Any]:
    return {
        "id": record.public_id,
        "name": record.name,
        "state": record.state,
        "created_at": record.created_at.isoformat(),
        "added": record.added,
        "removed": record.removed,
        "options": record.options,
    }


def _lines(target: Target, report: dict[str, Any]) -> Iterator[str]:
    skipped = f", {report['skipped']:,} skipped" if report["skipped"] else ""
    yield (
        f"{report['format']}: {report['accepted']:,} accepted, {report['duplicates']:,} "
        f"duplicates, {report['rejected']:,} rejected{skipped}."
    )
    dates = [at[:16].replace("T", " ") for at in (report["first_at"], report["last_at"]) if at]
    facts = {
        "Dates": " to ".join(dates) + " UTC" * bool(dates),
        "Classes": ", ".join(f"{n:,} {name}" for name, n in report["classes"].items()),
        "Hosts": ", ".join(f"{one['host']} ({one['rows']:,})" for one in report["hosts"]),
        "Encoding": report["encoding"],
        "Used": "; ".join(f"{use}: {', '.join(names)}" for use, names in report["columns"].items()),
        "Dropped": ", ".join(report["dropped"]),
    }
    yield from (f"  {label:<10}{fact}" for label, fact in facts.items() if fact)
    yield from report["notes"]
    yield from map(_cause, report["rejections"])
    if unlisted := report["rejected"] - len(report["rejections"]):
        yield f"And {unlisted:,} more."
    if report["ignored"]:
        yield f"Found no events in: {', '.join(report['ignored'])}"
    if report["replaced"]:
        yield f"It replaces the import {report['replaced']}."
    if report["id"]:
        yield f"To undo it: darwin events undo {target.slug} {report['id']}"


def _cause(rejection: dict[str, Any]) -> str:
    within = f" of {rejection['file']}" if "file" in rejection else ""
    return f"Line {rejection['line']}{within}: {rejection['reason']}"
