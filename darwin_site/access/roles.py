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
