from typing import Any

from django.core.management.base import CommandParser

from darwin_site.commands import DarwinCommand
from vault import hooks


class Command(DarwinCommand):
    help = "Add documents to the vault, and test its answers."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        for add_verb in hooks.verbs:
            add_verb(verbs)

    def handle(self, *args: Any, **options: Any) -> None:
        options["run"](self, options)
