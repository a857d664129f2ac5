"""What every `darwin` command shares: a ready database, one-line failures and clean JSON."""

import json
import sys
from argparse import ArgumentTypeError
from getpass import getpass
from typing import Any, NoReturn

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError

from darwin_site.core.services import prepare
from darwin_site.errors import Refusal
from darwin_site.lib.files.text import checked_encoding
from darwin_site.lib.outages import explain


class DarwinCommand(BaseCommand):
    requires_system_checks = []  # they import every view, which slows each command
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }
    prepares_installation = True

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            if self.prepares_installation:
                prepare()
            return super().execute(*args, **options)
        except Refusal as refusal:
            self._fail(refusal, options)
        except (DatabaseError, OSError) as error:
            if (outage := explain(error)) and outage.code != "database_failed":
                self._fail(outage, options)
            if isinstance(error, OSError):
                raise
            cause = str(error).partition("\n")[0]
            message = f"The database failed: {cause}. Run `darwin doctor`."
            self._fail(Refusal("database_failed", message), options)

    def _fail(self, refusal: Refusal, options: dict[str, Any]) -> NoReturn:
        if options.get("json"):
            self.print_json(refusal.as_json())
        raise CommandError(f"{refusal.message} ({refusal.code})")

    def print_json(self, document: Any) -> None:
        self.stdout.write(json.dumps(document, indent=2))

    def note(self, text: str) -> None:
        """Progress and asides go to stderr, so that stdout can be piped."""
        self.stderr.write(text, style_func=str)


def read_secret(what: str, longest: int) -> str:
    """Never an argument, which the shell's history and the process list would show."""
    is_typed = sys.stdin.isatty()
    if secret := (
        getpass(f"{what.title()}: ") if is_typed else sys.stdin.read(longest + 1)
    ).strip():
        return secret
    raise Refusal(f"invalid_{what}", f"--{what}-stdin was given, but stdin held no {what}.")


def add_json_flag(parser: CommandParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def add_encoding_flag(parser: CommandParser) -> None:
    def encoding(name: str) -> str:
        try:
            return checked_encoding(name)
        except Refusal as refusal:
            raise ArgumentTypeError(refusal.message) from None

    parser.add_argument("--encoding", type=encoding, help="such as cp1250 (default: detected)")
