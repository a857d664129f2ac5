from typing import Any

from django.core.management.base import CommandParser

from darwin_site.audit.verification import verify_chain
from darwin_site.commands import DarwinCommand, add_json_flag


class Command(DarwinCommand):
    help = "Verify the audit log's hash chain."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        add_json_flag(verbs.add_parser("verify", help="check every entry and every link"))

    def handle(self, *args: Any, json: bool, **options: Any) -> None:
        head = verify_chain()
        if json:
            self.print_json({"entries": head.number, "head": head.hash})
        else:
            self.stdout.write(f"The audit log is intact: {head.number} entries, head {head.hash}")
