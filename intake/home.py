from collections.abc import Iterator

from darwin_site import registry
from darwin_site.access.models import User
from darwin_site.access.roles import Role
from intake.models import Interview
from intake.rules.flow import Stage


def items(user: User) -> Iterator[registry.Item]:
    """The interviews that wait for a person."""
    if not user.has_role(Role.OPERATOR):
        return
    waiting = Interview.objects.waiting_for_a_person().defer("session_document")
    for interview in waiting[: registry.HOME_ROWS]:
        yield registry.Item(
            "waiting",
            interview.title,
            interview.get_absolute_url(),
            place="Intake",
            at=interview.changed_at,
            badge=interview.standing,
            tone="bad" if interview.stage == Stage.STOPPED else "warn",
        )
