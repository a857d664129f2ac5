from django.db import models


class Role(models.TextChoices):
    """Each role is a Django group, and may do all that the roles before it may."""

    GUEST = "guest"
    VIEWER = "viewer"
    OPERATOR = "operator"
    REVIEWER = "reviewer"
    ADMIN = "admin"

    @property
    def rank(self) -> int:
        return list(Role).index(self)

    @property
    def summary(self) -> str:
        """What it adds to the role before it."""
        return _SUMMARIES[self]


_SUMMARIES = {
    Role.GUEST: "Ask the vault, in the domains that they are granted.",
    Role.VIEWER: "Browse every workspace.",
    Role.OPERATOR: "Import, build evidence, analyse, start changes, answer intake, run the "
    "harness and write documents.",
    Role.REVIEWER: "Release and roll back, promote skills, approve live browser runs, and delete "
    "and revert documents.",
    Role.ADMIN: "Manage people, grants, tokens, targets, models, jobs and retention, and read the "
    "audit log.",
}
