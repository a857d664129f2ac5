from typing import Any

from django.core.management.base import CommandParser

from darwin_site.access import codes, services, throttling
from darwin_site.access.actors import System
from darwin_site.access.roles import Role
from darwin_site.core.management.base import DarwinCommand


class Command(DarwinCommand):
    help = "Add, limit, unlock or deactivate a person, or give one a link to choose a password."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        add = verbs.add_parser("add", help="add a person and print their one-time link")
        add.add_argument("name")
        add.add_argument("--role", required=True, choices=Role.values)
        add.add_argument(
            "--domains", type=_names, default=[], metavar="A,B", help="vault domains to grant"
        )
        add.add_argument("--targets", type=_names, metavar="A,B", help="default: all targets")
        limit = verbs.add_parser("limit", help="choose the targets that they see")
        limit.add_argument("name")
        choice = limit.add_mutually_exclusive_group(required=True)
        choice.add_argument("--targets", type=_names, metavar="A,B", help="only these")
        choice.add_argument("--all-targets", action="store_true", help="lift the limit")
        verbs.add_parser("link", help="print a new one-time link").add_argument("name")
        verbs.add_parser("unlock", help="forget their wrong attempts").add_argument("name")
        verbs.add_parser("remove-codes", help="for a lost device").add_argument("name")
        verbs.add_parser("deactivate", help="end their logins and tokens").add_argument("name")

    def handle(self, *args: Any, verb: str, name: str, **options: Any) -> None:
        if verb == "add":
            user = services.add_user(
                System.COMMAND_LINE,
                name,
                Role(options["role"]),
                domains=options["domains"],
                targets=options["targets"],
            )
        else:
            user = services.find_user(name)
        if verb == "limit":
            slugs = options["targets"]
            services.limit_targets(System.COMMAND_LINE, user, slugs)
            seen = "all targets" if slugs is None else ", ".join(slugs) or "no target"
            self.note(f"{user} sees {seen}.")
            if user.has_targets_from_sso:
                self.note("Their groups will set their targets again at their next sign-in.")
        elif verb == "unlock":
            throttling.unlock(System.COMMAND_LINE, user)
            self.note(f"{user} can try to sign in again.")
        elif verb == "remove-codes":
            codes.remove(System.COMMAND_LINE, user)
            self.note(f"{user} has no one-time codes now, and can set up a new device.")
        elif verb == "deactivate":
            services.deactivate(System.COMMAND_LINE, user)
            self.note(f"{user} is deactivated. Their logins and tokens have ended.")
        else:
            link = services.password_link(System.COMMAND_LINE, user)
            self.note(f"{user} ({user.role}) can choose a password at this one-time link:")
            self.stdout.write(link)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
