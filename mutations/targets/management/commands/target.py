from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from darwin_site.access.actors import System
from darwin_site.addresses import dashboard_url
from darwin_site.commands import DarwinCommand, add_json_flag, read_small_file
from mutations.targets import services
from mutations.targets.study import MAX_TASKS_BYTES, parse_tasks


class Command(DarwinCommand):
    help = "Add a target application, or set its study's tasks."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        add = verbs.add_parser("add", help="add a target and print its ingest key")
        add.add_argument("name")
        add.add_argument("--repo", default="", help="a git repository's path or file:// URL")
        add.add_argument("--production-url", default="")
        add_json_flag(add)
        tasks = verbs.add_parser("tasks", help="replace the tasks with those in a JSON file")
        tasks.add_argument("name")
        tasks.add_argument("file", type=Path)

    def handle(self, *args: Any, verb: str, **options: Any) -> None:
        {"add": self.add, "tasks": self.set_tasks}[verb](options)

    def add(self, options: dict[str, Any]) -> None:
        target = services.add_target(
            System.COMMAND_LINE,
            options["name"],
            repository=options["repo"],
            production_url=options["production_url"],
        )
        if options["json"]:
            self.print_json(
                {"slug": target.slug, "name": target.name, "ingest_key": target.ingest_key}
            )
        else:
            self.stdout.write(f"Added {target.slug}. Its ingest key is {target.ingest_key}")
            self.stdout.write(f"Its snippet is at {dashboard_url(target.get_absolute_url())}")

    def set_tasks(self, options: dict[str, Any]) -> None:
        target = services.find_target(options["name"])
        tasks = parse_tasks(read_small_file(options["file"], MAX_TASKS_BYTES))
        services.set_tasks(System.COMMAND_LINE, target, tasks)
        self.stdout.write(f"{target.slug} has {len(tasks)} task(s).")
