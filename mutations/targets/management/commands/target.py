import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from darwin_site.access.actors import System
from darwin_site.core.management.base import (
    DarwinCommand,
    add_encoding_flag,
    add_json_flag,
    read_secret,
)
from darwin_site.jobs import engine
from darwin_site.lib.addresses import dashboard_url
from darwin_site.lib.files.text import read_small_file
from mutations import checklist
from mutations.targets import services
from mutations.targets.models import ForgeKind, Target
from mutations.targets.rules.remotes import is_remote
from mutations.targets.rules.study import MAX_TASKS_BYTES, parse_tasks

TOKEN_VARIABLE = "DARWIN_FORGE_TOKEN"
OUTPUT_LINES = 15


class Command(DarwinCommand):
    help = "Add a target application, test its setup, set its tasks, or say if it needs a sandbox."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        add = verbs.add_parser("add", help="add a target and print its ingest key")
        add.add_argument("name")
        add.add_argument("--repo", default="", help="a git repository's address or path")
        add.add_argument("--forge", default="", choices=ForgeKind.values, help="if not recognised")
        add.add_argument(
            "--token-stdin",
            action="store_true",
            help=f"read the forge's token from stdin, instead of {TOKEN_VARIABLE}",
        )
        add.add_argument("--folder", default="", help="the application's folder in a monorepo")
        add.add_argument("--production-url", default="")
        add_json_flag(add)
        test = verbs.add_parser("test", help="run its set-up, validation, preview and skills")
        test.add_argument("name")
        add_json_flag(test)
        tasks = verbs.add_parser("tasks", help="replace the tasks with those in a JSON file")
        tasks.add_argument("name")
        tasks.add_argument("file", type=Path)
        add_encoding_flag(tasks)
        sandbox = verbs.add_parser("sandbox", help="say if its commands run where no sandbox works")
        sandbox.add_argument("name")
        sandbox.add_argument("need", choices=["required", "optional"])

    def handle(self, *args: Any, verb: str, **options: Any) -> None:
        verbs = {
            "add": self.add,
            "test": self.test,
            "tasks": self.set_tasks,
            "sandbox": self.set_sandbox,
        }
        verbs[verb](options)

    def add(self, options: dict[str, Any]) -> None:
        target = services.add_target(
            System.COMMAND_LINE,
            options["name"],
            repository=options["repo"],
            forge=options["forge"],
            token=_token(options),
            folder=options["folder"],
            production_url=options["production_url"],
        )
        if options["json"]:
            self.print_json(
                {"slug": target.slug, "name": target.name, "ingest_key": target.ingest_key}
            )
        else:
            self.stdout.write(f"Added {target.slug}. Its ingest key is {target.ingest_key}")
            self.stdout.write(f"Its snippet is at {dashboard_url(target.get_absolute_url())}")
        self.report_connection(target)

    def report_connection(self, target: Target) -> None:
        """Do the first check here, since no worker may be running yet."""
        if check := services.latest_connection_check(target):
            self.stderr.write(f"{check.title}...", style_func=str)
            engine.execute(check.public_id)
            for finding in checklist.check_repository(target):
                line = f"{finding.status:<9}{finding.part}: {finding.detail} {finding.fix}"
                self.stderr.write(line.strip(), style_func=str)

    def test(self, options: dict[str, Any]) -> None:
        report = checklist.test_setup(services.find_target(options["name"]), self.note)
        if options["json"]:
            self.print_json(report)
        else:
            self.stdout.write("\n".join(line for step in report["steps"] for line in _lines(step)))
        if report["status"] != "passed":
            raise CommandError(f"The setup did not pass. {report['problem']} (setup_test_failed)")

    def set_tasks(self, options: dict[str, Any]) -> None:
        target = services.find_target(options["name"])
        tasks = parse_tasks(read_small_file(options["file"], MAX_TASKS_BYTES, options["encoding"]))
        services.set_tasks(System.COMMAND_LINE, target, tasks)
        self.stdout.write(f"{target.slug} has {len(tasks)} task(s).")

    def set_sandbox(self, options: dict[str, Any]) -> None:
        target, allowed = services.find_target(options["name"]), options["need"] == "optional"
        services.change_target(System.COMMAND_LINE, target, allow_unsandboxed=allowed)
        then = "run without one, and can read Darwin's keys" if allowed else "do not run"
        self.stdout.write(f"Where no sandbox works, the commands of {target.slug} {then}.")


def _lines(step: dict[str, Any]) -> Iterator[str]:
    yield f"{step['status']:<9}{step['stage']:<12}{step['title']}"
    output = step["output"].splitlines()[-OUTPUT_LINES:] if step["status"] == "failed" else []
    for line in [*step["detail"].splitlines(), *(f"| {line}" for line in output), step["fix"]]:
        if line:
            yield f"{'':<21}{line}"


def _token(options: dict[str, Any]) -> str:
    if not options["token_stdin"]:
        return os.environ.get(TOKEN_VARIABLE, "") if is_remote(options["repo"]) else ""
    return read_secret("token", services.MAX_TOKEN_LENGTH)
