"""What the search box finds in Learning."""

from collections.abc import Iterator

from django.urls import reverse

from darwin_site.core.search import Query, Result
from learning.models import Task
from learning.stories.models import JourneyType


def find(query: Query) -> Iterator[Result]:
    if not query.user.sees_all_targets:
        return
    for task in query.among(Task.objects.all(), "name"):
        yield Result("Workload", task.name, reverse("learning:task", args=[task.name]))
    for story_type in query.among(JourneyType.objects.all(), "name"):
        yield Result("Story type", story_type.name, story_type.get_absolute_url())
