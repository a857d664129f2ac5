from argparse import SUPPRESS
from typing import Any

from django.core.management.base import CommandParser

from darwin_site.commands import DarwinCommand
from darwin_site.jobs.models import Queue
from darwin_site.jobs.processes import run_worker


class Command(DarwinCommand):
    help = "Run one Celery worker alone."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--queue", choices=Queue.values, help="default: both")
        parser.add_argument("--with-scheduler", action="store_true", help=SUPPRESS)  # for `serve`

    def handle(self, *args: Any, queue: str | None, **options: Any) -> None:
        run_worker([queue] if queue else Queue.values, with_scheduler=options["with_scheduler"])
