from collections.abc import Iterator

from django.urls import reverse
from django.utils import timezone

from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.audit.tasks import damage
from darwin_site.registry import Item


def items(user: User) -> Iterator[Item]:
    """Nobody started the daily verification, so nobody would otherwise see it fail."""
    if user.has_role(Role.ADMIN) and (found := damage()):
        title, url = "The audit log does not verify", reverse("audit:list")
        yield Item("waiting", title, url, "Admin", found, timezone.now(), "Broken", "bad")
