from collections.abc import Iterator

from django.urls import reverse

from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.registry import Item
from mutations.targets.models import Target


def items(user: User) -> Iterator[Item]:
    if Target.objects.filter(is_sample=False).exists():
        return
    if user.has_role(Role.ADMIN):
        detail = "You get a snippet that shows where people struggle. It needs no model."
        yield Item("start", "Add your application", reverse("targets:add"), detail=detail)
    else:
        detail = "Darwin observes none of yours yet."
        title = "Ask an admin to add your application"
        yield Item("start", title, reverse("targets:list"), detail=detail)
