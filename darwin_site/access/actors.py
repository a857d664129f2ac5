"""Who is acting. Every service takes an actor, and checks its role itself."""

from enum import StrEnum

from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.errors import Forbidden


class System(StrEnum):
    """Actors that are not accounts. Both already hold the database and the keys."""

    COMMAND_LINE = "(command line)"
    DARWIN = "(Darwin)"


Actor = User | System


def require(actor: Actor, role: Role, to: str) -> None:
    """Refuse unless `actor` holds `role`. `to` ends the sentence "You need ... to"."""
    if not isinstance(actor, System) and not actor.has_role(role):
        raise Forbidden("forbidden", f"You need the {role} role to {to}. An admin can grant it.")


def person(actor: Actor) -> User | None:
    return None if isinstance(actor, System) else actor
