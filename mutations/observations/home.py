from collections.abc import Iterator

from django.db.models import Exists, OuterRef
from django.urls import reverse

from darwin_site.access.models import User
from darwin_site.access.roles import Role
from darwin_site.registry import HOME_ROWS, Item
from mutations.observations.models import Cohort, EvidencePack
from mutations.targets.models import Target


def items(user: User) -> Iterator[Item]:
    """The next step of each target that has no evidence pack yet."""
    new = Target.objects.filter(
        ~Exists(EvidencePack.objects.filter(target=OuterRef("pk"))), is_sample=False
    ).annotate(has_events=Exists(Cohort.objects.filter(study__target=OuterRef("pk"))))
    for target in new[:HOME_ROWS]:
        if not target.has_events:
            title, detail = "Send the first events", "Add the snippet, or import a file."
        elif user.has_role(Role.OPERATOR):
            title, detail = "See where people struggle", "Then build an evidence pack."
        else:
            title, detail = "See where people struggle", "Events have arrived."
        url = reverse("observations:overview", args=[target.slug])
        yield Item("start", title, url, target.name, detail)
